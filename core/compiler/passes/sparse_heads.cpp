#include <algorithm>
#include <map>
#include <utility>

#include "core/compiler/choice.hpp"
#include "core/compiler/passes/cell_labels.hpp"
#include "core/compiler/passes/passes.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/composite.hpp"
#include "core/graph/ops/expr.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/narrow.hpp"
#include "core/graph/ops/window.hpp"

// A layer whose pixels each serve one cell's box, keypoints or mask, and no score, is needed only where that
// cell passes. The layers before it that serve nothing else are needed only near there.

namespace sluice::passes {
namespace {

/// The pixels of an image are the cells from `first` on, and it is needed within `radius` of those that pass.
struct Reach {
  int64_t first = 0;
  int64_t radius = 0;
};

/// Where the scores of a run of cells are first computed: a slice of a value that reads as [outer, cells,
/// inner].
struct ScoreSource {
  ValueId value{};
  ops::Slice slice;
  Shape shape;
};

bool fits_outputs(const Graph& graph, const ScoreGate& gate) {
  return std::ranges::all_of(gate, [&](const CellBlock& block) {
    if (block.output >= graph.outputs().size()) return false;
    const Type& type = graph.type(graph.outputs()[block.output].value);
    int64_t last = block.start;
    for (size_t axis = 0; axis < block.sizes.size(); ++axis)
      last += (block.sizes[axis] - 1) * block.steps[axis];
    return type.is_static() && last < type.count();
  });
}

ValueMap<CellLabels> output_labels(const Graph& graph, const ScoreGate& gate, bool scores, int32_t others) {
  ValueMap<CellLabels> labels(graph);
  for (uint32_t index = 0; const Terminal& output : graph.outputs())
    labels[output.value].add(CellLabels::of_output(graph.shape(output.value), gate, index++, scores, others));
  return labels;
}

std::optional<ScoreSource> as_score_source(ValueId value, const Tensor& labels, Interval cells) {
  const std::span<const int32_t> all = labels.as<int32_t>();
  const auto is_wanted = [&](int32_t label) { return label > cells.begin && label <= cells.end; };
  int64_t first = std::ranges::find_if(all, is_wanted) - all.begin();
  int64_t last = all.rend() - std::find_if(all.rbegin(), all.rend(), is_wanted) - 1;
  const size_t rank = labels.shape().size();
  ops::Slice slice{Ints(rank), Ints(rank, 1), Ints(rank)};
  for (size_t axis = rank; axis-- > 0;) {
    const int64_t size = labels.shape()[axis];
    slice.starts[axis] = std::exchange(first, first / size) % size;
    slice.sizes[axis] = std::exchange(last, last / size) % size - slice.starts[axis] + 1;
    if (slice.sizes[axis] < 1) return std::nullopt;
  }
  const Tensor part = Op(slice).run({&labels, 1}).front();
  const std::span<const int32_t> own = part.as<int32_t>();
  const int64_t count = cells.end - cells.begin;
  const int64_t inner =
      std::ranges::find_if(own, [&](int32_t label) { return label != own[0]; }) - own.begin();
  if (std::ranges::count_if(all, is_wanted) != part.count() || part.count() % (count * inner) != 0)
    return std::nullopt;
  for (auto next = own.begin(); next != own.end();) {
    for (int64_t cell = cells.begin; cell < cells.end; ++cell, next += inner) {
      if (std::count(next, next + inner, cell + 1) != inner) return std::nullopt;
    }
  }
  return ScoreSource{value, slice, {part.count() / (count * inner), count, inner}};
}

/// Traces the scores back through the ops that only move them.
class ScoreFinder {
 public:
  ScoreFinder(const Graph& graph, const ScoreGate& gate) : labels_(output_labels(graph, gate, true, 0)) {
    for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
      if (!is_one_of<ops::Concat, ops::Reshape, ops::Transpose>(node->op)) continue;
      const CellLabels result = std::exchange(labels_[node->outputs[0]], {});
      for (size_t operand = 0; operand < node->inputs.size(); ++operand)
        labels_[node->inputs[operand]].add_use(graph, *node, operand, result);
    }
    for (const ValueId value : values_of(graph)) {
      if (!labels_[value].is_unused()) holders_.push_back(value);
    }
  }

  /// Nothing unless one value holds all the scores of those cells, in a regular order.
  [[nodiscard]] std::optional<ScoreSource> find(Interval cells) const {
    std::optional<ScoreSource> found;
    for (const ValueId value : holders_) {
      const Tensor& each = labels_[value].each();
      if (!each || std::ranges::count(each.as<int32_t>(), CellLabels::kAlways) != 0) return std::nullopt;
      if (std::ranges::none_of(each.as<int32_t>(),
                               [&](int32_t l) { return l > cells.begin && l <= cells.end; }))
        continue;
      if (found) return std::nullopt;
      found = as_score_source(value, each, cells);
      if (!found) return std::nullopt;
    }
    return found;
  }

 private:
  ValueMap<CellLabels> labels_;
  Values holders_;
};

class Sparsifier {
 public:
  Sparsifier(const Graph& graph, const ScoreGate& gate, const Target& target)
      : graph_(graph),
        target_(target),
        finder_(graph, gate),
        labels_(output_labels(graph, gate, false, CellLabels::kAlways)),
        windowed_(graph),
        sparse_(graph) {
    for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) visit(*node);
  }

