#include "core/graph/ops/indexing.hpp"
#include "core/graph/ops/quantize.hpp"
#include "core/import/onnx/layers.hpp"

// Every quantised form becomes float ops between Dequantize and Quantize.

namespace sluice::onnx {
namespace {

using Conversion = Expr (*)(Expr, Expr, Expr, int64_t);

/// QuantizeLinear and DequantizeLinear, whose scales may also be one to a block along the axis.
Expr convert_linear(const Call& call, Conversion conversion, Expr scale, Expr zero) {
  const Expr x = call[0];
  const int64_t axis = call.integer("axis", 1);
  const int64_t block = call.integer("block_size", 0);
  if (block <= 0) return conversion(x, scale, zero, axis);
  const Shape shape = known_shape(x);
  Ints blocks = counting(0, x.size(axis));
  for (int64_t& index : blocks) index /= block;
  const auto for_each_element = [&](Expr parameter) {
    if (!parameter || parameter.type().count() == 1) return parameter;
    return broadcast(gather(parameter, blocks, axis), shape);
  };
  return reshape(conversion(reshape(x, {-1}), for_each_element(scale), for_each_element(zero), 0), shape);
}

Results quantize_linear(const Call& call) {
  const Expr zero =
      call.optional(2) ? call[2] : call.constant(Tensor({call.element("output_dtype", Element::u8), {}}));
  return convert_linear(call, quantize, call[1], zero);
}

Results dequantize_linear(const Call& call) {
  const Expr y = convert_linear(call, dequantize, call[1], call.optional(2));
  return cast(y, call.element("output_dtype", y.element()));
}

/// The bytes, the scale and the zero point that cover the values and 0.
Exprs quantize_to_range(Expr x) {
  const Ints axes = counting(0, x.rank());
  const Expr low = clamp(reshape(reduce(ReduceKind::min, x, axes), {}), {}, x.scalar(0));
  const Expr high = relu(reshape(reduce(ReduceKind::max, x, axes), {}));
  const Expr scale = select(equal(low, high), x.scalar(1), (high - low) / 255);
  const Expr zero = quantize(unary(UnaryKind::neg, low), scale, x.with(Tensor({Element::u8, {}})));
  return {quantize(x, scale, zero), scale, zero};
}

/// The input at `first`, which its scale and zero point follow.
Expr real_input(const Call& call, size_t first, int64_t axis = 1) {
  return dequantize(call[first], cast(call[first + 1], Element::f32), call.optional(first + 2), axis);
}

/// With the scale at `first` and the zero point after it. Without a zero point, the type is that of `like`.
Expr quantised_result(const Call& call, Expr y, size_t first, Expr like) {
  const Expr zero = call.optional(first + 1) ? call[first + 1] : like.scalar(0);
  return quantize(y, cast(call[first], Element::f32), zero);
}

/// A 32-bit bias, whose scale is the product of those of the data and the weights.
Expr real_bias(const Call& call, size_t index) {
  return call.optional(index) ? cast(call[index], Element::f32) * cast(call[1] * call[4], Element::f32)
                              : Expr();
}

Results linear_conv(const Call& call) {
  require(!call.flag("channels_last"), "channels_last is not supported");
  const Expr x = real_input(call, 0);
  const Expr weights = real_input(call, 3, 0);
  return quantised_result(call, convolution(call, x, weights, real_bias(call, 8)), 6, call[0]);
}

Results linear_matmul(const Call& call) {
  const Expr a = real_input(call, 0, -2);
  return quantised_result(call, matmul(a, real_input(call, 3, -1)), 6, call[0]);
}

Results linear_gemm(const Call& call) {
  const Expr a = real_input(call, 0);
  Expr y = gemm_product(call, a, real_input(call, 3, call.flag("transB") ? 0 : 1));
  if (call.optional(6)) y = y + real_bias(call, 6) * call.real("alpha", 1);
  return call.optional(7) ? quantised_result(call, y, 7, call[0]) : y;
}

/// An input less its zero point. The sums of integer ops are taken in floats, which is exact up to 2^24.
Expr centred(const Call& call, size_t index, int64_t axis) {
  const Expr zero = call.optional(index + 2);
  const Expr one = call.constant(Tensor::scalar(Element::f32, 1));
  if (zero && zero.rank() > 1) return cast(call[index], Element::f32) - cast(zero, Element::f32);
  return dequantize(call[index], zero ? broadcast(one, zero.shape()) : one, zero, axis);
}

Results integer_conv(const Call& call) {
  const Expr x = centred(call, 0, 1);
  return cast(convolution(call, x, centred(call, 1, 0), {}), Element::i32);
}

Results integer_matmul(const Call& call) {
  const Expr a = centred(call, 0, -2);
  return cast(matmul(a, centred(call, 1, -1)), Element::i32);
}

Results integer_matmul_to_float(const Call& call) {
  const Expr a = dequantize(call[0], call[2], call.optional(4), -2);
  const Expr y = matmul(a, dequantize(call[1], call[3], call.optional(5), -1));
  return call.optional(6) ? y + call[6] : y;
}

Results dynamic_matmul(const Call& call) {
  const Exprs bytes = quantize_to_range(call[0]);
  const Expr a = dequantize(bytes[0], bytes[1], bytes[2]);
  const Expr y = matmul(a, real_input(call, 1, -1));
  return call.optional(4) ? y + call[4] : y;
}

template <BinaryKind kKind>
Results linear_binary(const Call& call) {
  const Expr a = real_input(call, 0);
  return quantised_result(call, binary(kKind, a, real_input(call, 3)), 6, call[0]);
}

/// The ops whose inputs are data, its scale and zero point, and those of the result.
template <Expr (*kLayer)(const Call&, Expr)>
Results linear_layer(const Call& call) {
  const Expr x = real_input(call, 0);
  if (!call.flag("channels_last")) return quantised_result(call, kLayer(call, x), 3, call[0]);
  const Expr y = kLayer(call, transpose(x, joined({0, -1}, counting(1, x.rank() - 1))));
  return quantised_result(call, transpose(y, joined(joined({0}, counting(2, x.rank())), {1})), 3, call[0]);
}

Expr global_average(const Call& /*call*/, Expr x) {
  return reduce(ReduceKind::mean, x, counting(2, x.rank()));
}
Expr sigmoid(const Call& /*call*/, Expr x) { return unary(UnaryKind::sigmoid, x); }
Expr leaky_relu(const Call& call, Expr x) {
  return unary(UnaryKind::leaky_relu, x, call.real("alpha", 0.01F));
}
Expr softmax_at_opset(const Call& call, Expr x) {
  return softmax(x, call.integer("axis", -1), call.integer("opset"));
}

Results linear_concat(const Call& call) {
  Exprs parts;
  for (size_t first = 2; first < call.inputs().size(); first += 3) parts.push_back(real_input(call, first));
  return quantised_result(call, concat(parts, call.integer("axis")), 0, call[2]);
}

Results linear_where(const Call& call) {
  const Expr if_true = real_input(call, 1);
  return quantised_result(call, select(call[0], if_true, real_input(call, 4)), 7, call[1]);
}

}  // namespace

Converters quantised_converters() {
  return {
      {"ConvInteger", integer_conv},
      {"DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", [](const Call& call) -> Results { return quantize_to_range(call[0]); }},
      {"MatMulInteger", integer_matmul},
      {"QLinearConv", linear_conv},
      {"QLinearMatMul", linear_matmul},
      {"QuantizeLinear", quantize_linear},
      {"com.microsoft.DequantizeLinear", dequantize_linear},
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_matmul},
      {"com.microsoft.MatMulIntegerToFloat", integer_matmul_to_float},
      {"com.microsoft.QGemm", linear_gemm},
      {"com.microsoft.QLinearAdd", linear_binary<BinaryKind::add>},
      {"com.microsoft.QLinearAveragePool", linear_layer<average_pool>},
      {"com.microsoft.QLinearConcat", linear_concat},
      {"com.microsoft.QLinearGlobalAveragePool", linear_layer<global_average>},
      {"com.microsoft.QLinearLeakyRelu", linear_layer<leaky_relu>},
      {"com.microsoft.QLinearMul", linear_binary<BinaryKind::mul>},
      {"com.microsoft.QLinearSigmoid", linear_layer<sigmoid>},
      {"com.microsoft.QLinearSoftmax", linear_layer<softmax_at_opset>},
      {"com.microsoft.QLinearWhere", linear_where},
      {"com.microsoft.QuantizeLinear", quantize_linear},
  };
}

}  // namespace sluice::onnx
