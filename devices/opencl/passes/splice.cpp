#include <algorithm>

#include "core/compiler/choice.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/composite.hpp"
#include "core/graph/ops/expr.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/quantize.hpp"
#include "core/graph/ops/support.hpp"
#include "devices/opencl/passes/passes.hpp"

// Takes each elementwise op that fuse_epilogues left back to the kernel that makes its operand, whatever that
// kernel is, through the reshapes, permutes and concats between them.

namespace sluice::opencl {
namespace {

using ops::BinaryKind;
using ops::Expr;
using ops::Exprs;
using ops::UnaryKind;

constexpr size_t kMaxSteps = 16;
constexpr int kMaxDepth = 8;
constexpr int64_t kMaxSpreadConstant = 1 << 16;  // elements

/// Elementwise steps that keep their value's type, with their other operands.
struct Chain {
  ops::Epilogue steps;
  Exprs extras;

  Chain& then(const ops::Unary& unary) {
    steps.push_back({false, unary});
    return *this;
  }
  Chain& then(BinaryKind kind, Expr operand) {
    steps.push_back({true, {}, {kind}});
    extras.push_back(operand);
    return *this;
  }
};

template <class T>
std::optional<Op> lengthened(const Op& op, const ops::Epilogue& steps) {
  if (op.as<T>() == nullptr) return std::nullopt;
  T longer = *op.as<T>();
  longer.epilogue.insert(longer.epilogue.end(), steps.begin(), steps.end());
  return longer.epilogue.size() <= kMaxSteps ? std::optional<Op>(longer) : std::nullopt;
}

/// `Ts` are the ops that have an epilogue already. Nothing if it would grow too long.
template <class... Ts>
std::optional<Op> followed_by(const Op& op, const ops::Epilogue& steps) {
  if (!is_one_of<Ts...>(op)) return ops::Spliced{{op}, steps};
  std::optional<Op> longer;
  static_cast<void>(((longer = lengthened<Ts>(op, steps)) || ...));
  return longer;
}

Expr with_rank(Expr x, int64_t rank) {
  return ops::reshape(x, ops::joined(Shape(rank - x.rank(), 1), x.shape()));
}

class Splicer {
 public:
  Splicer(Rewriter& g, const Target& target) : g_(g), target_(target) {}

  /// The chain's result, if that takes no kernel of its own. What a failed attempt adds is dead code.
  Expr splice(Expr x, const Chain& chain, int depth = 0) {
    if (!g_.has_single_use(x.id()) || g_.producer(x.id()) == nullptr || depth > kMaxDepth) return {};
    const Node node = *g_.producer(x.id());
    Expr result;
    if (const auto* concat = node.op.as<ops::Concat>()) {
      result = into_parts(concat->axis, ops::exprs(g_, node.inputs), chain, depth);
    } else if (is_view_op(node.op)) {
      result = through_view(node, chain, depth);
    } else if (node.outputs.size() == 1 && !node.inputs.empty()) {  // else it could be taken for a constant
      result = into_kernel(node, chain);
    }
    if (result && depth > 0) g_.count_uses(result.id(), 1);
    return result;
  }

  /// The same, or else one kernel for the whole chain.
  Expr splice_or_start(Expr x, const Chain& chain) {
    if (const Expr spliced = splice(x, chain)) return spliced;
    const ops::EpilogueStep& first = chain.steps.front();
    Exprs operands{x};
    operands.insert(operands.end(), chain.extras.begin(), chain.extras.end());
    const Op op = first.combines ? Op(first.combine) : Op(first.unary);
    if (chain.steps.size() == 1) return ops::emit(op, operands);
    return ops::emit(ops::Spliced{{op}, {chain.steps.begin() + 1, chain.steps.end()}}, operands);
  }

 private:
  Expr into_kernel(const Node& node, const Chain& chain) {
    const std::optional<Op> op =
        followed_by<ops::Conv, ops::MatMul, ops::Normalize, ops::Spliced>(node.op, chain.steps);
    Values inputs = node.inputs;
    for (const Expr extra : chain.extras) inputs.push_back(extra.id());
    if (!op || !passes::runs_well(g_, *op, inputs, target_)) return {};
    g_.set_label(node.label);
    return {g_, g_.add(*op, inputs)};
  }

