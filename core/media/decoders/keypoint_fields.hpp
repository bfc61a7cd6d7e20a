#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "core/media/descriptions/description.hpp"
#include "core/media/results/values.hpp"

namespace sluice {

/// What the values that a model gives for one keypoint mean, in their order. Immutable.
class KeypointFields {
 public:
  /// Just x and y.
  KeypointFields() = default;
  /// From the keys "keypoint-fields" and "z-scale" of `table`. Without them, "keypoint-values" says whether x
  /// and y are alone (2) or a confidence follows (3), and `usual_size` is its default.
  KeypointFields(Description& description, std::string_view table, int usual_size);

  /// The number of values to a point.
  [[nodiscard]] int size() const { return static_cast<int>(fields_.size()); }
  /// A point for each `size()` values. x and z are multiplied by `unit.x`, and y by `unit.y`. A point's
  /// confidence is the least that its fields give, or 1 if they give none.
  [[nodiscard]] std::vector<Keypoint> read(std::span<const float> values,
                                           const Keypoint& unit = {1, 1}) const;

 private:
  /// `visibility` and `presence` are confidences that still need a sigmoid.
  enum class Field : uint8_t { x, y, z, confidence, visibility, presence, skip };

  std::vector<Field> fields_{Field::x, Field::y};
  float z_scale_ = 1;
};

}  // namespace sluice
