#pragma once

#include "core/graph/ops/expr.hpp"

namespace sluice::importing {

/// One op of a model file with its operands: what a converter works from. Each format derives a class that
/// adds the op's attributes. Asking for a part that is missing, or of the wrong type, fails.
class Call {
 public:
  Call(Graph& graph, int64_t opset, ops::Exprs inputs)
      : graph_(graph), opset_(opset), inputs_(std::move(inputs)) {}

  /// The version of the op's definition.
  [[nodiscard]] int64_t opset() const { return opset_; }
  [[nodiscard]] ops::Expr constant(Tensor tensor) const {
    return {graph_, graph_.add_constant(std::move(tensor))};
  }

  [[nodiscard]] const ops::Exprs& inputs() const { return inputs_; }
  [[nodiscard]] ops::Expr optional(size_t index) const {
    return index < inputs_.size() ? inputs_[index] : ops::Expr();
  }
  ops::Expr operator[](size_t index) const;

  // Inputs whose values the import needs. These may throw NeedsValues.
  [[nodiscard]] Tensor const_tensor(size_t index) const;
  [[nodiscard]] Ints const_ints(size_t index) const { return const_tensor(index).to_ints(); }
  /// An input that lists sizes.
  [[nodiscard]] Shape const_shape(size_t index) const;
  [[nodiscard]] double const_number(size_t index) const {
    return one_number(index).cast(Element::f64).as<double>()[0];
  }
  [[nodiscard]] int64_t const_integer(size_t index) const { return one_number(index).to_ints()[0]; }

 private:
  [[nodiscard]] Tensor one_number(size_t index) const;

  Graph& graph_;
  int64_t opset_;
  ops::Exprs inputs_;
};

}  // namespace sluice::importing
