#include <yaml-cpp/yaml.h>

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "core/base/parse.hpp"
#include "core/import/model_files.hpp"
#include "core/media/descriptions/labels/labels.hpp"
#include "pipelines/process/evaluation/dataset.hpp"
#include "pipelines/process/inputs.hpp"

namespace sluice::process {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMostBytes = 64 << 20;

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::string text_in(const fs::path& file) { return std::string(as_text(read_file(file, kMostBytes))); }

/// In `labels` where the picture is in `images`, or else beside it.
std::optional<fs::path> labels_of(const fs::path& picture) {
  const fs::path beside = fs::absolute(picture).replace_extension(".txt");
  std::string apart = beside;
  if (const size_t at = apart.rfind("/images/");
      at != std::string::npos && is_there(apart.replace(at, 8, "/labels/")))
    return apart;
  return is_there(beside) ? std::optional(beside) : std::nullopt;
}

/// A row is a class and a box, with a confidence or keypoints after it, or a class and an outline.
Truth truth_of(const std::string& row, bool has_keypoints) {
  std::vector<double> values;
  for (const std::string& word : split(row, " \t")) {
    const std::optional<double> value = parse_number<double>(word);
    if (!value) fail("\"{:.40}\" is not a number", word);
    values.push_back(*value);
  }
  const bool is_outline = values.size() > 6 && !has_keypoints;
  require(values.size() >= 5 && (!is_outline || values.size() % 2 == 1),
          "{} numbers are not a class and a box or an outline", values.size());
  require(values[0] >= 0 && values[0] < kMaxLabels && values[0] == std::floor(values[0]),
          "{} is not a class number", values[0]);
  Bounds box{values[1] - values[3] / 2, values[2] - values[4] / 2, values[3], values[4]};
  for (size_t axis = 0; is_outline && axis < 2; ++axis) {
    double least = INFINITY;
    double most = -least;
    for (size_t at = 1 + axis; at < values.size(); at += 2)
      std::tie(least, most) = std::pair(std::min(least, values[at]), std::max(most, values[at]));
    box[axis] = least;
    box[axis + 2] = most - least;
  }
  require(std::ranges::all_of(box, [](double share) { return std::abs(share) <= 1.5; }) && box[2] >= 0 &&
              box[3] >= 0,
          "its positions are not shares of the picture, from 0 to 1");
  return {static_cast<size_t>(values[0]), box};
}

/// The first of the places at which tools mean a path that they wrote, or else the first that it could be.
fs::path located(std::string written, const std::vector<fs::path>& folders) {
  std::ranges::replace(written, '\\', '/');
  // Roboflow's paths begin with a "../" too many, and CVAT's with a "data/".
  const bool has_extra = written.starts_with("../") || written.starts_with("data/");
  for (const std::string& path : {written, has_extra ? written.substr(written.find('/') + 1) : written}) {
    for (const fs::path& folder : folders) {
      if (is_there(folder / path)) return folder / path;
    }
  }
  return folders[0] / written;
}

struct Layout {
  std::vector<fs::path> places;  ///< folders of pictures, or lists of them
  Labels names;
  bool has_keypoints = false;
};

Layout layout_in(const fs::path& file) {
  const YAML::Node settings = YAML::Load(read_file(file, kMostBytes));
  require(settings.IsMap(), "it is neither a data.yaml nor, by its name, a COCO file");
  Layout layout{{}, settings["names"] ? read_labels(file, {}) : Labels(), settings["kpt_shape"].IsDefined()};
  const YAML::Node split = settings["val"] ? settings["val"] : settings["test"];
  require(split && !split.IsNull(), "it has no val, which names the pictures to evaluate on");
  const fs::path own = file.parent_path();
  const auto root = settings["path"].as<std::string>("");
  for (const std::string& place :
       split.IsSequence() ? split.as<std::vector<std::string>>() : std::vector{split.as<std::string>()}) {
    // `path` often names where the set once lay.
    const fs::path& found = layout.places.emplace_back(located(place, {own / root, own}));
    require(is_there(found), Cause::not_found, "its pictures, {}, are not there", found.string());
  }
  return layout;
}

Layout layout_of(const fs::path& path) {
  if (!fs::is_directory(path)) {
    try {
      return in_context(path.string(), [&] { return layout_in(path); });
    } catch (const YAML::Exception& error) {
      fail(Cause::bad_input, "{}: {}", path.string(), error.what());
    }
  }
  Layout layout{{path}};
  for (const char* split : {"images/val", "valid", "val"}) {
    if (layout.places[0] == path && is_there(path / split)) layout.places[0] /= split;
  }
  for (const char* name : {"classes.txt", "labels/classes.txt", "obj.names", "_darknet.labels"}) {
    const fs::path file = located(name, {path, layout.places[0]});
    if (layout.names.empty() && is_there(file)) layout.names = read_labels(file, {});
  }
  return layout;
}

std::vector<Input> pictures_in(const Layout& layout) {
  Search search{[](Medium medium) { return medium == Medium::picture; },
                {},
                [](const std::string& text) { throw Error(text); }};
  for (const fs::path& place : layout.places) {
    if (fs::is_directory(place)) {
      search.add(place);
      continue;
    }
    for (const std::string& line : split(text_in(place), "\r\n"))
      search.add(located(line, {place.parent_path()}));
  }
  search.settle();
  return std::move(search.inputs);
}

}  // namespace

Dataset read_yolo_dataset(const fs::path& path) {
  const Layout layout = layout_of(path);
  Dataset dataset;
  size_t classes = layout.names.size();
  for (const Input& input : pictures_in(layout)) {
    LabelledPicture& picture = dataset.pictures.emplace_back(
        LabelledPicture{input.address, std::to_string(dataset.pictures.size() + 1)});
    const std::optional<fs::path> labels = labels_of(input.address);
    if (!labels) continue;  // a picture of nothing needs none
    for (const std::string& row : split(text_in(*labels), "\r\n")) {
      const Truth& truth = picture.truths.emplace_back(
          in_context(labels->string(), [&] { return truth_of(row, layout.has_keypoints); }));
      require(layout.names.empty() || truth.category < classes,
              "{} has the class {}, but the dataset names only {}", labels->string(), truth.category,
              classes);
      classes = std::max(classes, truth.category + 1);
    }
  }
  require(!dataset.pictures.empty(), Cause::not_found, "{} holds no pictures, no COCO file and no data.yaml",
          path.string());
  for (size_t id = 0; id < classes; ++id)
    dataset.categories.push_back({static_cast<int64_t>(id), layout.names.empty() ? "" : layout.names[id]});
  return dataset;
}

}  // namespace sluice::process