  Graph run() {
    if (sources_.empty()) return graph_;
    Graph result;
    Copier copier(graph_, result);
    copier.copy_inputs();
    // No score depends on a sparse layer, so all that do can come last.
    ValueMap<bool> is_late(graph_);
    for (const Node& node : graph_.nodes()) {
      const bool late = sparse_[node.outputs[0]] ||
                        std::ranges::any_of(node.inputs, [&](ValueId input) { return is_late[input]; });
      for (const ValueId output : node.outputs) is_late[output] = late;
      if (!late) copier.copy_node(node);
    }
    if (std::ranges::any_of(sources_, [&](const auto& entry) { return is_late[entry.second.value]; }))
      return graph_;
    std::map<Cells, ValueId> best;
    for (const auto& [cells, source] : sources_) {
      const ops::Expr scores = ops::emit(source.slice, {{result, copier.lookup(source.value)}});
      const ops::Expr real = ops::cast(ops::reshape(scores, source.shape), Element::f32);
      best[cells] = ops::reduce(ops::ReduceKind::max, real, {0, 2}).id();
    }
    for (const Node& node : graph_.nodes()) {
      const ValueId value = node.outputs[0];
      if (!is_late[value]) continue;
      if (!sparse_[value]) {
        copier.copy_node(node);
        continue;
      }
      Values operands = copier.lookup(node.inputs);
      operands.push_back(best.at(cells_of(value, *sparse_[value])));
      result.set_label(node.label);
      copier.set(
          value,
          result.add(ops::Sparse{{node.op}, sparse_[value]->radius, !labels_[value].is_unused()}, operands));
    }
    copier.copy_outputs();
    return canonical(result);
  }

 private:
  using Cells = std::pair<int64_t, int64_t>;

  [[nodiscard]] Cells cells_of(ValueId image, const Reach& reach) const {
    return {reach.first, reach.first + graph_.shape(image)[2] * graph_.shape(image)[3]};
  }

  /// Nothing if the image is needed in any other way.
  [[nodiscard]] std::optional<Reach> reach_of(ValueId image) const {
    const CellLabels& labels = labels_[image];
    if (labels.is_unused()) return windowed_[image];
    const Tensor pixels = labels.merged_along({1}).each();
    if (!pixels) return std::nullopt;
    const Reach reach = windowed_[image].value_or(Reach{pixels.as<int32_t>()[0] - 1});
    int64_t cell = reach.first;
    const bool in_order =
        std::ranges::all_of(pixels.as<int32_t>(), [&](int32_t label) { return label == ++cell; });
    return in_order && reach.first >= 0 ? std::optional(reach) : std::nullopt;
  }

  bool make_sparse(const Node& node) {
    const ValueId value = node.outputs[0];
    const Shape& shape = graph_.shape(value);
    if (ops::conv_of(node.op) == nullptr || shape.size() != 4 || !is_static(shape) || shape[0] != 1)
      return false;
    const std::optional<Reach> reach = reach_of(value);
    if (!reach) return false;
    const Cells cells = cells_of(value, *reach);
    std::vector<Operand> operands = graph_.operands(node.inputs);
    operands.push_back({{Element::f32, {1, cells.second - cells.first, 1}}});
    if (target_.choose({ops::Sparse{{node.op}}, operands, types_of(graph_, node.outputs)}).fallback)
      return false;
    if (!sources_.contains(cells)) {
      const std::optional<ScoreSource> source = finder_.find({cells.first, cells.second});
      if (!source) return false;
      sources_[cells] = *source;
    }
    sparse_[value] = reach;
    return true;
  }

  void visit(const Node& node) {
    const ValueId value = node.outputs[0];
    if (make_sparse(node)) return pass_on(node, *sparse_[value]);
    const bool is_whole = windowed_[value] || node.outputs.size() > 1;
    const CellLabels result = is_whole ? CellLabels::always() : std::exchange(labels_[value], {});
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      if (!graph_.constant(node.inputs[operand]))
        labels_[node.inputs[operand]].add_use(graph_, node, operand, result);
    }
  }

  void pass_on(const Node& layer, Reach reach) {
    const ops::Window& window = ops::conv_of(layer.op)->window;
    int64_t margin = 0;
    for (const ops::Slide& slide : {ops::Slide::along_y(window), ops::Slide::along_x(window)})
      margin = std::max({margin, slide.pad_before, slide.span(1) - 1 - slide.pad_before});
    const Shape& shape = graph_.shape(layer.outputs[0]);
    for (size_t operand = 0; operand < layer.inputs.size(); ++operand) {
      const ValueId input = layer.inputs[operand];
      const Shape& own = graph_.shape(input);
      std::optional<Reach>& known = windowed_[input];
      if (own.size() == 4 && own[2] == shape[2] && own[3] == shape[3] && all_equal(window.strides, 1) &&
          (!known || known->first == reach.first)) {
        known = {reach.first,
                 std::max(known ? known->radius : 0, reach.radius + (operand == 0 ? margin : 0))};
      } else {
        labels_[input] = CellLabels::always();
      }
    }
  }

  const Graph& graph_;
  const Target& target_;
  ScoreFinder finder_;
  ValueMap<CellLabels> labels_;              // what dense nodes need
  ValueMap<std::optional<Reach>> windowed_;  // what sparse layers need
  ValueMap<std::optional<Reach>> sparse_;    // of their results
  std::map<Cells, ScoreSource> sources_;
};

}  // namespace

Graph sparse_heads(const Graph& graph, const ScoreGate& gate, const Target& target) {
  return fits_outputs(graph, gate) ? Sparsifier(graph, gate, target).run() : graph;
}

}  // namespace sluice::passes
