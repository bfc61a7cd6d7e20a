#pragma once

#include "core/graph/ops/expr.hpp"
#include "core/graph/ops/spatial.hpp"
#include "core/import/tflite/model.hpp"

// Converters work in real numbers: a quantised input reaches them dequantised, and their result is rounded to
// the levels of its tensor afterwards. That gives float ops between Dequantize and Quantize, as ONNX's QDQ
// form has them. The functions here leave the value of a tensor that is not quantised as it is.

namespace sluice::tflite {

/// The real numbers that a tensor's data stands for.
ops::Expr real_values(ops::Expr stored, const schema::Tensor& tensor);
/// The reverse.
ops::Expr stored_values(ops::Expr real, const schema::Tensor& tensor);
/// Rounds real numbers to those that the tensor can hold.
ops::Expr round_to_levels(ops::Expr real, const schema::Tensor& tensor);

// The compiler multiplies integers only where a layer's data comes straight from a Dequantize. These two see
// to that.

/// If `x` is dequantised and then reshaped or transposed, the same with the integers moved instead.
ops::Expr dequantize_last(ops::Expr x);
/// If `x` is the result of a quantised PAD with zeros, moves those into the window and gives what was padded.
ops::Expr absorb_pad(ops::Expr x, ops::Window& window);

}  // namespace sluice::tflite
