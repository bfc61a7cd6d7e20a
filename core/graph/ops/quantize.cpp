#include "core/graph/ops/quantize.hpp"

#include <algorithm>
#include <limits>

#include "core/graph/ops/support.hpp"

namespace sluice::ops {
namespace {

void check_parameters(Operands operands, int64_t axis, size_t most_bytes) {
  require_operands(operands, 3);
  const Type& data = operands[0].type;
  const Type& scale = operands[1].type;
  const Type& zero = operands[2].type;
  require_float(scale);
  require(!is_float(zero.element) && zero.element != Element::boolean && zero.element != Element::u32 &&
              size_of(zero.element) <= most_bytes,
          "{} is not supported as a quantised type", name_of(zero.element));
  if (zero.shape != scale.shape || scale.rank() > 1 ||
      (scale.rank() == 1 && !may_equal(scale.shape[0], data.shape[require_axis(axis, data)]))) {
    fail("the scale {} and zero point {} do not fit axis {} of {}", to_string(scale), to_string(zero), axis,
         to_string(data));
  }
}

Region region_of(Operands operands, size_t operand, int64_t axis, const Region& output) {
  const Shape& shape = operands[operand].type.shape;
  return broadcast_region(shape, operand == 0 || shape.empty() ? output : Region{output[axis]});
}

/// Applies `convert_one(value, scale, zero point)` to each element.
template <class From, class To, class Convert>
void by_channel(Tensors inputs, int64_t axis, const From* __restrict from, To* __restrict to,
                Convert convert_one) {
  constexpr int64_t kBlock = 16;  // a fixed count lets the compiler use vectors at -O2
  const std::vector<float> scales = inputs[1].to_floats();
  const Ints zeros = inputs[2].to_ints();
  const int64_t count = inputs[0].count();
  const int64_t run = inputs[1].shape().empty() ? count : AroundAxis(inputs[0].shape(), axis).inner;
  for (int64_t i = 0, channel = 0; i < count; channel = channel + 1 < std::ssize(scales) ? channel + 1 : 0) {
    const float scale = scales[channel];
    const auto zero = static_cast<int32_t>(zeros[channel]);
    const int64_t end = i + run;
    for (; i + kBlock <= end; i += kBlock) {
#pragma GCC ivdep
      for (int64_t j = 0; j < kBlock; ++j) to[i + j] = convert_one(from[i + j], scale, zero);
    }
    for (; i < end; ++i) to[i] = convert_one(from[i], scale, zero);
  }
}

template <class Visit>
void with_integers(const Tensor& tensor, Visit visit) {
  switch (tensor.element()) {
    case Element::i8: return visit(tensor.as<int8_t>().data());
    case Element::u8: return visit(tensor.as<uint8_t>().data());
    case Element::i16: return visit(tensor.as<int16_t>().data());
    case Element::u16: return visit(tensor.as<uint16_t>().data());
    default: return visit(tensor.as<int32_t>().data());
  }
}

template <class T>
Expr emit_conversion(Expr x, Expr scale, Expr zero_point, int64_t axis) {
  const int64_t count = scale.type().count();
  const Shape shape = count == 1 ? Shape{} : Shape{count};
  zero_point = broadcast(reshape(zero_point, zero_point.type().count() == 1 ? Shape{} : shape), shape);
  return emit(T{count == 1 ? 0 : x.axis(axis)}, {x, reshape(scale, shape), zero_point});
}

}  // namespace

Types Quantize::infer(Operands operands) const {
  check_parameters(operands, axis, 2);
  require_float(operands[0].type);
  return {{operands[2].type.element, operands[0].type.shape}};
}

void Quantize::evaluate(Tensors inputs, Tensors outputs) const {
  const Tensor data = inputs[0].cast(Element::f32);
  with_integers(outputs[0], [&]<class T>(T* to) {
    if constexpr (sizeof(T) <= 2) {
      by_channel(inputs, axis, data.as<float>().data(), to, [](float x, float scale, int32_t zero) {
        constexpr float kRounder = 12582912;  // 1.5 * 2^23: adding it leaves no bits for a fraction
        const auto low = static_cast<float>(std::numeric_limits<T>::min() - zero);
        const auto high = static_cast<float>(std::numeric_limits<T>::max() - zero);
        const float rounded = x / scale + kRounder - kRounder;
        return static_cast<T>(static_cast<int32_t>(std::min(high, std::max(low, rounded))) + zero);
      });
    }
  });
}

Region Quantize::input_region(Operands operands, size_t operand, const Region& output) const {
  return region_of(operands, operand, axis, output);
}

Types Dequantize::infer(Operands operands) const {
  check_parameters(operands, axis, 4);
  require_same_element(operands[0].type, operands[2].type);
  return {{operands[1].type.element, operands[0].type.shape}};
}

void Dequantize::evaluate(Tensors inputs, Tensors outputs) const {
  const Tensor& output = outputs[0];
  const Tensor result = output.element() == Element::f32 ? output : Tensor({Element::f32, output.shape()});
  with_integers(inputs[0], [&]<class T>(const T* from) {
    using Difference = std::conditional_t<sizeof(T) <= 2, int32_t, int64_t>;
    by_channel(inputs, axis, from, result.as<float>().data(),
               [](Difference x, float scale, int32_t zero) { return static_cast<float>(x - zero) * scale; });
  });
  convert(result, output);
}

Region Dequantize::input_region(Operands operands, size_t operand, const Region& output) const {
  return region_of(operands, operand, axis, output);
}

Expr quantize(Expr x, Expr scale, Expr zero_point, int64_t axis) {
  return emit_conversion<Quantize>(x, scale, zero_point, axis);
}

Expr dequantize(Expr x, Expr scale, Expr zero_point, int64_t axis) {
  return emit_conversion<Dequantize>(x, scale, zero_point ? zero_point : x.scalar(0), axis);
}

}  // namespace sluice::ops
