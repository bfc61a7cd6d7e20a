#include <algorithm>

#include "core/base/error.hpp"
#include "core/compiler/passes/passes.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/control.hpp"
#include "core/graph/ops/recurrent.hpp"

namespace sluice::passes {
namespace {

using namespace ops;

class Carrier {
 public:
  explicit Carrier(const Graph& from) : copier_(from, graph_) { copier_.copy_inputs(); }

  void copy(const Node& node) {
    Exprs operands = exprs(graph_, copier_.lookup(node.inputs));
    graph_.set_label(node.label);
    Exprs results;
    if (const auto* layer = node.op.as<Recurrent>()) {
      results = carry(*layer, operands);
    } else if (const auto* loop = node.op.as<Loop>()) {
      results = carry(*loop, operands);
    } else {
      return copier_.copy_node(node);
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) copier_.set(node.outputs[i], results[i].id());
  }

  Graph finish(std::vector<StatePorts>& state) {
    require(
        !next_values_.empty(),
        "it has no recurrent layer or loop that starts from constants, so it has no sequence to continue");
    copier_.copy_outputs();
    for (size_t i = 0; i < next_values_.size(); ++i) {
      const size_t input = graph_.inputs().size() - next_values_.size() + i;
      state.push_back({input, graph_.outputs().size()});
      graph_.add_output(graph_.inputs()[input].name, next_values_[i].id());
    }
    return canonical(graph_);
  }

 private:
  Expr add_state(const Type& type) {
    next_values_.emplace_back();
    return {graph_, graph_.add_input(fmt::format("carried value {}", next_values_.size()), type)};
  }

  /// Replaces a constant initial value by a state, and gives the state's number. States start as zeros, so
  /// any other initial value also needs a flag that says whether this is the first run.
  std::optional<size_t> make_state(Expr& first) {
    const Tensor constant = first.constant();
    if (!constant) return std::nullopt;
    const bool is_zero = constant.bytes().find_first_not_of('\0') == std::string_view::npos;
    if (!is_zero && !started_) {
      const Expr flag = add_state({Element::f32, {1}});
      next_values_.back() = binary(BinaryKind::max, flag, flag.scalar(1));
      started_ = reshape(less(flag.scalar(0), flag), {});
    }
    const Expr kept = add_state(first.type());
    first = is_zero ? kept : select(started_, kept, first);
    return next_values_.size() - 1;
  }

  void require_forwards(bool forwards) const {
    require(forwards, "'{}' runs backwards through its sequence, so it needs all of it at once",
            graph_.label());
  }

  Exprs carry(const Recurrent& layer, Exprs operands) {
    const std::optional<size_t> hidden = make_state(operands[2]);
    const std::optional<size_t> cell = layer.cell == Cell::lstm ? make_state(operands[3]) : std::nullopt;
    require_forwards(!layer.backwards || (!hidden && !cell));
    Exprs results = emit_all(layer, operands);
    if (hidden) next_values_[*hidden] = squeeze(slice(results[0], 0, results[0].size(0) - 1, 1), {0});
    if (cell) next_values_[*cell] = results[1];
    return results;
  }

  Exprs carry(Loop loop, Exprs operands) {
    const size_t shown = loop.outputs.size();
    std::vector<size_t> states;
    for (size_t i = 0; i < loop.inputs.size(); ++i) {
      Expr& first = operands[Loop::kControls + i];
      // ONNX also carries a loop's condition, which must start again on each run.
      if (loop.inputs[i].feed != Feed::carried || first.element() == Element::boolean) continue;
      const std::optional<size_t> state = make_state(first);
      if (!state) continue;
      states.push_back(*state);
      loop.outputs.push_back({Collect::last, loop.inputs[i].from});
    }
    require_forwards(states.empty() || std::ranges::none_of(loop.inputs, [](const LoopInput& input) {
                       return input.feed == Feed::sliced && input.slicing.step < 0;
                     }));
    Exprs results = emit_all(loop, operands);
    for (size_t i = 0; i < states.size(); ++i) next_values_[states[i]] = results[shown + i];
    return results;
  }

  Graph graph_;
  Copier copier_;
  Exprs next_values_;  ///< what each added input is on the next run
  Expr started_;
};

}  // namespace

Graph carry_sequences(const Graph& graph, std::vector<StatePorts>& state) {
  const Graph needed = canonical(graph);
  Carrier carrier(needed);
  for (const Node& node : needed.nodes()) carrier.copy(node);
  return carrier.finish(state);
}

}  // namespace sluice::passes
