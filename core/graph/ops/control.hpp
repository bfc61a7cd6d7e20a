#pragma once

#include <functional>

#include "core/graph/ops/expr.hpp"

// Ops that run other graphs.

namespace sluice::ops {

/// What a loop's body gets for one input, given the loop's operand.
enum class Feed : uint8_t {
  invariant,  ///< the operand
  sliced,     ///< the iteration's slice of it
  carried,    ///< the operand at first, then a result of the previous iteration
  index,      ///< the operand, which is one i64, plus the number of the iteration
};
constexpr Feed last_value(Feed /*tag*/) { return Feed::index; }

/// Iteration i gets `size` elements from `first + i * step` on the axis, which is kept.
struct Slicing {
  int64_t axis = 0;
  int64_t first = 0;  ///< from the end if negative
  int64_t step = 1;
  int64_t size = 1;
  int64_t count = INT64_MAX;  ///< the most slices to take

  /// Fails on numbers that make no sense.
  void check() const;
  [[nodiscard]] int64_t start(int64_t extent, int64_t iteration) const {
    return (first < 0 ? first + extent : first) + iteration * step;
  }
  /// How many slices an axis of that extent gives.
  [[nodiscard]] int64_t slices(int64_t extent) const;
};

struct LoopInput {
  Feed feed{};
  uint32_t from = 0;  ///< the body result that a carried input takes
  Slicing slicing;
};

enum class Collect : uint8_t {
  last,  ///< with no iterations: the initial value of the first input carried from it, else zeros
  joined,
  joined_backwards,
};
constexpr Collect last_value(Collect /*tag*/) { return Collect::joined_backwards; }

struct LoopOutput {
  Collect collect{};
  uint32_t from = 0;  ///< a body result
  int64_t axis = 0;   ///< for joining
};

/// Adds one iteration of a loop, or a branch, to a graph.
using BodyBuilder = std::function<Exprs(Graph& graph, const Exprs& inputs)>;

/// Operands: the most iterations (one i64; -1 for no bound), whether to start (one boolean), then one for
/// each input of the body. It also ends when a sliced operand runs out, and after an iteration whose
/// condition is false. Carried inputs change all at once.
struct Loop {
  static constexpr std::string_view kName = "Loop";
  static constexpr size_t kControls = 2;  ///< the operands before those of the body
  Subgraph body;
  std::vector<LoopInput> inputs;
  std::vector<LoopOutput> outputs;
  std::optional<uint32_t> condition;  ///< a body result

  [[nodiscard]] Types infer(Operands operands) const;
  [[nodiscard]] std::vector<Tensor> run(Tensors operands) const;
  /// Unrolls.
  [[nodiscard]] std::optional<Values> decompose(Graph& graph, const Values& operands) const;

  /// The iterations that it takes unless the body's condition ends it (INT64_MAX without a bound), if the
  /// operands tell.
  [[nodiscard]] std::optional<int64_t> max_iterations(Operands operands) const;
  /// The iterations that it takes, if the operands tell.
  [[nodiscard]] std::optional<int64_t> known_iterations(Operands operands) const;
  /// The input that gives an output its value after no iteration.
  [[nodiscard]] std::optional<size_t> initial_of(const LoopOutput& output) const;
  /// Spells out up to `iterations` iterations, at least one, with `build` in place of the body. Gives up if
  /// an iteration's condition is not a constant.
  [[nodiscard]] std::optional<Exprs> unroll(const Exprs& operands, int64_t iterations,
                                            const BodyBuilder& build) const;
};

/// Operands: one boolean, then the inputs of both branches.
struct If {
  static constexpr std::string_view kName = "If";
  Subgraph if_true;
  Subgraph if_false;

  [[nodiscard]] Types infer(Operands operands) const;
  [[nodiscard]] std::vector<Tensor> run(Tensors operands) const;
};

/// A Loop's body or an If's branches, in that order; none for any other op.
std::vector<Subgraph> bodies_of(const Op& op);

/// Whether no size in the graph depends on the data.
bool has_static_sizes(const Graph& graph);

/// Copies the nodes of `body` into `graph`.
Exprs inline_graph(const Graph& body, Graph& graph, const Exprs& inputs);

/// Builds a body with inputs of these types.
Subgraph make_body(const Types& inputs, const BodyBuilder& build);

/// The type that allows both, with kDynamic where their sizes differ. Fails if there is none.
Type either_type(const Type& a, const Type& b);

}  // namespace sluice::ops
