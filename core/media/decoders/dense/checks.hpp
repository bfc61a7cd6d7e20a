#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/media/decoders/dense/dense_decoder.hpp"
#include "core/media/decoders/value_checks.hpp"

// The value checks of dense heads. A preset has only those whose remedies its keys can carry out, and some
// that tell it from other heads of its shape.

namespace sluice::dense {

extern const Checks kAllChecks;
extern const Checks kBoxesChecks;
extern const Checks kProbabilityChecks;  ///< only that the scores are no logits
extern const Checks kYoloChecks;
extern const Checks kYoloxChecks;

/// A sample of one picture's rows. Its columns are the box's four values, and then the objectness, scores,
/// keypoints, mask weights and angle, as far as rows have them.
struct Evidence {
  Evidence(const Choices& choices, const Rows& all_rows);

  const Choices& head;
  const Rows& rows;
  RowSample sample;

  [[nodiscard]] size_t first_score() const { return 4 + head.fields.width(Field::objectness); }
  /// With the background.
  [[nodiscard]] std::span<const float> scores(const RowSample::Row& row) const {
    return std::span(row.values).subspan(first_score(), head.fields.width(Field::scores));
  }
  [[nodiscard]] std::span<const float> class_scores(const RowSample::Row& row) const {
    return scores(row).subspan(head.scoring.first_class(), head.classes());
  }
  [[nodiscard]] Anchor anchor(const RowSample::Row& row) const {
    return head.anchors.at(head.fields.site_of(row.index));
  }
  /// The longer side of the model's input.
  [[nodiscard]] int side() const;
  /// The rows that probably hold an object. None if so many seem to that the scores tell nothing.
  [[nodiscard]] std::vector<Hit> objects() const;
};

/// `key = "value"` under [detect].
std::string remedy(std::string_view key, std::string_view value);

// Each of these throws Contradiction.

/// Whether scores and objectness need the activations that they are given.
void check_activations(const Evidence& evidence);
void check_background(const Evidence& evidence);
/// Tells the softmax of DETR's kin from the sigmoids of RT-DETR's.
void check_query_scores(const Evidence& evidence);
void check_decoded_boxes(const Evidence& evidence);
void check_coded_boxes(const Evidence& evidence);
void check_keypoints(const Evidence& evidence);

}  // namespace sluice::dense
