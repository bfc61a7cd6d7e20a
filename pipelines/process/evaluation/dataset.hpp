#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace sluice::process {

/// Left, top, width and height.
using Bounds = std::array<double, 4>;

/// An object that a person has marked.
struct Truth {
  size_t category = 0;  ///< its place among the dataset's
  Bounds box{};
  std::optional<double> area;  ///< if it is not the box's
  bool crowd = false;          ///< a region in which detections count neither way
};

struct LabelledPicture {
  std::string path;
  std::string id;  ///< as JSON
  std::vector<Truth> truths;
  /// As the dataset states it. Without one, boxes are in shares of the upright picture.
  std::optional<std::array<int, 2>> size;
};

struct Category {
  int64_t id = 0;
  std::string name;  ///< empty if the dataset has only numbers
};

struct Dataset {
  std::vector<Category> categories;
  std::vector<LabelledPicture> pictures;  ///< by id
};

/// `path` is a COCO file, a YOLO data.yaml, or a folder with either layout. `images` may name the folder of a
/// COCO file's pictures.
Dataset read_dataset(const std::filesystem::path& path, const std::filesystem::path& images);

Dataset read_coco_dataset(const std::filesystem::path& file, const std::filesystem::path& images);
/// From a data.yaml, or from a folder of pictures with their labels.
Dataset read_yolo_dataset(const std::filesystem::path& path);

}  // namespace sluice::process
