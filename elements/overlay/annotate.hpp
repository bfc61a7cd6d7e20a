#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/media/results/results.hpp"
#include "elements/overlay/pen.hpp"

namespace sluice::gst {

struct Style {
  bool boxes = true;
  bool captions = true;
  bool keypoints = true;
  bool masks = true;
  bool zones = true;
  bool recomputed = false;
  /// Classes that are not drawn, nor is anything found inside them.
  std::vector<std::string> hidden;
  /// Gives printable ASCII for a text, or `otherwise`.
  std::function<std::string(const std::string& text, const std::string& otherwise)> drawable;
};

void annotate(Pen& pen, const FrameResults& results, const Style& style);

}  // namespace sluice::gst
