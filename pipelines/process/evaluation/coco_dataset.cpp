#include <map>
#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "core/base/parse.hpp"
#include "pipelines/process/evaluation/dataset.hpp"

namespace sluice::process {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr uint64_t kMostBytes = uint64_t{2} << 30U;

using Lists = std::map<std::string, std::vector<json>>;

/// The entries of each list at the top. Outlines are most of a file, and are left out. Entries are taken from
/// the parser as they end, or it would go through all the earlier ones each time.
Lists parse(const fs::path& file) {
  static constexpr int kMostDepth = 32;
  using enum json::parse_event_t;
  Lists lists;
  std::string list;
  std::ignore =
      json::parse(read_file(file, kMostBytes), [&](int depth, json::parse_event_t event, json& parsed) {
        require(depth <= kMostDepth, "it is nested more than {} deep", kMostDepth);
        if (depth == 1 && event == key) lists[list = parsed];
        if (event == key) return parsed != "segmentation" && parsed != "keypoints";
        if (depth != 2 || event != object_end) return true;
        lists[list].push_back(parsed);
        return false;
      });
  return lists;
}

std::string cause_of(const json::exception& error) {
  const std::string text = error.what();
  return text.substr(text.find("] ") + 2);
}

/// Errors name the entry.
void each_entry(const Lists& lists, const std::string& list, const std::function<void(const json&)>& visit) {
  require(lists.contains(list), "it has no list of {}, so it is not a COCO dataset", list);
  for (size_t index = 0; const json& entry : lists.at(list)) {
    try {
      visit(entry);
    } catch (const json::exception& error) {
      fail(Cause::bad_input, "{}[{}]: {}", list, index, cause_of(error));
    }
    ++index;
  }
}

/// Some tools write them as text.
double number_of(const json& value) {
  const auto read = value.is_string() ? parse_number<double>(value.get<std::string>()) : std::nullopt;
  return read ? *read : value.get<double>();
}

std::string file_name_of(const json& image) {
  std::string name = image.at("file_name");
  std::ranges::replace(name, '\\', '/');
  return name;
}

/// Beside the file, or as in COCO's own layout, where annotations/instances_val2017.json goes with val2017.
fs::path folder_of(const std::string& picture, const fs::path& file) {
  const fs::path own = file.parent_path();
  const fs::path above = (own / "..").lexically_normal();
  const std::string stem = file.stem();
  const std::string split = stem.substr(stem.rfind('_') + 1);
  for (const fs::path& folder : {own, own / split, own / "images", own / "data", above / split,
                                 above / "images" / split, above / "images", above}) {
    if (std::error_code ignored; fs::exists(folder / picture, ignored)) return folder;
  }
  fail(Cause::not_found, "its picture {} is in none of the usual places: name their folder with --images",
       picture);
}

Truth truth_of(const json& annotation, const std::map<json, size_t>& categories) {
  const auto category = categories.find(annotation.at("category_id"));
  require(category != categories.end(), "there is no category {}", annotation["category_id"].dump());
  const json& box = annotation.at("bbox");
  Bounds bounds{0, 0, -1, -1};
  if (box.is_array() && box.size() == 4) std::ranges::transform(box, bounds.begin(), number_of);
  require(bounds[2] >= 0 && bounds[3] >= 0, "{:.80} is not a box", box.dump());
  const json crowd = annotation.value("iscrowd", json());
  const json area = annotation.value("area", json());
  return {category->second, bounds, area.is_null() ? std::nullopt : std::optional(number_of(area)),
          crowd == 1 || crowd == true};
}

Dataset dataset_of(const Lists& lists, const fs::path& file, fs::path images) {
  Dataset dataset;
  each_entry(lists, "categories", [&](const json& category) {
    dataset.categories.push_back({category.at("id"), category.at("name")});
  });
  std::ranges::sort(dataset.categories, {}, &Category::id);
  std::map<json, size_t> categories;
  for (const Category& category : dataset.categories)
    require(categories.emplace(category.id, categories.size()).second, "two categories have the id {}",
            category.id);

  std::map<json, LabelledPicture> pictures;
  each_entry(lists, "images", [&](const json& image) {
    if (images.empty()) images = folder_of(file_name_of(image), file);
    const auto side = [&](const char* name) {
      return image.value(name, json()).is_null()
                 ? 0
                 : static_cast<int>(std::clamp(number_of(image[name]), 0.0, 1e9));
    };
    LabelledPicture picture{
        images / file_name_of(image), image.at("id").dump(), {}, std::array{side("width"), side("height")}};
    require(pictures.emplace(image["id"], std::move(picture)).second, "two images have the id {}",
            image["id"].dump());
  });
  each_entry(lists, "annotations", [&](const json& annotation) {
    const auto picture = pictures.find(annotation.at("image_id"));
    require(picture != pictures.end(), "an annotation is of the image {}, which is not listed",
            annotation["image_id"].dump());
    picture->second.truths.push_back(truth_of(annotation, categories));
  });
  for (auto& [id, picture] : pictures) dataset.pictures.push_back(std::move(picture));
  return dataset;
}

}  // namespace

Dataset read_coco_dataset(const fs::path& file, const fs::path& images) {
  return in_context(file.string(), [&] {
    try {
      return dataset_of(parse(file), file, images);
    } catch (const json::exception& error) {
      fail(Cause::bad_input, "{}", cause_of(error));
    }
  });
}

}  // namespace sluice::process
