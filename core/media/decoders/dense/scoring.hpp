#pragma once

#include <cstdint>
#include <vector>

#include "core/media/decoders/dense/field_map.hpp"

namespace sluice::dense {

/// A row whose score passes.
struct Hit {
  Site site;
  float score = 0;
  int class_id = 0;
};

/// How a confidence is made from a row's `objectness` and `scores`. No other field is read.
struct Scoring {
  enum class Activation : uint8_t { none, sigmoid, softmax };
  enum class Background : uint8_t { none, first, last };

  Activation activation = Activation::none;
  Background background = Background::none;
  bool has_objectness = false;
  bool objectness_is_logit = false;
  float objectness_power = 1;
  float class_power = 1;
  bool multi_label = false;
  int peak_reach = 0;  ///< how many cells around a hit have no higher score

  static Scoring read(Description& description, const FieldList& fields, const Anchors& anchors);

  [[nodiscard]] int backgrounds() const { return background == Background::none ? 0 : 1; }
  /// The position of class 0 among the scores.
  [[nodiscard]] int first_class() const { return background == Background::first ? 1 : 0; }
  /// The raw value that a row's objectness, or else one of its classes, must reach. Under a softmax that is
  /// the lead over the background.
  [[nodiscard]] float least_value(float threshold) const;
  /// `candidates` gives the threshold, and is told of values that are not finite.
  [[nodiscard]] std::vector<Hit> find(const Rows& rows, Candidates& candidates) const;
};

}  // namespace sluice::dense
