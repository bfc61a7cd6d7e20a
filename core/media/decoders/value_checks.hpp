#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/base/error.hpp"
#include "core/media/results/geometry.hpp"

// Outputs of one shape come in several conventions, which only their values tell apart. Every test here asks
// for positive evidence: outputs that are mostly zeros, or have few rows, contradict nothing.

namespace sluice {

/// A model's values are not what its description says.
class Contradiction : public Error {
 public:
  /// Each remedy is TOML for the description, without blank lines. Of several, each starts with a comment
  /// that says when it applies.
  explicit Contradiction(const std::string& finding, std::vector<std::string> advice = {})
      : Error(finding), remedies(std::move(advice)) {}

  std::vector<std::string> remedies;
};

/// Rows from all over a table whose first four columns are a box. Rows that are not finite, or whose box is
/// all zeros, are left out.
class RowSample {
 public:
  struct Row {
    int64_t index = 0;
    std::vector<float> values;
    float operator[](size_t column) const { return values[column]; }
  };
  using Test = std::function<bool(const Row&)>;

  RowSample(int64_t rows, int64_t columns, const std::function<float(int64_t row, int64_t column)>& value);

  [[nodiscard]] const std::vector<Row>& rows() const { return rows_; }
  [[nodiscard]] bool empty() const { return rows_.empty(); }
  /// Whether there are enough rows to judge by, and more than `share` of them pass.
  [[nodiscard]] bool over(double share, const Test& test) const;
  /// Whether there are enough rows to judge by, and all pass.
  [[nodiscard]] bool all(const Test& test) const { return over(0.9999, test); }
  /// Pearson's; 0 if there are too few rows, or either side is constant.
  [[nodiscard]] double correlation(size_t column, const std::function<double(const Row&)>& other) const;

  /// The last two values of a box lie beyond the first two, and move with them.
  [[nodiscard]] bool are_corners() const;
  /// The last two values of a box are a width and a height.
  [[nodiscard]] bool are_sizes() const;
  /// The values are offsets from anchors or cells, of either sign.
  [[nodiscard]] bool are_offsets() const;
  /// `side` is the longer one of the model's input.
  [[nodiscard]] bool are_fractions(int side) const;
  [[nodiscard]] bool are_pixels(int side) const;

 private:
  std::vector<Row> rows_;
};

/// Allows for the rounding of a quantised output.
inline bool is_probability(float value) { return value >= -0.05F && value <= 1.05F; }
bool is_whole(float value);

/// Throws if the boxes are not in the units that are described.
void check_box_units(const RowSample& sample, bool in_fractions, int side);
/// For an object whose keypoints are described as pixels. Throws if they are fractions.
void check_keypoint_units(std::span<const Keypoint> points, const Edges& box);
/// For boxes that are described as decoded.
[[noreturn]] void contradict_undecoded();
/// For class scores that lack their sigmoid, where the decoder has no key for that.
[[noreturn]] void contradict_logits();
/// For a row of corners, a score and a class number for every candidate of a YOLO. `may_be_yolox` if their
/// number is YOLOX's.
[[noreturn]] void contradict_deepstream(bool may_be_yolox);

}  // namespace sluice
