#pragma once

#include "elements/drawing/placement.hpp"
#include "elements/drawing/trails.hpp"

namespace sluice::drawing {

struct Style {
  bool boxes = true;
  bool captions = true;
  bool keypoints = true;
  bool masks = true;
  bool zones = true;
  bool trails = true;
  bool recomputed = false;
  /// Classes that are not drawn, nor is anything found inside them.
  std::vector<std::string> hidden;

  /// From the parts to draw, as the property `draw` names them.
  static Style parse(std::vector<std::string> names, std::vector<std::string> hidden);
};

/// What a stream's captions keep from frame to frame.
struct Captioner {
  Typesetter typesetter;
  Placement placement;
};

/// Goes before the blur, so that no trail crosses what is blurred. A hidden object has none.
void draw_trails(const Pen& pen, const FrameResults& results, const Style& style, Trails& trails);
/// All the rest, after the blur.
void annotate(const Pen& pen, const FrameResults& results, const Style& style, Captioner& captioner);

}  // namespace sluice::drawing
