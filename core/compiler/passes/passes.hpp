#pragma once

#include "core/compiler/specialisation.hpp"
#include "core/graph/graph.hpp"
#include "core/program/target.hpp"

// The passes from graph to graph, one to a file; compile.cpp lists them in order. Each keeps the inputs
// and outputs, and what they compute up to rounding. Constants fold and dead code goes in every one.

namespace sluice::passes {

/// Feeds an input from a Sample node. The input stays, unused.
Graph attach_frames(const Graph& graph, const FrameInput& frames);
/// Makes a graph that samples frames take `pictures` times as many, with its outputs joined on axis 0. Fails
/// at an op that would mix them up.
Graph widen_batch(const Graph& graph, int64_t pictures);
/// Makes recurrent layers and loops go on from where the last run left them: each value that one carries, and
/// that starts as a constant, gets an input and an output after the others, which are added to `state`.
Graph carry_sequences(const Graph& graph, std::vector<StatePorts>& state);

/// Turns quantised constants that no integer kernel has claimed into floats.
Graph fold_dequantize(const Graph& graph, const Target& target);
/// Moves invariant nodes and the products of sliced inputs out of loops, and unrolls small loops.
Graph shape_loops(const Graph& graph, const Target& target);
/// Replaces ops that the target runs slowly by their decompositions.
Graph decompose(const Graph& graph, const Target& target);
/// Computes in f32 what the file computes in 16-bit floats.
Graph widen_halves(const Graph& graph, const Target& target);
/// Drops ops that do nothing, and merges chains of reshapes and of slices.
Graph simplify(const Graph& graph, const Target& target);
/// Merges chains of permutes; one that moves no data becomes a reshape.
Graph merge_permutes(const Graph& graph, const Target& target);
/// Merges equal small constants, and equal ops on equal operands.
Graph merge_duplicates(const Graph& graph, const Target& target);
/// Finds spelled-out SiLU, hard-swish, GELU, leaky ReLU and layer norm.
Graph recognise(const Graph& graph, const Target& target);
/// Turns a convolution of interleaved slices into one strided convolution.
Graph fold_space_to_depth(const Graph& graph, const Target& target);
/// Moves zero padding into the convolution that follows it.
Graph fold_pads(const Graph& graph, const Target& target);
/// Moves per-channel scales and shifts, such as batch norm, into convolution weights.
Graph fold_scales(const Graph& graph, const Target& target);
/// Convolves the enlarged parts of a concat before they are enlarged.
Graph hoist_upsampling(const Graph& graph, const Target& target);
/// Merges convolutions of one value that have few filters each.
Graph merge_siblings(const Graph& graph, const Target& target);
/// Appends activations, biases and residuals to their producer's epilogue.
Graph fuse_epilogues(const Graph& graph, const Target& target);

/// Makes Sparse the layers that only the cells which pass the gate need.
Graph sparse_heads(const Graph& graph, const ScoreGate& gate, const Target& target);

// These run only for targets with `fuses_chains`.

/// Joins a product, a softmax and another product, with the elementwise work between them.
Graph fuse_attention(const Graph& graph, const Target& target);
/// Joins conversions and the elementwise work around them into chains, and those to the NarrowConv before.
Graph fuse_chains(const Graph& graph, const Target& target);

// These run only for targets that have `narrow_products`.

/// Joins and max-pools the bytes of values that are dequantised alike, so that what follows can take bytes
/// too.
Graph delay_dequantize(const Graph& graph, const Target& target);
/// Multiplies the integers themselves where data and weights are both dequantised from 8 bits.
Graph use_integers(const Graph& graph, const Target& target);
/// Makes lookup tables and data movement give u8 where a Quantize follows them.
Graph fuse_quantize(const Graph& graph, const Target& target);
/// Rounds to bf16 the operands of attention and of products with constant weights, and the feature maps
/// between.
Graph use_bf16(const Graph& graph, const Target& target);
/// The same with f16, but for attention.
Graph multiply_f16(const Graph& graph, const Target& target);

}  // namespace sluice::passes
