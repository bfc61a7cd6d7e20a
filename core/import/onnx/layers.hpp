#pragma once

#include "core/import/onnx/call.hpp"

// Layers that several ONNX ops share. Each reads its attributes from the call.

namespace sluice::onnx {

/// The bias may be absent.
Expr convolution(const Call& call, Expr x, Expr weights, Expr bias);
Expr average_pool(const Call& call, Expr x);
/// Before opset 13, all the axes from `axis` on count as one.
Expr softmax(Expr x, int64_t axis, int64_t opset, bool logarithm = false);
/// alpha * a * b, with either transposed.
Expr gemm_product(const Call& call, Expr a, Expr b);

}  // namespace sluice::onnx
