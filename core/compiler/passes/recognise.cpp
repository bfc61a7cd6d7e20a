#include <cmath>
#include <numbers>

#include "core/compiler/passes/passes.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/linear.hpp"

namespace sluice::passes {
namespace {

using ops::BinaryKind;
using ops::UnaryKind;
using Found = std::optional<ValueId>;

bool near(float value, float wanted) { return std::fabs(value - wanted) <= 1e-6F * std::fabs(wanted); }

/// A value written as `scale * base + shift`.
struct Affine {
  ValueId base{};
  float scale = 1;
  float shift = 0;
};

/// Looks through a few sums, products and quotients with scalars, stopping early at `stop`.
Affine match_affine(const Rewriter& g, ValueId value, Found stop = {}) {
  constexpr int kMaxDepth = 3;
  Affine form{value};
  for (int depth = 0; depth < kMaxDepth && form.base != stop; ++depth) {
    const auto binary = g.match<ops::Binary>(form.base);
    if (!binary) break;
    const BinaryKind kind = binary->kind;
    const size_t side =
        (kind == BinaryKind::add || kind == BinaryKind::mul) && g.scalar(binary.inputs[0]) ? 0 : 1;
    const std::optional<float> constant = g.scalar(binary.inputs[side]);
    const ValueId other = binary.inputs[1 - side];
    if (!constant || g.shape(other) != g.shape(form.base)) break;
    if (kind == BinaryKind::add) {
      form.shift += form.scale * *constant;
    } else if (kind == BinaryKind::mul) {
      form.scale *= *constant;
    } else if (kind == BinaryKind::div) {
      form.scale /= *constant;
    } else {
      break;
    }
    form.base = other;
  }
  return form;
}

/// The activation that `x * gate` is, up to `factor`.
struct Gated {
  ops::Unary activation;
  float factor = 1;
};

std::optional<Gated> as_gate(const Rewriter& g, ValueId x, ValueId gate) {
  const Affine outer = match_affine(g, gate);
  const auto unary = g.match<ops::Unary>(outer.base);
  if (!unary) return std::nullopt;
  const Affine inner = match_affine(g, unary.inputs[0], x);
  if (inner.base != x) return std::nullopt;
  if (unary->kind == UnaryKind::erf && outer.scale == outer.shift && inner.shift == 0 &&
      near(inner.scale, 1 / std::numbers::sqrt2_v<float>)) {
    return Gated{{UnaryKind::gelu}, 2 * outer.scale};
  }
  if (outer.shift != 0) return std::nullopt;
  if (unary->kind == UnaryKind::sigmoid && inner.scale == 1 && inner.shift == 0) {
    return Gated{{UnaryKind::silu}, outer.scale};
  }
  if (unary->kind == UnaryKind::hard_sigmoid) {
    return Gated{
        {UnaryKind::hard_swish, unary->alpha * inner.scale, unary->alpha * inner.shift + unary->beta},
        outer.scale};
  }
  if (unary->kind == UnaryKind::clip && unary->alpha == 0 && unary->beta > 0 && std::isfinite(unary->beta)) {
    return Gated{{UnaryKind::hard_swish, inner.scale / unary->beta, inner.shift / unary->beta},
                 outer.scale * unary->beta};
  }
  return std::nullopt;
}

ValueId scaled(Rewriter& g, ValueId value, float factor) {
  if (near(factor, 1)) return value;
  return g.add(ops::Binary{BinaryKind::mul}, {value, g.add_constant(Tensor::scalar(Element::f32, factor))});
}

Found gated_activation(Rewriter& g, const Values& inputs) {
  for (size_t side = 0; side < 2; ++side) {
    for (const Affine& x : {Affine{inputs[side]}, match_affine(g, inputs[side])}) {
      const std::optional<Gated> gated = x.shift == 0 ? as_gate(g, x.base, inputs[1 - side]) : std::nullopt;
      if (gated) return scaled(g, g.add(gated->activation, {x.base}), gated->factor * x.scale);
    }
  }
  return std::nullopt;
}

/// Cancels the factor that `gated_activation` leaves against one that follows, as in `x * relu6(x + 3) / 6`.
Found cancelled_factor(Rewriter& g, BinaryKind kind, const Values& inputs) {
  const std::optional<float> constant = g.scalar(inputs[1]);
  if (!constant || g.type(inputs[1]).rank() > g.type(inputs[0]).rank()) return std::nullopt;
  const Affine form = match_affine(g, inputs[0]);
  const float factor = kind == BinaryKind::mul ? form.scale * *constant : form.scale / *constant;
  return form.shift == 0 && near(factor, 1) && g.match<ops::Unary>(form.base) ? Found(form.base)
                                                                              : std::nullopt;
}

/// The operand of a mean over the trailing axes, and the first of them.
std::optional<std::pair<ValueId, int64_t>> trailing_mean(const Rewriter& g, ValueId value) {
  const auto mean = g.match<ops::Reduce>(value);
  if (!mean || mean->kind != ops::ReduceKind::mean || mean->axes.empty()) return std::nullopt;
  if (mean->axes.front() + std::ssize(mean->axes) != std::ssize(g.shape(value))) return std::nullopt;
  return std::pair(mean.inputs[0], mean->axes.front());
}

bool is_square(const Rewriter& g, ValueId value, ValueId of) {
  const auto binary = g.match<ops::Binary>(value);
  return binary && binary.inputs[0] == of && g.shape(value) == g.shape(of) &&
         (binary->kind == BinaryKind::mul
              ? binary.inputs[1] == of
              : binary->kind == BinaryKind::pow && g.scalar(binary.inputs[1]) == 2.0F);
}

/// centred / sqrt(mean(centred²) + epsilon), where centred = x - mean(x).
Found layer_norm(Rewriter& g, const Values& inputs) {
  const auto centred = g.match<ops::Binary>(inputs[0]);
  const auto root = g.match<ops::Unary>(inputs[1]);
  if (!centred || centred->kind != BinaryKind::sub || !root || root->kind != UnaryKind::sqrt)
    return std::nullopt;
  const Affine variance = match_affine(g, root.inputs[0]);
  const auto mean = trailing_mean(g, centred.inputs[1]);
  const auto spread = trailing_mean(g, variance.base);
  if (!mean || !spread || variance.scale != 1 || mean->first != centred.inputs[0] ||
      mean->second != spread->second || !is_square(g, spread->first, inputs[0])) {
    return std::nullopt;
  }
  return g.add(ops::Normalize{mean->second, variance.shift}, {mean->first});
}

/// An op with a scalar operand that is really a function of one value.
Found with_scalar(Rewriter& g, BinaryKind kind, const Values& inputs) {
  const std::optional<float> constant = g.scalar(inputs[1]);
  if (!constant || std::isnan(*constant) || g.type(inputs[1]).rank() > g.type(inputs[0]).rank())
    return std::nullopt;
  const ValueId x = inputs[0];
  if (kind == BinaryKind::prelu) return g.add(ops::Unary{UnaryKind::leaky_relu, *constant}, {x});
  if (kind == BinaryKind::max) return g.add(ops::Unary{UnaryKind::clip, *constant, INFINITY}, {x});
  if (kind == BinaryKind::min) return g.add(ops::Unary{UnaryKind::clip, -INFINITY, *constant}, {x});
  if (kind == BinaryKind::pow && *constant == 2) return g.add(ops::Binary{BinaryKind::mul}, {x, x});
  return std::nullopt;
}

Values recognise_node(Rewriter& g, const Op& op, const Values& inputs) {
  const auto* binary = op.as<ops::Binary>();
  if (binary == nullptr || g.type(inputs[0]).element != Element::f32) return {};
  const BinaryKind kind = binary->kind;
  Found found = with_scalar(g, kind, inputs);
  if (!found && kind == BinaryKind::mul) found = gated_activation(g, inputs);
  if (!found && kind == BinaryKind::div) found = layer_norm(g, inputs);
  if (!found && (kind == BinaryKind::mul || kind == BinaryKind::div))
    found = cancelled_factor(g, kind, inputs);
  return found ? Values{*found} : Values{};
}

}  // namespace

Graph recognise(const Graph& graph, const Target& /*target*/) { return rewrite(graph, recognise_node); }

}  // namespace sluice::passes
