#pragma once

#include "core/compiler/choice.hpp"
#include "core/compiler/view_path.hpp"
#include "core/graph/ops/expr.hpp"
#include "core/graph/ops/narrow.hpp"

// What the passes to narrow types share.

namespace sluice::passes {

/// A u8 value that stands for `(value - zero) * scale`.
struct Quantised {
  ValueId value{};
  float scale = 1;
  uint8_t zero = 0;
};

/// What the operands of a Quantize or a Dequantize say, if they have one constant f32 scale and are of u8.
std::optional<Quantised> quantisation(const Rewriter& g, const Values& inputs);
/// The same for the Dequantize that produces `value`, if one does.
std::optional<Quantised> dequantized(const Rewriter& g, ValueId value);

/// Whether each element of a node's result is one of its operands', so that rounding may come before it.
bool only_picks(const Node& node);
/// Also marks the values from which marked ones are picked, directly or not.
void mark_picked_from(const Graph& graph, ValueMap<bool>& marked);

/// Whether a Conv or a MatMul has no epilogue, static operands that are not empty, and as a MatMul one matrix
/// on its right.
bool is_plain_product(const Rewriter& g, const Op& op, const Values& inputs);

// A product with a constant matrix is a pointwise convolution of an image that is one pixel wide.

/// [..., columns] as [1, columns, rows, 1].
ops::Expr as_image(ops::Expr matrix);
/// The reverse, giving `shape`.
ops::Expr as_matrix(ops::Expr image, const Shape& shape);
/// [depth, columns] as [columns, depth, 1, 1].
ops::Expr as_filters(ops::Expr matrix);
ops::Window pointwise_window();

}  // namespace sluice::passes
