#include "core/import/tflite/variables.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "core/graph/ops/support.hpp"
#include "core/import/control.hpp"

namespace sluice::tflite {
namespace {

constexpr size_t kMaxVariables = 4096;

std::string variable_name(const schema::Operator& handle) {
  const auto* options = handle.builtin_options_as_VarHandleOptions();
  require(options != nullptr, "a VAR_HANDLE names no variable");
  const std::string container = text_of(options->container());
  return (container.empty() ? "" : container + "/") + text_of(options->shared_name());
}

/// The subgraphs that an op calls.
Ints callees_of(const schema::Operator& op) {
  if (const auto* branch = op.builtin_options_as_IfOptions())
    return {branch->then_subgraph_index(), branch->else_subgraph_index()};
  if (const auto* loop = op.builtin_options_as_WhileOptions())
    return {loop->cond_subgraph_index(), loop->body_subgraph_index()};
  if (const auto* once = op.builtin_options_as_CallOnceOptions()) return {once->init_subgraph_index()};
  if (const auto* composite = op.builtin_options_2_as_StableHLOCompositeOptions())
    return {composite->decomposition_subgraph_index()};
  return {};
}

}  // namespace

/// Visits each subgraph once, and follows the variables' handles into it.
class Variables::Search {
 public:
  Search(const Model& model, Variables& found) : model_(model), found_(found) {}

  void run() {
    for (; !waiting_.empty(); waiting_.pop_front()) {
      Visit& visit = waiting_.front();
      const schema::SubGraph& subgraph = model_.subgraph(visit.subgraph);
      for (size_t i = 0; i < count_of(subgraph.operators()); ++i) {
        const schema::Operator& op = *subgraph.operators()->Get(i);
        note_use(visit, op);
        for (const int64_t callee : callees_of(op)) {
          if (seen_.insert(callee).second) waiting_.push_back(enter(visit, op, callee));
        }
      }
    }
  }

 private:
  struct Visit {
    int64_t subgraph = 0;
    bool is_initialiser = false;
    std::map<int64_t, size_t> handles;  ///< a variable's number, by tensor
  };

  [[nodiscard]] Visit enter(const Visit& from, const schema::Operator& op, int64_t callee) const {
    Visit visit{callee, from.is_initialiser || model_.type_of(op) == "CALL_ONCE"};
    const Ints operands = ints_of(op.inputs());
    const Ints inputs = ints_of(model_.subgraph(callee).inputs());
    // From the end, since a branch's first operand is its condition.
    for (size_t i = 1; i <= std::min(operands.size(), inputs.size()); ++i) {
      const auto handle = from.handles.find(operands[operands.size() - i]);
      if (handle != from.handles.end()) visit.handles[inputs[inputs.size() - i]] = handle->second;
    }
    return visit;
  }

  void note_use(Visit& visit, const schema::Operator& op) {
    const std::string type = model_.type_of(op);
    // Each of the three ops has a handle first among these, and the last two then have the value.
    const Ints tensors = ops::joined(ints_of(op.inputs()), ints_of(op.outputs()));
    std::vector<Variable>& all = found_.all_;
    if (type == "VAR_HANDLE" && !tensors.empty()) {
      const std::string name = variable_name(op);
      if (std::ranges::find(all, name, &Variable::name) == all.end()) all.push_back({name});
      require(all.size() <= kMaxVariables, "the model has over {} variables", kMaxVariables);
      visit.handles[tensors[0]] = found_.number_of(op);
    }
    const bool assigns = type == "ASSIGN_VARIABLE";
    if ((!assigns && type != "READ_VARIABLE") || tensors.size() < 2 || !visit.handles.contains(tensors[0]))
      return;

    Variable& variable = all[visit.handles[tensors[0]]];
    const schema::Tensor& value = entry_of(model_.subgraph(visit.subgraph).tensors(), tensors[1], "tensor");
    // Of the tensors that hold the value, some may be declared without a shape.
    const Type declared = declared_type(value);
    if (variable.type.rank() == 0 || (declared.rank() > 0 && declared.is_static())) variable.type = declared;
    variable.is_state |= assigns && !visit.is_initialiser;
    if (assigns && visit.is_initialiser) {
      const Tensor first = model_.constant(value);
      variable.starts_as_zeros &= first && first.bytes().find_first_not_of('\0') == std::string_view::npos;
    }
  }

  const Model& model_;
  Variables& found_;
  std::deque<Visit> waiting_{Visit{}};
  std::set<int64_t> seen_{0};
};

Variables::Variables(const Model& model) {
  Search(model, *this).run();
  for (const Variable& variable : all_) {
    has_first_values_ |= variable.is_state && !variable.starts_as_zeros;
    require(variable.type.is_static(), "the variable '{}' is {}; one whose size is open is not supported",
            variable.name, to_string(variable.type));
  }
}

size_t Variables::number_of(const schema::Operator& handle) const {
  return std::ranges::find(all_, variable_name(handle), &Variable::name) - all_.begin();
}

void Variables::add_ports(Signature& signature) const {
  for (const Variable& variable : all_) {
    if (variable.is_state) importing::add_state(signature, variable.name, variable.type);
  }
  if (has_first_values_) importing::add_state(signature, "started", {Element::boolean, {}});
}

ops::Exprs Variables::take_inputs(Graph& graph, ops::Exprs& inputs) const {
  const auto first =
      inputs.end() - std::ranges::count(all_, true, &Variable::is_state) - (has_first_values_ ? 1 : 0);
  auto next = first;
  ops::Exprs values;
  for (const Variable& variable : all_)
    values.push_back(variable.is_state ? *next++
                                       : ops::Expr(graph, graph.add_constant(Tensor(variable.type))));
  if (has_first_values_) values.push_back(*next);
  inputs.erase(first, inputs.end());
  return values;
}

void Variables::add_outputs(const ops::Exprs& values, ops::Exprs& outputs) const {
  for (size_t i = 0; i < all_.size(); ++i) {
    if (all_[i].is_state) outputs.push_back(values[i]);
  }
  if (has_first_values_) outputs.push_back(values.back().scalar(1));
}

}  // namespace sluice::tflite
