#include "core/compiler/passes/passes.hpp"
#include "core/compiler/quantise/narrowing.hpp"

// Only the operands of products with constant weights are rounded. Sums, epilogues, depthwise layers and all
// else stay in f32: they gain little from narrow types and would lose most.

namespace sluice::passes {
namespace {

using ops::Expr;
using ops::Exprs;

class Narrower {
 public:
  explicit Narrower(const Target& target) : target_(target) {}

  Values operator()(Rewriter& g, const Op& op, const Values& inputs) {
    const auto* conv = op.as<ops::Conv>();
    const auto* matmul = op.as<ops::MatMul>();
    if ((conv == nullptr && matmul == nullptr) || !g.constant(inputs[1]) ||
        g.type(inputs[1]).element != Element::f32 || !g.type(inputs[0]).is_static() ||
        g.type(inputs[0]).count() == 0 || g.type(inputs[1]).count() == 0) {
      return {};
    }
    Exprs operands = ops::exprs(g, inputs);
    if (conv != nullptr) {
      operands[0] = rounded(g, operands[0]);
      const Expr result = narrow(*conv, operands);
      return result ? Values{result.id()} : Values{};
    }

    const Shape shape = op.infer(g.operands(inputs))[0].shape;
    if (operands[1].rank() != 2) return {};
    for (Expr& extra : std::span(operands).subspan(2)) {
      const bool by_column = extra.rank() > 0 && extra.type().count() == extra.size(-1);
      if (extra.type().count() == 1) {
        extra = ops::reshape(extra, {});
      } else if (by_column || extra.shape() == shape) {
        extra = as_image(extra);
      } else {
        return {};
      }
    }
    operands[0] = as_image(rounded(g, operands[0]));
    operands[1] = as_filters(operands[1]);
    operands.insert(operands.begin() + 2, operands[1].with(Tensor({Element::f32, {shape.back()}})));
    ops::Conv product{pointwise_window(), 1, matmul->epilogue};
    const bool biased = !product.epilogue.empty() && product.epilogue[0].combines &&
                        product.epilogue[0].combine.kind == ops::BinaryKind::add &&
                        operands[3].shape() == Shape{1, shape.back(), 1, 1};
    if (biased) {
      operands[2] = ops::reshape(operands[3], {-1});
      operands.erase(operands.begin() + 3);
      product.epilogue.erase(product.epilogue.begin());
    }
    const Expr result = narrow(product, operands);
    return result ? Values{as_matrix(result, shape).id()} : Values{};
  }

 private:
  /// One Cast serves all the users of a value.
  Expr rounded(Rewriter& g, Expr value) {
    casts_.grow(g);
    if (!casts_[value.id()]) casts_[value.id()] = ops::cast(value, Element::bf16).id();
    return {g, *casts_[value.id()]};
  }

  [[nodiscard]] Expr narrow(const ops::Conv& conv, Exprs operands) const {
    if (conv.groups > 1 && operands[1].size(1) == 1) return {};
    operands[1] = ops::cast(operands[1], Element::bf16);
    operands.insert(operands.begin() + 3, ops::broadcast(operands[2].scalar(1), operands[2].shape()));
    const Op op = ops::NarrowConv{conv};
    return runs_well(operands[0].graph(), op, ops::ids(operands), target_) ? ops::emit(op, operands) : Expr();
  }

  const Target& target_;
  ValueMap<std::optional<ValueId>> casts_;
};

}  // namespace

Graph use_bf16(const Graph& graph, const Target& target) { return rewrite(graph, Narrower(target)); }

}  // namespace sluice::passes
