#include <algorithm>
#include <map>
#include <numeric>

#include "core/compiler/passes/passes.hpp"
#include "core/compiler/quantise/narrowing.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/quantize.hpp"

// Keeps values in u8 between layers: each Quantize goes back to where its operand is computed, or becomes a
// table if that is a function of one u8.

namespace sluice::passes {
namespace {

constexpr int kMaxDepth = 6;  // of the ops that one Quantize looks back through
constexpr int64_t kLevels = ops::kLevels;

/// A value as a function of one u8 value.
struct Table {
  ValueId source{};
  Tensor results;  // one for each level
};

std::optional<Table> tabulate(const Rewriter& g, ValueId value, int depth) {
  if (g.type(value).element == Element::u8) {
    const auto chain = g.match<ops::Chain>(value);
    if (chain && chain->steps.size() == 1 && chain->steps[0].kind == ops::StepKind::lookup)
      return Table{chain.inputs[0], Tensor::copy_of({Element::u8, {kLevels}}, chain->steps[0].table.data())};
    Table levels{value, Tensor({Element::u8, {kLevels}})};
    std::iota(levels.results.as<uint8_t>().begin(), levels.results.as<uint8_t>().end(), 0);
    return levels;
  }
  const Node* node = g.producer(value);
  if (node == nullptr || depth == 0) return std::nullopt;
  if (!is_one_of<ops::Unary, ops::Binary>(node->op) && !dequantized(g, value)) return std::nullopt;
  std::optional<ValueId> source;
  std::vector<Tensor> operands;
  for (const ValueId input : node->inputs) {
    if (const Tensor& constant = g.constant(input); constant && constant.count() == 1) {
      operands.push_back(constant.reshaped({}));
      continue;
    }
    const std::optional<Table> table = tabulate(g, input, depth - 1);
    if (!table || source.value_or(table->source) != table->source || g.shape(input) != g.shape(value))
      return std::nullopt;
    source = table->source;
    operands.push_back(table->results);
  }
  return source ? std::optional(Table{*source, node->op.run(operands)[0]}) : std::nullopt;
}

class Fuser {
 public:
  /// `inputs` are the operands of a Quantize.
  Fuser(Rewriter& g, Values inputs) : g_(g), inputs_(std::move(inputs)) {}

  ValueId quantized(ValueId value, int depth) {
    if (const auto done = done_.find(value); done != done_.end()) return done->second;
    std::optional<ValueId> fused = fuse_into_lookup(value);
    if (!fused && depth > 0) fused = push_through(value, depth - 1);
    return done_[value] = fused ? *fused : g_.add(ops::Quantize{}, {value, inputs_[1], inputs_[2]});
  }

 private:
  std::optional<ValueId> fuse_into_lookup(ValueId value) {
    const std::optional<Table> table = tabulate(g_, value, kMaxDepth);
    if (!table) return std::nullopt;
    const Tensor levels =
        Op(ops::Quantize{})
            .run(std::array{table->results, g_.constant(inputs_[1]), g_.constant(inputs_[2])})[0];
    ops::ChainStep lookup{ops::StepKind::lookup};
    lookup.table.assign(levels.as<uint8_t>().begin(), levels.as<uint8_t>().end());
    int level = 0;
    const bool same = std::ranges::all_of(lookup.table, [&](uint8_t result) { return result == level++; });
    return same ? table->source : g_.add(ops::Chain{{lookup}}, {table->source});
  }

  /// Rounding commutes with ops that only pick elements, and with a maximum.
  std::optional<ValueId> push_through(ValueId value, int depth) {
    const auto pool = g_.match_single_use<ops::Pool>(value);
    const auto resize = g_.match_single_use<ops::Resize>(value);
    const bool picks = (pool && pool->kind == ops::PoolKind::max) ||
                       (resize && ops::only_picks(*resize.op)) || g_.match_single_use<ops::Concat>(value) ||
                       g_.match_single_use<ops::Reshape>(value) || g_.match_single_use<ops::Transpose>(value);
    const auto slice = g_.match<ops::Slice>(value);
    // For a slice with stride 2, quantising the whole picture first is cheaper than slicing its floats.
    const bool skips = slice && std::ranges::count(slice->steps, 2) > 0;
    if (!picks && !skips && !(slice && dequantized(g_, slice.inputs[0]))) return std::nullopt;
    Node node = *g_.producer(value);
    for (ValueId& input : node.inputs) input = quantized(input, depth);
    return g_.add(node.op, node.inputs);
  }

  Rewriter& g_;
  Values inputs_;
  std::map<ValueId, ValueId> done_;
};

}  // namespace

Graph fuse_quantize(const Graph& graph, const Target& target) {
  const Graph fused = rewrite(graph, [&](Rewriter& g, const Op& op, const Values& inputs) -> Values {
    const bool fits = op.as<ops::Quantize>() != nullptr && g.type(inputs[0]).element == Element::f32 &&
                      g.type(inputs[0]).is_static() && g.type(inputs[1]).rank() == 0;
    return fits && quantisation(g, inputs) ? Values{Fuser(g, inputs).quantized(inputs[0], kMaxDepth)}
                                           : Values{};
  });
  // The patterns of these two passes were hidden by the Quantize nodes that have now gone.
  return fold_space_to_depth(simplify(fused, target), target);
}

}  // namespace sluice::passes
