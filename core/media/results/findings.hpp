#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/media/results/results.hpp"

namespace sluice {

/// What is asked of a model. Each has an element, and all but `infer` a table in descriptions.
enum class Task : uint8_t { detect, classify, segment, transform, infer };
inline constexpr std::array kTasks{Task::detect, Task::classify, Task::segment, Task::transform, Task::infer};

/// Its element is called "sluice" and this.
inline const char* name_of(Task task) {
  return std::array{"detect", "classify", "segment", "transform", "infer"}.at(static_cast<size_t>(task));
}

/// How a user wants a model read. What is set here outranks its description.
struct Reading {
  std::optional<Task> task;  ///< if empty, whichever the model is for
  std::string description;   ///< a TOML file; empty to find one
  std::string labels_file;
  std::string input_size;  ///< such as "640x384"; empty leaves it to the description
  std::optional<float> threshold;
  /// Of the objects that score less, only the best few are wanted, and only their boxes.
  float faint_below = 0;
  std::optional<float> iou_threshold;
  std::optional<int> top;
  std::vector<std::string> classes;  ///< labels or numbers of the objects to keep; empty keeps all
  std::vector<std::string> opaque;   ///< those of the classes to make an alpha mask of; empty for no mask
};

/// The label of the object that holds a whole frame's keypoints.
inline constexpr const char* kLandmarks = "landmarks";

/// What a model made of one picture, in the frame's stored pixels.
struct Findings {
  std::vector<Object> objects;  ///< by falling confidence; lines of text in reading order
  SLUICE_RESULT_KINDS(SLUICE_RESULT_FIELD)
  std::vector<Keypoint> keypoints;
  bool voids_keypoints = false;  ///< those that placed the crop belong to nothing that is there
  std::optional<Mask> alpha;     ///< how surely each cell is of an opaque class
  bool non_finite = false;       ///< the model gave NaN or infinity; what that touched was dropped
};

}  // namespace sluice
