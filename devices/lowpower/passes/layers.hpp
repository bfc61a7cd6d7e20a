#pragma once

#include <cmath>
#include <string>

#include "core/compiler/query.hpp"

// What each node of a float graph is to this device.

namespace sluice::lowpower {

enum class Kind : uint8_t {
  fallback,  ///< it stays as it is, for the CPU
  move,      ///< it only moves its data, and can do so to integers or to floats
  square,    ///< a part of a magnitude
  product,   ///< a convolution, or a matrix product with constant weights
  recurrent,
  magnitude,  ///< the root of the sum of two squares
  unary,
  binary,
  pool,  ///< or a reduction
};

struct Layer {
  const Node* node = nullptr;
  Kind kind{};
  Values data;            ///< the operands that become 16-bit values: not weights or indices
  std::string refusal;    ///< why it is the fallback's
  bool spectrum = false;  ///< a linear product of floats, whose result goes into a magnitude
};

/// Whether the op's result is made of its operands' elements; operand 1 of any but a Pad or Concat is
/// indices.
bool only_moves(const Op& op);
/// Whether a product's epilogue, if the op has one, is at most a bias and then a clip.
bool has_simple_epilogue(const Op& op, Operands operands);

/// A product as one row of weights for each result channel.
struct Weights {
  Tensor rows;  ///< f32, [channels, ...]
  std::vector<float> bias;
  float low = -INFINITY;
  float high = INFINITY;

  /// The largest result that data within `peak` can give, before the clip.
  [[nodiscard]] double result_bound(double peak) const;
};

/// For a product, or for a recurrent layer's product with its state.
Weights weights_of(const Graph& graph, const Node& node);

struct Layers {
  /// Nodes whose results are in `keep_float` are left to the fallback device, for the reason `why_float`.
  Layers(const Graph& graph, const ValueMap<bool>& keep_float, const std::string& why_float);

  /// Null for inputs and constants.
  [[nodiscard]] const Layer* producer(ValueId value) const;
  /// Whether the layer moves one value, and adds only zeros: then it does not matter what its scale is.
  [[nodiscard]] bool is_scale_invariant(const Layer& layer) const;
  /// The value that reaches `value` through such layers.
  [[nodiscard]] ValueId origin(ValueId value) const;

  const Graph& graph;
  std::vector<Layer> all;                    ///< one for each node
  ValueMap<std::vector<const Node*>> users;  ///< null stands for an output
  ValueMap<bool> is_float;                   ///< an input, a constant, or computed by the fallback device
};

/// Of the whole node, with those of its bodies.
double multiplies_of(const Graph& graph, const Node& node);

}  // namespace sluice::lowpower
