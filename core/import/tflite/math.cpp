#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>

#include "core/graph/ops/bit_cast.hpp"
#include "core/graph/ops/ordering.hpp"
#include "core/import/tflite/call.hpp"

// Elementwise ops and reductions.

namespace sluice::tflite {
namespace {

using U = UnaryKind;
using B = BinaryKind;

template <Expr (*kFunction)(Expr)>
Results of_one(const Call& call) {
  return elementwise(kFunction, call[0]);
}

template <Expr (*kFunction)(Expr, Expr)>
Results of_two(const Call& call) {
  return elementwise(kFunction, call[0], call[1]);
}

template <U kKind>
Results unary_of(const Call& call) {
  return elementwise([](Expr x) { return unary(kKind, x); }, call[0]);
}

template <B kKind>
Results binary_of(const Call& call) {
  return elementwise([](Expr a, Expr b) { return binary(kKind, a, b); }, call[0], call[1]);
}

template <B kKind, class Options>
Results arithmetic(const Call& call) {
  const schema::Activation activation = call.options<Options>().activation();
  return elementwise([&](Expr a, Expr b) { return activate(binary(kKind, a, b), activation); }, call[0],
                     call[1]);
}

template <int kLow, int kHigh>
Expr clipped(Expr x) {
  return clamp_between(x, kLow, kHigh);
}

Expr elu(Expr x) { return unary(U::elu, x, 1, 1); }
Expr hard_swish(Expr x) { return unary(U::hard_swish, x, 1.0F / 6, 0.5F); }
Expr reciprocal_root(Expr x) { return unary(U::reciprocal, unary(U::sqrt, x)); }
Expr square(Expr x) { return x * x; }
Expr squared_difference(Expr a, Expr b) { return square(a - b); }
Expr greater(Expr a, Expr b) { return less(b, a); }
Expr greater_equal(Expr a, Expr b) { return less_equal(b, a); }
Expr not_equal(Expr a, Expr b) { return unary(U::invert, equal(a, b)); }

Expr floor_divide(Expr a, Expr b) {
  return is_float(a.element()) ? unary(U::floor, a / b) : (a - binary(B::mod, a, b)) / b;
}

Expr arctangent(Expr y, Expr x) {
  const Expr zero = x.scalar(0);
  const Expr is_below = less(y, zero);
  const Expr half_turn = x.scalar(std::numbers::pi);
  const Expr angle = unary(U::atan, y / x);
  const Expr turned = angle + select(is_below, unary(U::neg, half_turn), half_turn);
  const Expr upright = unary(U::sign, y) * (std::numbers::pi / 2);
  const Expr slanted = select(less(x, zero), turned, angle);
  return select(equal(x, zero), upright, slanted);
}

Results leaky_relu(const Call& call) {
  const float alpha = call.options<schema::LeakyReluOptions>().alpha();
  return elementwise([&](Expr x) { return unary(U::leaky_relu, x, alpha); }, call[0]);
}

Results gelu(const Call& call) {
  return call.options<schema::GeluOptions>().approximate() ? of_one<gelu_by_tanh>(call)
                                                           : unary_of<U::gelu>(call);
}

Results add_all(const Call& call) {
  Expr sum = call[0];
  for (size_t i = 1; i < call.inputs().size(); ++i) sum = elementwise(std::plus(), sum, call[i]);
  return sum;
}

/// A vector of conditions chooses along the first axis.
Results select_rows(const Call& call) {
  const bool by_row = call[0].rank() == 1 && call[1].rank() > 1;
  return elementwise(ops::select, by_row ? along_axis(call[0], 0, call[1].rank()) : call[0], call[1],
                     call[2]);
}

Element result_element(const Call& call) { return declared_type(call.output_tensor(0)).element; }

Results cast_stored(const Call& call) {
  const auto is_complex = [](const schema::Tensor& tensor) {
    return tensor.type() == schema::TensorType::COMPLEX64;
  };
  Expr x = call.stored(0);
  if (is_complex(call.input_tensor(0)) == is_complex(call.output_tensor(0)))
    return elementwise([&](Expr value) { return cast(value, result_element(call)); }, x);
  if (is_complex(call.input_tensor(0))) return cast(squeeze(slice(x, -1, 0, 1), {-1}), result_element(call));
  x = unsqueeze(cast(x, Element::f32), {-1});
  return pad(x, Ints(x.rank(), 0), joined(Ints(x.rank() - 1, 0), {1}));
}

/// What is left of QUANTIZE, DEQUANTIZE and DENSIFY, since every value is dense and real already.
Results same_numbers(const Call& call) { return call[0]; }

/// The range is first moved so that 0 is one of its levels.
Results fake_quantize(const Call& call) {
  const auto& options = call.options<schema::FakeQuantOptions>();
  require(options.bits() >= 2 && options.bits() <= 16 && options.min() < options.max(),
          "the range or the number of bits makes no sense");
  const float steps = std::ldexp(1.0F, options.bits()) - (options.narrow_range() ? 2.0F : 1.0F);
  const float scale = (options.max() - options.min()) / steps;
  const float low = -std::clamp(std::round(-options.min() / scale), 0.0F, steps) * scale;
  return elementwise(
      [&](Expr x) {
        return unary(U::floor, (clamp_between(x, low, low + steps * scale) - low) / scale + 0.5) * scale +
               low;
      },
      call[0]);
}

/// How many boundaries each value has reached.
Results bucketize(const Call& call) {
  const auto* given = call.options<schema::BucketizeOptions>().boundaries();
  require(count_of(given) > 0, "there are no boundaries");
  const std::vector<float> boundaries(given->begin(), given->end());
  const Expr limits = call.constant(Tensor::floats({std::ssize(boundaries)}, boundaries).cast(Element::f64));
  const Expr reached = less_equal(limits, unsqueeze(cast(call[0], Element::f64), {-1}));
  return squeeze(reduce(ReduceKind::sum, cast(reached, Element::i32), {-1}), {-1});
}

/// An axis may be named twice.
template <ReduceKind kKind>
Results reduction(const Call& call) {
  Ints axes = call.const_ints(1);
  for (int64_t& axis : axes) axis = call[0].axis(axis);
  std::ranges::sort(axes);
  axes.erase(std::ranges::unique(axes).begin(), axes.end());
  const WorkingOrder order({call[0]});
  const Expr x = order.enter(call[0]);
  const Expr numbers = x.element() == Element::boolean ? cast(x, Element::u8) : x;
  const Expr y = order.leave(reduce(kKind, numbers, order.axes(axes)));
  return call.options<schema::ReducerOptions>().keep_dims() ? y : squeeze(y, axes);
}

template <bool kLargest>
Results arg_reduction(const Call& call) {
  const int64_t axis = call.const_integer(1);
  const WorkingOrder order({call[0]});
  return squeeze(order.leave(arg_reduce(order.enter(call[0]), order.axis(axis), kLargest)), {axis});
}

Results cumsum(const Call& call) {
  const auto& options = call.options<schema::CumsumOptions>();
  return cumulative_sum(call[0], call.const_integer(1), options.exclusive(), options.reverse());
}

}  // namespace

Converters math_converters() {
  return {
      {"ABS", unary_of<U::abs>},
      {"ADD", arithmetic<B::add, schema::AddOptions>},
      {"ADD_N", add_all},
      {"ARG_MAX", arg_reduction<true>},
      {"ARG_MIN", arg_reduction<false>},
      {"ATAN2", of_two<arctangent>},
      {"BITCAST", [](const Call& c) -> Results { return emit(BitCast{result_element(c)}, {c.stored(0)}); }},
      {"BITWISE_XOR", binary_of<B::bit_xor>},
      {"BUCKETIZE", bucketize},
      {"CAST", cast_stored},
      {"CEIL", unary_of<U::ceil>},
      {"COS", unary_of<U::cos>},
      {"CUMSUM", cumsum},
      {"DENSIFY", same_numbers},
      {"DEQUANTIZE", same_numbers},
      {"DIV", arithmetic<B::div, schema::DivOptions>},
      {"ELU", of_one<elu>},
      {"EQUAL", binary_of<B::equal>},
      {"EXP", unary_of<U::exp>},
      {"FAKE_QUANT", fake_quantize},
      {"FLOOR", unary_of<U::floor>},
      {"FLOOR_DIV", of_two<floor_divide>},
      {"FLOOR_MOD", binary_of<B::mod>},
      {"GELU", gelu},
      {"GREATER", of_two<greater>},
      {"GREATER_EQUAL", of_two<greater_equal>},
      {"HARD_SWISH", of_one<hard_swish>},
      {"LEAKY_RELU", leaky_relu},
      {"LESS", binary_of<B::less>},
      {"LESS_EQUAL", binary_of<B::less_equal>},
      {"LOG", unary_of<U::log>},
      {"LOGICAL_AND", binary_of<B::bit_and>},
      {"LOGICAL_NOT", unary_of<U::invert>},
      {"LOGICAL_OR", binary_of<B::bit_or>},
      {"LOGISTIC", unary_of<U::sigmoid>},
      {"MAXIMUM", binary_of<B::max>},
      {"MEAN", reduction<ReduceKind::mean>},
      {"MINIMUM", binary_of<B::min>},
      {"MUL", arithmetic<B::mul, schema::MulOptions>},
      {"NEG", unary_of<U::neg>},
      {"NOT_EQUAL", of_two<not_equal>},
      {"POW", binary_of<B::pow>},
      {"PRELU", binary_of<B::prelu>},
      {"QUANTIZE", same_numbers},
      {"REDUCE_ALL", reduction<ReduceKind::min>},
      {"REDUCE_ANY", reduction<ReduceKind::max>},
      {"REDUCE_MAX", reduction<ReduceKind::max>},
      {"REDUCE_MIN", reduction<ReduceKind::min>},
      {"REDUCE_PROD", reduction<ReduceKind::product>},
      {"RELU", of_one<relu>},
      {"RELU6", of_one<clipped<0, 6>>},
      {"RELU_0_TO_1", of_one<clipped<0, 1>>},
      {"RELU_N1_TO_1", of_one<clipped<-1, 1>>},
      {"RIGHT_SHIFT", binary_of<B::shift_right>},
      {"ROUND", unary_of<U::round>},
      {"RSQRT", of_one<reciprocal_root>},
      {"SELECT", select_rows},
      {"SELECT_V2", [](const Call& c) -> Results { return elementwise(ops::select, c[0], c[1], c[2]); }},
      {"SIGN", unary_of<U::sign>},
      {"SIN", unary_of<U::sin>},
      {"SQRT", unary_of<U::sqrt>},
      {"SQUARE", of_one<square>},
      {"SQUARED_DIFFERENCE", of_two<squared_difference>},
      {"SUB", arithmetic<B::sub, schema::SubOptions>},
      {"SUM", reduction<ReduceKind::sum>},
      {"TANH", unary_of<U::tanh>},
  };
}

}  // namespace sluice::tflite
