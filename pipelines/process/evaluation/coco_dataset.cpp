#include <map>
#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "pipelines/process/evaluation/dataset.hpp"

namespace sluice::process {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr uint64_t kMostBytes = uint64_t{2} << 30U;

/// Outlines are most of a file, and are not needed.
json parse(const fs::path& file) {
  static constexpr int kMostDepth = 32;
  return json::parse(
      read_file(file, kMostBytes), [](int depth, json::parse_event_t event, const json& parsed) {
        require(depth <= kMostDepth, "it is nested more than {} deep", kMostDepth);
        return event != json::parse_event_t::key || (parsed != "segmentation" && parsed != "keypoints");
      });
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
  require(box.is_array() && box.size() == 4 && box[2] >= 0 && box[3] >= 0, "{} is not a box", box.dump());
  const json crowd = annotation.value("iscrowd", json());
  const json area = annotation.value("area", json());
  return {category->second, box.get<Bounds>(),
          area.is_number() ? std::optional(area.get<double>()) : std::nullopt, crowd == 1 || crowd == true};
}

Dataset dataset_of(const json& all, const fs::path& file, fs::path images) {
  for (const char* key : {"images", "annotations", "categories"})
    require(all.is_object() && all.contains(key) && all[key].is_array(),
            "it has no list of {}, so it is not a COCO dataset", key);
  require(!all["images"].empty(), "it has no images");
  if (images.empty()) images = folder_of(file_name_of(all["images"][0]), file);

  Dataset dataset;
  for (const json& category : all["categories"])
    dataset.categories.push_back({category.at("id"), category.at("name")});
  std::ranges::sort(dataset.categories, {}, &Category::id);
  std::map<json, size_t> categories;
  for (const Category& category : dataset.categories)
    require(categories.emplace(category.id, categories.size()).second, "two categories have the id {}",
            category.id);

  std::map<json, LabelledPicture> pictures;
  for (const json& image : all["images"]) {
    LabelledPicture picture{images / file_name_of(image),
                            image.at("id").dump(),
                            {},
                            std::array{image.value("width", 0), image.value("height", 0)}};
    require(pictures.emplace(image["id"], std::move(picture)).second, "two images have the id {}",
            image["id"].dump());
  }
  for (const json& annotation : all["annotations"]) {
    const auto picture = pictures.find(annotation.at("image_id"));
    require(picture != pictures.end(), "an annotation is of the image {}, which is not listed",
            annotation["image_id"].dump());
    picture->second.truths.push_back(truth_of(annotation, categories));
  }
  for (auto& [id, picture] : pictures) dataset.pictures.push_back(std::move(picture));
  return dataset;
}

}  // namespace

Dataset read_coco_dataset(const fs::path& file, const fs::path& images) {
  return in_context(file.string(), [&] {
    try {
      return dataset_of(parse(file), file, images);
    } catch (const json::exception& error) {
      const std::string_view text = error.what();
      fail(Cause::bad_input, "{}", text.substr(text.find("] ") + 2));
    }
  });
}

}  // namespace sluice::process
