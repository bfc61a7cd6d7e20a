#pragma once

#include "core/graph/graph.hpp"
#include "core/program/score_gate.hpp"

// Which cell of a detector each element of a value serves, traced back from the outputs.

namespace sluice::passes {

/// A label for each element of a value: 0 if nothing needs it, a cell's number plus 1 if only that cell does,
/// and else kAlways.
class CellLabels {
 public:
  static constexpr int32_t kAlways = -1;

  CellLabels() = default;  ///< all 0
  static CellLabels always();
  /// Those of an output, with `others` wherever no block of that kind lies. The blocks must lie inside it.
  static CellLabels of_output(const Shape& shape, const ScoreGate& gate, uint32_t output, bool scores,
                              int32_t others);

  [[nodiscard]] bool is_unused() const { return !each_ && all_ == 0; }
  [[nodiscard]] bool is_always() const { return !each_ && all_ == kAlways; }
  /// As i32; empty if all are the same.
  [[nodiscard]] const Tensor& each() const { return each_; }

  /// Adds what the node's result needs of an operand, which these are the labels of.
  void add_use(const Graph& graph, const Node& node, size_t operand, const CellLabels& result);
  void add(const CellLabels& other);
  /// One label for all the indices on those axes.
  [[nodiscard]] CellLabels merged_along(const Ints& axes) const;

 private:
  void add(const Shape& shape, const Shape& walked, int64_t offset, const Ints& strides, const int32_t* from,
           const Ints& from_strides);

  Tensor each_;
  int32_t all_ = 0;
};

}  // namespace sluice::passes
