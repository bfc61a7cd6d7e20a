#pragma once

#include "core/graph/ops/expr.hpp"

// Products with constant f32 weights [outputs, inputs] that are stored in fewer bits.

namespace sluice::safetensors {

/// `x` times the transposed weights, in 8-bit integers. Each output's weights have a scale, and so has each
/// row of `x`, which is found at run time. So no calibration is needed.
ops::Expr integer_product(ops::Expr x, ops::Expr weights);

/// Weights as a decoder's step reads them. They are i8 with a scale for every few if that is asked for; else
/// f16 if that holds each exactly, as it does for a model that was trained in f16; else f32.
class StepMatrix {
 public:
  StepMatrix(ops::Expr weights, bool in_int8);

  /// `rows` times the transposed weights. `bias` may be absent.
  [[nodiscard]] ops::Expr times(ops::Expr rows, ops::Expr bias = {}) const;
  /// The weights of those outputs, in f32: the embeddings of tokens.
  [[nodiscard]] ops::Expr look_up(ops::Expr numbers) const;

 private:
  ops::Expr weights_;
  ops::Expr scales_;  // absent unless the weights are i8
};

}  // namespace sluice::safetensors