  Expr through_view(const Node& node, Chain chain, int depth) {
    const Expr source(g_, node.inputs[0]);
    const Shape shape = g_.shape(node.outputs[0]);
    const auto* transpose = node.op.as<ops::Transpose>();
    if (!source.is_static() || (transpose == nullptr && node.op.as<ops::Reshape>() == nullptr)) return {};
    for (Expr& extra : chain.extras) {
      const int64_t count = extra.type().count();
      if (count == 1) {
        extra = ops::reshape(extra, {});
      } else if (transpose != nullptr) {
        Ints back(shape.size());
        for (size_t axis = 0; axis < shape.size(); ++axis)
          back[transpose->order[axis]] = static_cast<int64_t>(axis);
        extra = ops::transpose(with_rank(extra, source.rank()), back);
      } else if (count == element_count(shape) ||
                 (extra.constant() && element_count(shape) <= kMaxSpreadConstant)) {
        extra = ops::reshape(ops::broadcast(extra, shape), source.shape());
      } else {
        return {};
      }
    }
    const Expr spliced = splice(source, chain, depth + 1);
    return spliced ? ops::emit(node.op, {spliced}) : Expr();
  }

  Expr into_parts(int64_t axis, Exprs parts, const Chain& chain, int depth) {
    int64_t start = 0;
    for (Expr& part : parts) {
      Chain own = chain;
      for (Expr& extra : own.extras) {
        extra = with_rank(extra, part.rank());
        if (extra.size(axis) != 1) extra = ops::slice(extra, axis, start, part.size(axis));
      }
      start += part.size(axis);
      const Node* producer = g_.producer(part.id());
      if (producer == nullptr || producer->op.as<ops::Slice>() != nullptr) {
        // It would be copied into the concat, and the chain takes the place of that copy.
        part = splice_or_start(part, own);
        g_.count_uses(part.id(), 1);
      } else if (part = splice(part, own, depth + 1); !part) {
        return {};
      }
    }
    return ops::concat(parts, axis);
  }

  Rewriter& g_;
  const Target& target_;
};

/// The binary op as steps on one of its operands; none if it has no such form.
Chain steps_on(const Rewriter& g, size_t side, BinaryKind kind, Expr other) {
  using enum BinaryKind;
  if (side == 0 || kind == add || kind == mul || kind == min || kind == max) return Chain().then(kind, other);
  if (kind == sub) return Chain().then({UnaryKind::neg}).then(add, other);
  if (kind == div && g.scalar(other.id()) == 1.0F) return Chain().then({UnaryKind::reciprocal});
  return {};
}

Expr splice_binary(Rewriter& g, Splicer& splicer, BinaryKind kind, const Exprs& inputs, const Type& result) {
  // The later producer first: the earlier one's result is then already there, and lives no longer.
  const size_t first = inputs[1].id() > inputs[0].id() ? 1 : 0;
  for (const size_t side : {first, 1 - first}) {
    const Chain chain = steps_on(g, side, kind, inputs[1 - side]);
    if (chain.steps.empty() || inputs[side].type() != result) continue;
    if (const Expr spliced = splicer.splice(inputs[side], chain)) return spliced;
  }
  return {};
}

/// Quantising to bytes and back is arithmetic on floats, with the same result.
Expr splice_round_trip(Rewriter& g, Splicer& splicer, const Exprs& dequantize) {
  const auto quantize = g.match_single_use<ops::Quantize>(dequantize[0].id());
  if (!quantize) return {};
  const Exprs before = ops::exprs(g, quantize.inputs);
  const Tensor zero = before[2].constant();
  const Tensor other_zero = dequantize[2].constant();
  if (!zero || !other_zero || zero.type().rank() != 0 || zero.type() != other_zero.type() ||
      zero.bytes() != other_zero.bytes() || size_of(zero.element()) != 1 ||
      before[0].element() != Element::f32 || before[1].element() != Element::f32) {
    return {};
  }
  const float lowest = (zero.element() == Element::i8 ? INT8_MIN : 0) - zero.to_floats()[0];
  return splicer.splice_or_start(before[0], Chain()
                                                .then(BinaryKind::div, before[1])
                                                .then({UnaryKind::round})
                                                .then({UnaryKind::clip, lowest, lowest + UINT8_MAX})
                                                .then(BinaryKind::mul, dequantize[1]));
}

}  // namespace

Graph splice(const Graph& graph, const Target& target) {
  return rewrite(graph, [&](Rewriter& g, const Op& op, const Values& values) -> Values {
    const auto* unary = op.as<ops::Unary>();
    const auto* binary = op.as<ops::Binary>();
    if (!is_one_of<ops::Unary, ops::Binary, ops::Dequantize>(op)) return {};
    const Type result = op.infer(g.operands(values)).front();
    const Exprs inputs = ops::exprs(g, values);
    if (result.element != Element::f32 || !std::ranges::all_of(inputs, &Expr::is_static) ||
        result.count() == 0)
      return {};

    const std::string label = g.label();
    Splicer splicer(g, target);
    const Expr spliced = unary != nullptr    ? splicer.splice(inputs[0], Chain().then(*unary))
                         : binary != nullptr ? splice_binary(g, splicer, binary->kind, inputs, result)
                                             : splice_round_trip(g, splicer, inputs);
    g.set_label(label);
    return spliced ? Values{spliced.id()} : Values{};
  });
}

}  // namespace sluice::opencl
