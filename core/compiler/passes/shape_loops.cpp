#include <algorithm>
#include <utility>

#include "core/compiler/passes/passes.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/control.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/support.hpp"

namespace sluice::passes {
namespace {

using namespace ops;

constexpr int64_t kMaxUnrolledNodes = 64;
constexpr int64_t kMaxLiftedBytes = int64_t{64} << 20U;

/// Moves work out of one loop's body. Loop-invariant nodes are computed once, and the products of each
/// iteration's slice with invariant weights become one product for all iterations.
class Hoister {
 public:
  /// `trips`, the number of iterations, is 0 if it is not known.
  Hoister(Graph& outer, const Loop& loop, const Values& operands, int64_t trips)
      : outer_(outer),
        loop_(loop),
        body_(*loop.body),
        operands_(exprs(outer, operands)),
        trips_(trips),
        invariant_(body_),
        stacked_(body_),
        after_matmul_(body_) {}

  Values run() {
    for (size_t i = 0; i < loop_.inputs.size(); ++i) {
      const LoopInput& input = loop_.inputs[i];
      const Expr operand = operands_[Loop::kControls + i];
      if (input.feed == Feed::invariant) invariant_[body_.inputs()[i].value] = operand;
      if (input.feed == Feed::sliced)
        stacked_[body_.inputs()[i].value] = stack_slices(operand, input.slicing);
    }
    for (const Node& node : body_.nodes()) {
      outer_.set_label(node.label);
      if (std::ranges::all_of(node.inputs, [&](ValueId input) { return is_invariant(input); })) {
        hoist(node);
      } else if (node.outputs.size() == 1 && fits_stacked(node.outputs[0])) {
        stacked_[node.outputs[0]] = lift(node);
        after_matmul_[node.outputs[0]] =
            stacked_[node.outputs[0]] &&
            (node.op.as<MatMul>() != nullptr ||
             std::ranges::any_of(node.inputs, [&](ValueId input) { return after_matmul_[input]; }));
      }
    }
    return rebuild();
  }

 private:
  [[nodiscard]] bool is_invariant(ValueId value) const { return invariant_[value] || body_.constant(value); }

  Expr invariant(ValueId value) {
    if (!invariant_[value]) invariant_[value] = {outer_, outer_.add_constant(body_.constant(value))};
    return invariant_[value];
  }

  void hoist(const Node& node) {
    Values inputs;
    for (const ValueId input : node.inputs) inputs.push_back(invariant(input).id());
    const Values results = outer_.add_node(node.op, inputs);
    for (size_t i = 0; i < results.size(); ++i) invariant_[node.outputs[i]] = {outer_, results[i]};
  }

  [[nodiscard]] bool fits_stacked(ValueId value) const {
    const Type& type = body_.type(value);
    return trips_ > 1 && type.is_static() && type.rank() < kMaxRank &&
           std::cmp_less(type.bytes(), kMaxLiftedBytes / trips_);
  }

  /// Every iteration's slice, along a new first axis.
  [[nodiscard]] Expr stack_slices(Expr whole, const Slicing& slicing) const {
    const bool adjoin = slicing.step == slicing.size;
    if (trips_ <= 1 || !whole.is_static() || whole.type().rank() == kMaxRank ||
        (!adjoin && slicing.size != 1))
      return {};
    const int64_t axis = slicing.axis;
    const Expr taken = slice(whole, axis, slicing.start(whole.size(axis), 0), trips_ * slicing.size,
                             adjoin ? 1 : slicing.step);
    Shape split = whole.shape();
    split[axis] = slicing.size;
    split.insert(split.begin() + axis, trips_);
    Ints order = counting(0, std::ssize(split));
    std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
    return transpose(reshape(taken, split), order);
  }

  /// The node's result for all iterations, if its first operand is stacked and any second one is invariant.
  Expr lift(const Node& node) {
    const Expr all = node.inputs.empty() ? Expr() : stacked_[node.inputs[0]];
    if (!all) return {};
    if (const auto* reshaped = node.op.as<Reshape>()) return reshape(all, joined({trips_}, reshaped->shape));
    if (const auto* transposed = node.op.as<Transpose>()) {
      Ints order{0};
      for (const int64_t axis : transposed->order) order.push_back(axis + 1);
      return transpose(all, order);
    }
    if (is_one_of<Unary, Cast>(node.op)) return emit(node.op, {all});
    if (!is_one_of<MatMul, Binary>(node.op) || node.inputs.size() != 2 || !is_invariant(node.inputs[1]) ||
        std::ssize(body_.shape(node.inputs[1])) >= all.rank())
      return {};
    return emit(node.op, {all, invariant(node.inputs[1])});
  }

