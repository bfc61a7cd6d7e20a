#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/ops/expr.hpp"
#include "core/import/safetensors/checkpoint.hpp"

// Builds a graph from layers whose weights are found by name, as PyTorch's modules find theirs:
//
//     for (const Module& layer : root["encoder.layers"].list())
//       x = x + layer["fc2"].linear(relu(layer["fc1"].linear(x)));

namespace sluice::safetensors {

using ops::Expr;
using ops::Exprs;

/// A graph that is being built from a checkpoint. Both must outlive it.
struct Builder {
  Graph& graph;
  const Checkpoint& checkpoint;
  std::set<std::string> used;
  /// Linear layers multiply 8-bit integers: each row of their data is scaled to them as it comes.
  bool in_integers = false;

  /// Weights that no layer took would mean that the network is another than the one that was built.
  void require_all_used() const;
};

struct ConvOptions {
  int64_t stride = 1;
  int64_t dilation = 1;
  bool pads = true;  ///< by half the window on every side
};

/// The weights whose names start with one path, such as "encoder.layers.0".
class Module {
 public:
  /// The whole network.
  explicit Module(Builder& builder) : builder_(&builder) {}

  /// The module at a path below this one. An empty path gives this one.
  [[nodiscard]] Module operator[](std::string_view path) const;
  [[nodiscard]] bool exists() const { return builder_->checkpoint.has(path_); }
  /// The modules 0, 1... below this one. Fails if there are none, or if `expected` is another number than 0
  /// or theirs.
  [[nodiscard]] std::vector<Module> list(int64_t expected = 0) const;

  /// The tensor at a path below this module, as a constant.
  [[nodiscard]] Expr parameter(std::string_view path) const;
  /// Marks this module's weights as having no part in inference.
  void ignore() const;

  // Each layer takes "weight", and "bias" if there is one.

  /// On the last axis.
  [[nodiscard]] Expr linear(Expr x) const;
  /// The same on [sequences, width], for a decoder's step.
  [[nodiscard]] Expr step_linear(Expr x, bool in_int8) const;
  /// With any number of spatial axes. The weights' shape shows the groups.
  [[nodiscard]] Expr conv(Expr x, const ConvOptions& options = {}) const;
  /// On the last axis.
  [[nodiscard]] Expr layer_norm(Expr x, double epsilon = 1e-5) const;
  /// Also takes "running_mean" and "running_var".
  [[nodiscard]] Expr batch_norm(Expr x) const;

 private:
  /// Runs `add` with this module's path on the nodes that it adds, and on its errors.
  template <class Add>
  Expr layer(const Add& add) const;
  [[nodiscard]] Expr biased(Expr x) const;

  Builder* builder_;
  std::string path_;
};

/// Scaled dot-product attention with several heads, on operands that are [batch, tokens, width]. `bias`,
/// if present, is added to the scores.
Expr attention(Expr query, Expr key, Expr value, int64_t heads, Expr bias = {});

/// From [batch, channels, height, width] to [batch, height * width, channels].
Expr as_tokens(Expr planes);

using Activation = Expr (*)(Expr);
/// The one that a config's key names, in transformers' words.
Activation activation_of(const JsonConfig& config, std::string_view key, const std::string& fallback);

}  // namespace sluice::safetensors
