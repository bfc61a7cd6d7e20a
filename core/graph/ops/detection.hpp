#pragma once

#include "core/graph/op.hpp"

// The ends of detectors that choose their boxes inside the model.

namespace sluice::ops {

/// Operands: f32 boxes [batch, count, 4] by two opposite corners, f32 scores [batch, classes, count], the
/// most boxes for a class (one i64), the greatest overlap that is allowed and the score to exceed (one f32
/// each). The result has a row of (picture, class, box) for each box that stays, best first within a class.
struct NonMaxSuppression {
  static constexpr std::string_view kName = "NonMaxSuppression";
  bool centred = false;  ///< boxes are given by centre and size instead

  [[nodiscard]] Types infer(Operands operands) const;
  [[nodiscard]] std::vector<Tensor> run(Tensors inputs) const;
};

/// Chooses among an SSD's decoded boxes. Operands: f32 boxes [batch, count, 1 or classes, 4] as left, top,
/// right, bottom, and f32 scores [batch, count, classes]. The result is [batch * rows, 7]: picture, class,
/// score and box, by picture and class. If there is room, a picture of -1 ends the list; zeros follow.
struct SelectDetections {
  static constexpr std::string_view kName = "SelectDetections";
  int64_t background = -1;  ///< the class to leave out
  int64_t candidates = -1;  ///< the most boxes of a class that suppression looks at; -1 for all
  int64_t rows = 0;         ///< the most that a picture keeps
  float threshold = 0;      ///< the score to exceed
  float overlap = 0;
  bool clip = false;  ///< to 0..1, after suppression

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

/// Suppresses within each class, and ranks what stays across the classes. Operands: f32 boxes [batch, count,
/// 4] as the low corner and then the high one, and f32 scores [batch, count, classes]. The result is i64
/// [batch, rows]: `box * classes + class` for each, best first, and then -1.
struct RankDetections {
  static constexpr std::string_view kName = "RankDetections";
  int64_t rows = 0;
  int64_t rows_per_class = 0;  ///< the most that one class may take
  float least_score = 0;
  float overlap = 0;  ///< the greatest that is allowed

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

}  // namespace sluice::ops
