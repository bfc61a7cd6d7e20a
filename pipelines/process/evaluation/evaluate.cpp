#include <fstream>

#include "core/base/file.hpp"
#include "core/base/parse.hpp"
#include "core/media/results/transform.hpp"
#include "elements/pictures/picture_file.hpp"
#include "pipelines/process/evaluation/precision.hpp"
#include "pipelines/process/output_folder.hpp"
#include "pipelines/process/pictures.hpp"
#include "pipelines/process/values.hpp"

namespace sluice::process {
namespace {

constexpr std::array kMeasureNames{"map", "map50", "map75", "map_small", "map_medium", "map_large",
                                   "ar1", "ar10",  "ar100", "ar_small",  "ar_medium",  "ar_large"};

/// Datasets and models differ in letter case and in how they join words.
std::string folded(const std::string& name) { return in_lower_case(joined(split(name, " _-"), "")); }

std::string title_of(const Category& category) {
  return category.name.empty() ? std::to_string(category.id) : category.name;
}

/// Which of a dataset's categories each of a model's classes is.
class CategoryMap {
 public:
  CategoryMap(const Dataset& dataset, const ClassTable& classes, Console& console)
      : count_(dataset.categories.size()) {
    const auto is_named = [](const auto& entry) { return !parse_number<int>(entry.first); };
    by_number_ = dataset.categories[0].name.empty() || std::ranges::none_of(classes.numbers(), is_named);
    if (by_number_) {
      console.say(
          "the model or the dataset has no names for its classes, so they are matched by their order");
      return;
    }
    std::vector<bool> has_objects(count_);
    for (const LabelledPicture& picture : dataset.pictures) {
      for (const Truth& truth : picture.truths) has_objects[truth.category] = true;
    }
    std::set<std::string> known;
    for (const auto& [label, number] : classes.numbers()) known.insert(folded(label));
    std::vector<std::string> unknown;
    for (size_t index = 0; index < count_; ++index) {
      if (!has_objects[index]) continue;
      const std::string& name = dataset.categories[index].name;
      require(by_name_.emplace(folded(name), index).second, "the dataset has two classes called \"{}\"",
              name);
      if (!known.contains(folded(name))) unknown.push_back(name);
    }
    const std::string some = joined(std::span(unknown).first(std::min<size_t>(unknown.size(), 12)));
    require(unknown.size() < by_name_.size(),
            "the model has none of the dataset's classes, such as {}: give it their names with --labels-file",
            some);
    if (!unknown.empty())
      console.say(fmt::format(
          "warning: the model, as it is set, lacks {} of the dataset's classes, which score 0: {}",
          unknown.size(), some));
  }

  [[nodiscard]] std::optional<size_t> of(const Object& object) const {
    if (by_number_)
      return std::cmp_less(object.label_id, count_) ? std::optional<size_t>(object.label_id) : std::nullopt;
    const auto found = by_name_.find(folded(object.label));
    return found != by_name_.end() ? std::optional(found->second) : std::nullopt;
  }

