#include "core/media/decoders/dense/keypoint_coding.hpp"

#include "core/media/decoders/extras.hpp"

namespace sluice::dense {

KeypointCoding KeypointCoding::read(Description& description, const BoxCoding& box, const Anchors& anchors) {
  KeypointCoding coding{read_keypoint_count(description), KeypointFields(description, "detect", 2)};
  coding.origin = description.choice("detect.keypoint-origin", {"input", "anchor", "box"},
                                     box.kind == BoxCoding::Kind::decoded ? Origin::input : Origin::anchor);
  if (coding.origin == Origin::anchor && anchors.empty())
    description.refuse("detect.keypoint-origin", "is an anchor, which needs detect.strides");
  const Units usual = coding.origin == Origin::box                                             ? Units::box
                      : coding.origin == Origin::input && box.kind != BoxCoding::Kind::decoded ? Units::pixels
                                                                                               : box.units;
  coding.units = read_units(description, "detect.keypoint-units", usual, anchors, Units::box);
  const double variance = coding.origin == Origin::anchor ? box.centre_variance : 1;
  coding.scale = static_cast<float>(description.number("detect.keypoint-scale", variance, 1e-6, 1e6));
  if (coding.origin == Origin::anchor && anchors.has_grid())
    coding.shift = static_cast<float>(description.number("detect.keypoint-shift", 0, -16, 16));
  return coding;
}

std::vector<Keypoint> KeypointCoding::decode(std::span<const float> values, const Anchor& anchor,
                                             const Edges& box) const {
  const Size unit = size_of(units, anchor, {box.right - box.left, box.bottom - box.top});
  Keypoint start;
  if (origin == Origin::anchor)
    start = {anchor.x + shift * anchor.cell.width, anchor.y + shift * anchor.cell.height};
  if (origin == Origin::box) start = {box.left, box.top};
  std::vector<Keypoint> points = fields.read(values, {unit.width * scale, unit.height * scale});
  for (Keypoint& point : points) {
    point.x += start.x;
    point.y += start.y;
  }
  return points;
}

}  // namespace sluice::dense
