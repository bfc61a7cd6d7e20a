#pragma once

#include <map>

#include "pipelines/process/evaluation/dataset.hpp"

// COCO's measures of boxes, as its evaluation defines them.

namespace sluice::process {

struct Detected {
  size_t category = 0;
  Bounds box{};
  double score = 0;
};

/// A measure is empty where the dataset has no object that it is of.
struct Measures {
  /// AP, AP50, AP75, AP for three sizes, AR at 1, 10 and 100 detections, and AR for three sizes.
  std::array<std::optional<double>, 12> overall;
  struct OfCategory {
    size_t objects = 0;
    double ap = 0;
    double ap50 = 0;
  };
  std::map<size_t, OfCategory> categories;  ///< those that have objects
};

/// There is a list of detections for each picture. Truths are in pixels.
Measures measure(const Dataset& dataset, const std::vector<std::vector<Detected>>& detections);

}  // namespace sluice::process
