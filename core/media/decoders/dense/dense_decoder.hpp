#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/media/decoders/dense/keypoint_coding.hpp"
#include "core/media/decoders/dense/scoring.hpp"

// A dense head gives a row of values for every anchor. It is described by a few independent choices, each of
// which has a file here:
//
//   anchors          where each row lies on the model's input
//   field_map        what a row holds, and in which outputs (found by output_match, in any layout)
//   scoring          which rows pass, from their scores alone
//   box_coding       the box of a row that passed
//   keypoint_coding  the points of a row that suppression kept

namespace sluice::dense {

/// The choices of one description, fitted to one model.
struct Choices {
  Anchors anchors;
  FieldMap fields;
  Scoring scoring;
  BoxCoding box;
  KeypointCoding points;
  std::optional<Prototypes> prototypes;

  static Choices read(Description& description, const DecoderInputs& model);

  [[nodiscard]] int classes() const { return fields.width(Field::scores) - scoring.backgrounds(); }
  [[nodiscard]] Candidate candidate(const Rows& rows, const Hit& hit) const;
};

/// What is asked of a model's values. Both throw if those are not as described.
struct Checks {
  /// False if there were none to judge by.
  bool (*first_frames)(const Choices& head, const Rows& rows) = nullptr;
  /// Optional, and quick.
  void (*every_frame)(const Choices& head, const Rows& rows, std::span<const Hit> hits) = nullptr;
};

std::unique_ptr<const Decoder> make_decoder(Choices head, Checks checks);

}  // namespace sluice::dense
