#include <algorithm>

#include "core/base/error.hpp"
#include "core/compiler/passes/passes.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/conv_transpose.hpp"
#include "core/graph/ops/indexing.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/ordering.hpp"
#include "core/graph/ops/quantize.hpp"

// Each value that depends on the picture becomes a batch: the values of all the pictures, concatenated on
// axis 0. An op may then stay as it is if it treats each index on that axis independently.

namespace sluice::passes {
namespace {

/// Whether the op treats each index on axis 0 of its first operand alone, when no other operand is batched.
bool keeps_first_axis(const Op& op, Operands operands) {
  if (const auto* reduce = op.as<ops::Reduce>()) return reduce->axes.empty() || reduce->axes[0] != 0;
  if (const auto* resize = op.as<ops::Resize>()) return resize->axes.empty() || resize->axes[0].axis != 0;
  if (const auto* pad = op.as<ops::Pad>()) return pad->before[0] == 0 && pad->after[0] == 0;
  if (const auto* transpose = op.as<ops::Transpose>()) return transpose->order[0] == 0;
  if (const auto* softmax = op.as<ops::Softmax>()) return softmax->axis != 0;
  if (const auto* norm = op.as<ops::Normalize>()) return norm->first_axis != 0 && operands.size() == 1;
  if (const auto* top = op.as<ops::TopK>()) return top->axis != 0;
  if (const auto* best = op.as<ops::ArgReduce>()) return best->axis != 0;
  if (const auto* gather = op.as<ops::Gather>()) return gather->axis != 0 && gather->batch_axes == 0;
  if (const auto* to = op.as<ops::Quantize>()) return to->axis != 0 || operands[1].type.rank() == 0;
  if (const auto* from = op.as<ops::Dequantize>()) return from->axis != 0 || operands[1].type.rank() == 0;
  if (op.as<ops::Conv>() != nullptr) return operands.size() == 3;
  if (op.as<ops::MatMul>() != nullptr) return operands.size() == 2 && operands[1].type.rank() == 2;
  return is_one_of<ops::Unary, ops::Cast, ops::Pool, ops::ConvTranspose>(op);
}

class Widener {
 public:
  Widener(const Graph& graph, int64_t pictures)
      : graph_(graph), pictures_(pictures), copier_(graph, result_), batched_(graph) {}

  Graph run() {
    copier_.copy_inputs();
    for (const Node& node : graph_.nodes()) {
      const bool batched = node.op.as<ops::Sample>() != nullptr ||
                           std::ranges::any_of(node.inputs, [&](ValueId v) { return batched_[v]; });
      if (!batched) {
        copier_.copy_node(node);
        continue;
      }
      result_.set_label(node.label);
      const bool sized = std::ranges::all_of(
          node.outputs, [&](ValueId v) { return graph_.type(v).rank() > 0 && graph_.type(v).is_static(); });
      Values inputs = copier_.lookup(node.inputs);
      const std::optional<Op> op = sized ? widened(node, inputs) : std::nullopt;
      require(op.has_value(), "{} '{}' does not keep the pictures of a batch apart", node.op.name(),
              node.label);
      const Values outputs = result_.add_node(*op, inputs);
      for (size_t i = 0; i < outputs.size(); ++i) {
        copier_.set(node.outputs[i], outputs[i]);
        batched_[node.outputs[i]] = true;
      }
    }
    for (const Terminal& output : graph_.outputs())
      require(batched_[output.value], "output '{}' does not depend on the picture", output.name);
    copier_.copy_outputs();
    return std::move(result_);
  }

 private:
  [[nodiscard]] Shape wide(Shape shape) const {
    shape[0] *= pictures_;
    return shape;
  }

  /// Whether axis 0 of the result is that of each batched operand, and the other operands are broadcast over
  /// it.
  [[nodiscard]] bool lines_up(const Node& node) const {
    const Shape& result = graph_.shape(node.outputs[0]);
    return std::ranges::all_of(node.inputs, [&](ValueId value) {
      const Shape& shape = graph_.shape(value);
      return shape.size() < result.size() ? !batched_[value] : shape[0] == (batched_[value] ? result[0] : 1);
    });
  }

  std::optional<Op> widened(const Node& node, Values& inputs) {
    const Op& op = node.op;
    const Shape& result = graph_.shape(node.outputs[0]);
    if (const auto* sample = op.as<ops::Sample>()) {
      ops::Sample batch = *sample;
      batch.batch *= pictures_;
      return batch;
    }
    if (op.as<ops::Reshape>() != nullptr) return ops::Reshape{wide(result)};
    if (const auto* slice = op.as<ops::Slice>()) {
      if (result[0] != graph_.shape(node.inputs[0])[0] || (result[0] > 1 && slice->steps[0] != 1))
        return std::nullopt;
      ops::Slice whole{slice->starts, slice->steps, wide(result)};
      whole.steps[0] = 1;
      return whole;
    }
    if (lines_up(node)) {
      if (op.as<ops::Broadcast>() != nullptr) return ops::Broadcast{wide(result)};
      if (is_one_of<ops::Binary, ops::Select>(op)) return op;
      if (op.as<ops::MatMul>() != nullptr && result.size() > 2) return op;
      if (const auto* concat = op.as<ops::Concat>(); concat != nullptr && concat->axis != 0) {
        for (size_t i = 0; i < inputs.size(); ++i) {
          Shape shape = graph_.shape(node.inputs[i]);
          shape[0] = result[0];
          if (!batched_[node.inputs[i]]) inputs[i] = result_.add(ops::Broadcast{wide(shape)}, {inputs[i]});
        }
        return op;
      }
    }
    const bool first_only =
        std::none_of(node.inputs.begin() + 1, node.inputs.end(), [&](ValueId v) { return batched_[v]; });
    return first_only && keeps_first_axis(op, graph_.operands(node.inputs)) ? std::optional(op)
                                                                            : std::nullopt;
  }

  const Graph& graph_;
  int64_t pictures_;
  Graph result_;
  Copier copier_;
  ValueMap<bool> batched_;
};

}  // namespace

Graph widen_batch(const Graph& graph, int64_t pictures) { return Widener(canonical(graph), pictures).run(); }

}  // namespace sluice::passes
