#pragma once

#include <string>
#include <vector>

#include "core/graph/ops/expr.hpp"
#include "core/import/source.hpp"
#include "core/import/tflite/model.hpp"

namespace sluice::tflite {

/// A model's resource variables. Each that a run assigns is an extra input and output, which start as zeros.
/// If some start as something else, one more pair says whether the stream has started. A variable that only
/// the model's initialiser assigns is a constant.
class Variables {
 public:
  struct Variable {
    std::string name;
    Type type;
    bool is_state = false;
    bool starts_as_zeros = true;
  };

  /// Finds those of subgraph 0 and of all that it calls.
  explicit Variables(const Model& model);

  /// A variable's number is its place here.
  [[nodiscard]] const std::vector<Variable>& all() const { return all_; }
  [[nodiscard]] bool is_state(size_t number) const { return number < all_.size() && all_[number].is_state; }
  /// The number of the variable that a VAR_HANDLE names.
  [[nodiscard]] size_t number_of(const schema::Operator& handle) const;

  void add_ports(Signature& signature) const;
  /// Removes the extra inputs from the end of `inputs`. Gives every variable's value at the start of a run,
  /// and then whether the stream has started, if that has a port.
  [[nodiscard]] ops::Exprs take_inputs(Graph& graph, ops::Exprs& inputs) const;
  /// Appends the extra outputs, from such a list at the end of a run.
  void add_outputs(const ops::Exprs& values, ops::Exprs& outputs) const;

 private:
  class Search;

  std::vector<Variable> all_;
  bool has_first_values_ = false;
};

}  // namespace sluice::tflite