 private:
  size_t count_;
  bool by_number_ = false;
  std::map<std::string, size_t> by_name_;
};

/// The picture as it was labelled. Its truths are then in pixels.
Image load(LabelledPicture& picture) {
  Image stored = read_picture(picture.path);
  Image image = stored.upright();
  if (!picture.size) {
    for (Truth& truth : picture.truths) {
      for (size_t side = 0; side < 4; ++side) truth.box[side] *= side % 2 == 0 ? image.width : image.height;
    }
    return image;
  }
  const auto [width, height] = *picture.size;
  if (width == 0 || (width == image.width && height == image.height)) return image;
  // Some tools take no notice of EXIF.
  require(width == stored.width && height == stored.height, Cause::bad_input,
          "{} is {}x{}, but was labelled as {}x{}", picture.path, image.width, image.height, width, height);
  stored.orientation = Orientation::upright;
  return stored;
}

/// Rounded as in a file of results, so that another tool finds the same figures from that.
Detected detected(const Object& object, size_t category) {
  const auto& [x, y, w, h] = object.box;
  return {category,
          {rounded_to(x, 100), rounded_to(y, 100), rounded_to(w, 100), rounded_to(h, 100)},
          rounded_to(object.confidence, 1e5)};
}

void write_results(const std::string& path, const Dataset& dataset,
                   const std::vector<std::vector<Detected>>& detections) {
  std::string text;
  for (size_t index = 0; index < detections.size(); ++index) {
    for (const auto& [category, box, score] : detections[index]) {
      text += fmt::format(R"({}{{"image_id":{},"category_id":{},"bbox":[{},{},{},{}],"score":{}}})",
                          text.empty() ? "" : ",\n", dataset.pictures[index].id,
                          dataset.categories[category].id, box[0], box[1], box[2], box[3], score);
    }
  }
  write_file(path, "[" + text + "]\n");
}

void print_json(const Dataset& dataset, const Measures& measures) {
  Json report{{"pictures", dataset.pictures.size()}};
  for (size_t index = 0; const std::optional<double>& value : measures.overall)
    report[kMeasureNames[index++]] = value ? Json(*value) : Json();
  for (const auto& [category, own] : measures.categories)
    report["classes"].push_back({{"name", title_of(dataset.categories[category])},
                                 {"objects", own.objects},
                                 {"ap", own.ap},
                                 {"ap50", own.ap50}});
  fmt::print("{}\n", text_of(report));
}

void print_table(const Dataset& dataset, const Measures& measures) {
  size_t width = 5;
  for (const auto& [category, own] : measures.categories)
    width = std::max(width, title_of(dataset.categories[category]).size());
  fmt::print("{:{}}  objects      AP    AP50\n", "class", width);
  for (const auto& [category, own] : measures.categories)
    fmt::print("{:{}}  {:7}  {:.4f}  {:.4f}\n", title_of(dataset.categories[category]), width, own.objects,
               own.ap, own.ap50);
  const auto value = [&](size_t index) {
    const std::optional<double>& own = measures.overall[index];
    return own ? fmt::format("{:.4f}", *own) : "none";
  };
  fmt::print("\nmAP {} on {} pictures (IoU 0.50 to 0.95); at 0.50 {}; at 0.75 {}\n", value(0),
             dataset.pictures.size(), value(1), value(2));
  fmt::print("small objects {}, medium {}, large {}; recall {}\n", value(3), value(4), value(5), value(8));
}

}  // namespace

void evaluate(EvaluationArguments arguments) {
  Dataset dataset = read_dataset(arguments.dataset, arguments.images);
  const auto has_objects = [](const LabelledPicture& picture) { return !picture.truths.empty(); };
  require(std::ranges::any_of(dataset.pictures, has_objects), Cause::bad_input,
          "no picture of {} has a labelled object", arguments.dataset);
  if (std::ifstream earlier(arguments.results); earlier && earlier.peek() != '[' && !earlier.eof())
    fail("{} is there already, and is not a list of results", arguments.results);
  arguments.model.settings.emplace("threshold", "0.001");
  const Chain chain({{arguments.model}});
  require(chain.detects_objects(), "{} is not a detector, and only boxes can be evaluated",
          arguments.model.model);

  std::vector<std::vector<Detected>> detections(dataset.pictures.size());
  {
    Console console;
    const CategoryMap categories(dataset, chain.classes(), console);
    for (size_t count = 0; count < detections.size(); ++count) console.expect(0);
    on_lines(
        detections.size(), chain.pictures_at_once(), [&] { return PictureLine(chain, false, console); },
        [&](size_t index, PictureLine& line) {
          Console::Work work(console, 0);
          const Image image = load(dataset.pictures[index]);
          PictureLine::Analysed analysed = line.analyse(image);
          const float shrink = static_cast<float>(image.width) / static_cast<float>(analysed.width);
          Stretch{shrink, shrink}.apply(analysed.results);
          for (const Object& object : analysed.results.objects) {
            if (const std::optional<size_t> category = categories.of(object))
              detections[index].push_back(detected(object, *category));
          }
          ++work.frames;
          return true;
        });
  }
  if (!arguments.results.empty()) write_results(arguments.results, dataset, detections);
  (arguments.json ? print_json : print_table)(dataset, measure(dataset, detections));
}

}  // namespace sluice::process
