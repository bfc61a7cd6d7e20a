#pragma once

#include "tests/support/net.hpp"

// Random graphs that each put one kind of op through odd sizes, strides and epilogues. Every device runs
// them.

namespace sluice::test {

/// An input that the kernel sees through a view: cut from a larger tensor whose axes lie in another order.
ValueId strided_input(Net& net, const Shape& shape);
/// Makes the kernel write between two neighbours that are already there, so that a stray store shows.
void guarded_output(Net& net, ValueId result, size_t axis);
Shape with_unit_axes(Net& net, Shape shape);
ValueId random_epilogue(Net& net, ValueId value);
/// A window, with the input's spatial sizes appended to `shape`.
ops::Window random_window(Net& net, Shape& shape, int64_t largest, bool small_pads);

void conv_case(Net& net);
void depthwise_case(Net& net);
/// Convolutions with channels in multiples of eight, as in real networks.
void aligned_case(Net& net);
void matmul_case(Net& net);
/// Pools and resizes.
void separable_case(Net& net);
/// Reductions, softmax and normalisation.
void rows_case(Net& net);
void elementwise_case(Net& net);
void pad_case(Net& net);
void gather_case(Net& net);
void grid_case(Net& net);
void ranking_case(Net& net);
void integer_case(Net& net);
void quantised_case(Net& net);
/// Elementwise ops after any kind of kernel, with views and concats between them.
void chain_case(Net& net);
/// A depthwise convolution, then a pointwise one.
void depthwise_pointwise_case(Net& net);
/// With weights of each type.
void matvec_case(Net& net);
/// With any length, even one outside the cache.
void cached_attention_case(Net& net);

}  // namespace sluice::test
