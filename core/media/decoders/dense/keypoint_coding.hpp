#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/media/decoders/dense/box_coding.hpp"
#include "core/media/decoders/keypoint_fields.hpp"

namespace sluice::dense {

/// How points are made from a row's `keypoints`.
struct KeypointCoding {
  enum class Origin : uint8_t { input, anchor, box };

  int count = 0;
  KeypointFields fields;
  Origin origin = Origin::input;
  Units units = Units::pixels;
  float scale = 1;
  float shift = 0;  ///< in cells

  /// Unless the description says otherwise, points are coded as the box's centre is.
  static KeypointCoding read(Description& description, const BoxCoding& box, const Anchors& anchors);

  [[nodiscard]] int width() const { return count * fields.size(); }
  [[nodiscard]] std::vector<Keypoint> decode(std::span<const float> values, const Anchor& anchor,
                                             const Edges& box) const;
};

}  // namespace sluice::dense
