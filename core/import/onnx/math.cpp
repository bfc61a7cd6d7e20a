#include <cmath>

#include "core/graph/ops/quantize.hpp"
#include "core/import/onnx/layers.hpp"

// Elementwise ops, reductions and matrix products.

namespace sluice::onnx {
namespace {

using B = BinaryKind;
using U = UnaryKind;

/// Also for the ops that take any number of inputs.
Expr fold(B kind, const Call& call) {
  Expr result = call[0];
  for (size_t i = 1; i < call.inputs().size(); ++i) result = binary(kind, result, call[i]);
  return result;
}

template <B kKind>
Results folded(const Call& call) {
  return fold(kKind, call);
}

Results power(const Call& call) {
  const Expr base = call[0];
  const Expr exponent = call[1];
  if (is_float(base.element()) || !is_float(exponent.element())) {
    return binary(B::pow, base, cast(exponent, base.element()));
  }
  return cast(binary(B::pow, cast(base, Element::f64), cast(exponent, Element::f64)), base.element());
}

Results clip(const Call& call) {
  if (call.opset() >= 11) return clamp(call[0], call.optional(1), call.optional(2));
  return unary(U::clip, call[0], call.real("min", -INFINITY), call.real("max", INFINITY));
}

Results gelu(const Call& call) {
  const bool exact = parse_enum("approximation", call.text("approximate", "none"), {"none", "tanh"}) == 0;
  return exact ? unary(U::gelu, call[0]) : gelu_by_tanh(call[0]);
}

Results celu(const Call& call) {
  const float alpha = call.real("alpha", 1);
  return unary(U::elu, call[0] / alpha, 1, alpha);
}

Results selu(const Call& call) {
  return unary(U::elu, call[0], call.real("alpha", 1.6732632F), call.real("gamma", 1.050701F));
}

Results shrink(const Call& call) {
  const Expr x = call[0];
  const float bias = call.real("bias", 0);
  const float limit = call.real("lambd", 0.5F);
  const Expr real = is_float(x.element()) ? x : cast(x, Element::f64);
  const Expr above = select(less(real.scalar(limit), real), real - bias, real.scalar(0));
  return cast(select(less(real, real.scalar(-limit)), real + bias, above), x.element());
}

Results thresholded_relu(const Call& call) {
  const Expr x = call[0];
  const Expr passes = less(x.scalar(call.real("alpha", 1)), x);
  return select(passes, x, x.scalar(0));
}

Results shift(const Call& call) {
  const bool left = parse_enum("direction", call.text("direction", ""), {"LEFT", "RIGHT"}) == 0;
  return binary(left ? B::shift_left : B::shift_right, call[0], call[1]);
}

Ints reduced_axes(const Call& call) {
  const Ints axes = call.list("axes", 1).value_or(Ints());
  return axes.empty() && !call.flag("noop_with_empty_axes") ? counting(0, call[0].rank()) : axes;
}

Expr reduction(const Call& call, ReduceKind kind, Expr x) {
  const Ints axes = reduced_axes(call);
  const Expr result = reduce(kind, x, axes);
  return call.flag("keepdims", true) ? result : squeeze(result, axes);
}

template <ReduceKind kKind>
Results reduced(const Call& call) {
  return reduction(call, kKind, call[0]);
}

Expr summed(const Call& call, Expr x) { return reduction(call, ReduceKind::sum, x); }

/// For the functions that ONNX also defines on integers.
Expr real_function(U kind, Expr x) {
  return is_float(x.element()) ? unary(kind, x) : cast(unary(kind, cast(x, Element::f64)), x.element());
}

Results log_sum_exp(const Call& call) {
  const Expr x = is_float(call[0].element()) ? call[0] : cast(call[0], Element::f64);
  const Ints axes = reduced_axes(call);
  const Expr peak = reduce(ReduceKind::max, x, axes);
  const Expr shift = select(less(unary(U::abs, peak), x.scalar(INFINITY)), peak, x.scalar(0));
  const Expr result = unary(U::log, reduce(ReduceKind::sum, unary(U::exp, x - shift), axes)) + shift;
  return cast(call.flag("keepdims", true) ? result : squeeze(result, axes), call[0].element());
}

Results gemm(const Call& call) {
  require(call[0].rank() == 2 && call[1].rank() == 2, "both operands must be matrices");
  const Expr product = gemm_product(call, call[0], call[1]);
  const float beta = call.real("beta", 1);
  return call.optional(2) && beta != 0 ? product + call[2] * beta : product;
}

Results fused_matmul(const Call& call) {
  require(!call.flag("transBatchA") && !call.flag("transBatchB"), "transposed batch axes are not supported");
  return gemm_product(call, call[0], call[1]);
}

/// Quantised weights are transposed as integers, so that their Dequantize still feeds the product.
Expr transposed(Expr matrix) {
  const auto* node = matrix.graph().producer(matrix.id());
  const auto* op = node != nullptr && matrix.rank() == 2 ? node->op.as<Dequantize>() : nullptr;
  if (op == nullptr) return matrix.rank() == 1 ? matrix : swap_axes(matrix, -1, -2);
  const int64_t axis = op->axis == 0 ? 1 : 0;
  const Exprs parts = exprs(matrix.graph(), node->inputs);
  return dequantize(swap_axes(parts[0], 0, 1), parts[1], parts[2], axis);
}

template <bool kLogarithm>
Results softmax_node(const Call& call) {
  return softmax(call[0], call.integer("axis", call.opset() < 13 ? 1 : -1), call.opset(), kLogarithm);
}

}  // namespace

Expr gemm_product(const Call& call, Expr a, Expr b) {
  if (call.flag("transA")) a = transposed(a);
  return matmul(a, call.flag("transB") ? transposed(b) : b) * call.real("alpha", 1);
}

Expr softmax(Expr x, int64_t axis, int64_t opset, bool logarithm) {
  axis = x.axis(axis);
  if (opset >= 13 || axis == x.rank() - 1) return emit(Softmax{axis, logarithm}, {x});
  const Expr flat = reshape(x, joined(axes_between(known_shape(x), 0, axis), {-1}));
  return reshape(emit(Softmax{axis, logarithm}, {flat}), x.shape());
}

Converters math_converters() {
  using C = const Call&;
  using R = Results;
  return {
      {"Add", folded<B::add>, 7},
      {"And", folded<B::bit_and>, 7},
      {"BitShift", shift},
      {"BitwiseAnd", folded<B::bit_and>},
      {"BitwiseOr", folded<B::bit_or>},
      {"BitwiseXor", folded<B::bit_xor>},
      {"Cast", [](C c) -> R { return cast(c[0], element_of(c.integer("to"))); }, 6},
      {"CastLike", [](C c) -> R { return cast(c[0], c[1].element()); }},
      {"Ceil", unary_op<U::ceil>},
      {"Celu", celu},
      {"Clip", clip},
      {"Div", folded<B::div>, 7},
      {"Elu", [](C c) -> R { return unary(U::elu, c[0], c.real("alpha", 1), 1); }},
      {"Equal", folded<B::equal>, 7},
      {"Erf", [](C c) -> R { return real_function(U::erf, c[0]); }},
      {"Floor", unary_op<U::floor>},
      {"Gelu", gelu},
      {"Gemm", gemm},
      {"Greater", [](C c) -> R { return less(c[1], c[0]); }, 7},
      {"GreaterOrEqual", [](C c) -> R { return less_equal(c[1], c[0]); }},
      {"HardSigmoid",
       [](C c) -> R { return unary(U::hard_sigmoid, c[0], c.real("alpha", 0.2F), c.real("beta", 0.5F)); }},
      {"HardSwish", [](C c) -> R { return unary(U::hard_swish, c[0], 1.0F / 6, 0.5F); }},
      {"IsInf",
       [](C c) -> R {
         return is_infinite(c[0], c.flag("detect_positive", true), c.flag("detect_negative", true));
       }},
      {"LeakyRelu", [](C c) -> R { return unary(U::leaky_relu, c[0], c.real("alpha", 0.01F)); }},
      {"Less", folded<B::less>, 7},
      {"LessOrEqual", folded<B::less_equal>},
      {"LogSoftmax", softmax_node<true>},
      {"MatMul", [](C c) -> R { return matmul(c[0], c[1]); }},
      {"Max", folded<B::max>},
      {"Mean", [](C c) -> R { return fold(B::add, c) / static_cast<double>(c.inputs().size()); }},
      {"Min", folded<B::min>},
      {"Mod", [](C c) -> R { return binary(c.flag("fmod") ? B::fmod : B::mod, c[0], c[1]); }},
      {"Mul", folded<B::mul>, 7},
      {"Neg", unary_op<U::neg>},
      {"Not", unary_op<U::invert>},
      {"Or", folded<B::bit_or>, 7},
      {"PRelu", folded<B::prelu>, 7},
      {"Pow", power, 7},
      {"Reciprocal", unary_op<U::reciprocal>},
      {"ReduceL1", [](C c) -> R { return summed(c, unary(U::abs, c[0])); }},
      {"ReduceL2", [](C c) -> R { return real_function(U::sqrt, summed(c, c[0] * c[0])); }},
      {"ReduceLogSum", [](C c) -> R { return real_function(U::log, summed(c, c[0])); }},
      {"ReduceLogSumExp", log_sum_exp},
      {"ReduceMax", reduced<ReduceKind::max>},
      {"ReduceMean", reduced<ReduceKind::mean>},
      {"ReduceMin", reduced<ReduceKind::min>},
      {"ReduceProd", reduced<ReduceKind::product>},
      {"ReduceSum", reduced<ReduceKind::sum>},
      {"ReduceSumSquare", [](C c) -> R { return summed(c, c[0] * c[0]); }},
      {"Relu", [](C c) -> R { return relu(c[0]); }},
      {"Round", unary_op<U::round>},
      {"Selu", selu},
      {"Shrink", shrink},
      {"Softmax", softmax_node<false>},
      {"Softplus", unary_op<U::softplus>},
      {"Softsign", [](C c) -> R { return c[0] / (unary(U::abs, c[0]) + 1); }},
      {"Sub", folded<B::sub>, 7},
      {"Sum", folded<B::add>},
      {"Swish", [](C c) -> R { return c[0] * unary(U::sigmoid, c[0] * c.real("alpha", 1)); }},
      {"ThresholdedRelu", thresholded_relu},
      {"Where", [](C c) -> R { return select(c[0], c[1], c[2]); }},
      {"Xor", folded<B::bit_xor>, 7},
      {"com.microsoft.BiasGelu", [](C c) -> R { return unary(U::gelu, c[0] + c[1]); }},
      {"com.microsoft.FastGelu", [](C c) -> R { return gelu_by_tanh(c.optional(1) ? c[0] + c[1] : c[0]); }},
      {"com.microsoft.FusedMatMul", fused_matmul},
      {"com.microsoft.Gelu", unary_op<U::gelu>},
      {"com.microsoft.QuickGelu",
       [](C c) -> R { return c[0] * unary(U::sigmoid, c[0] * c.real("alpha", 1.702F)); }},
  };
}

}  // namespace sluice::onnx