  /// The loop with what is left of its body, and only the inputs that this still uses.
  Values rebuild() {
    Loop loop{{}, {}, loop_.outputs, loop_.condition};
    Exprs operands(operands_.begin(), operands_.begin() + Loop::kControls);
    auto body = std::make_shared<Graph>();
    Copier copier(body_, *body);
    const auto add_input = [&](const LoopInput& input, Expr operand, Type type) {
      loop.inputs.push_back(input);
      operands.push_back(operand);
      return body->add_input({}, std::move(type));
    };
    const ValueMap<bool> needed = find_needed();
    for (size_t i = 0; i < loop_.inputs.size(); ++i) {
      const ValueId value = body_.inputs()[i].value;
      const Feed feed = loop_.inputs[i].feed;
      // Unless the trip count is known, unused inputs stay: a sliced one limits that count, and a carried
      // one is the result if it is 0.
      if (feed == Feed::invariant || (!needed[value] && (feed == Feed::index || trips_ > 0))) continue;
      copier.set(value, add_input(loop_.inputs[i], operands_[Loop::kControls + i], body_.type(value)));
    }
    for (const ValueId value : values_of(body_)) {
      const Node* node = body_.producer(value);
      if (!needed[value] || copier.has(value) || body_.constant(value)) continue;
      if (const Expr outside = invariant_[value]) {
        copier.set(value, outside.constant() ? body->add_constant(outside.constant())
                                             : add_input({}, outside, outside.type()));
      } else if (after_matmul_[value]) {
        const Type row{body_.type(value).element, joined({1}, body_.shape(value))};
        copier.set(value,
                   body->add(Reshape{body_.shape(value)}, {add_input({Feed::sliced}, stacked_[value], row)}));
      } else {
        copier.copy_node(*node);
      }
    }
    copier.copy_outputs();
    loop.body = std::move(body);
    if (trips_ > 0) operands[0] = operands[0].with(Tensor::ints({trips_}));
    outer_.set_label(label_);
    Values results;
    const bool small = trips_ > 0 && trips_ <= kMaxUnrolledNodes / (std::ssize(loop.body->nodes()) + 1);
    return small && Op(loop).decompose(outer_, ids(operands), results) ? results
                                                                       : ids(emit_all(loop, operands));
  }

  [[nodiscard]] ValueMap<bool> find_needed() const {
    ValueMap<bool> needed(body_);
    for (const Terminal& output : body_.outputs()) needed[output.value] = true;
    for (auto node = body_.nodes().rbegin(); node != body_.nodes().rend(); ++node) {
      const auto stays = [&](ValueId result) {
        return needed[result] && !invariant_[result] && !after_matmul_[result];
      };
      if (std::ranges::none_of(node->outputs, stays)) continue;
      for (const ValueId input : node->inputs) needed[input] = true;
    }
    return needed;
  }

  Graph& outer_;
  std::string label_ = outer_.label();
  const Loop& loop_;
  const Graph& body_;
  Exprs operands_;
  int64_t trips_;
  ValueMap<Expr> invariant_;     // outer values that equal the body's on every iteration
  ValueMap<Expr> stacked_;       // outer values that hold the body's for every iteration
  ValueMap<bool> after_matmul_;  // stacked values that follow a MatMul: only those are worth moving out
};

}  // namespace

Graph shape_loops(const Graph& graph, const Target& target) {
  if (!contains<Loop>(graph)) return graph;
  return rewrite(graph, [&](Rewriter& g, const Op& op, const Values& inputs) -> Values {
    if (op.as<Loop>() == nullptr) return {};
    Loop loop = *op.as<Loop>();
    const std::vector<Operand> operands = g.operands(inputs);
    const std::optional<int64_t> trips = loop.known_iterations(operands);
    if (trips == 0) return loop.decompose(g, inputs).value_or(Values());
    // A node of the body may fail, so it can be hoisted only if the body is sure to run.
    if (!(loop.max_iterations(operands) > 0)) return {};
    loop.body = std::make_shared<const Graph>(shape_loops(fold_dequantize(*loop.body, target), target));
    return Hoister(g, loop, inputs, trips.value_or(0)).run();
  });
}

}  // namespace sluice::passes
