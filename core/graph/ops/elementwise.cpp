#include "core/graph/ops/elementwise.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#include "core/graph/ops/support.hpp"

namespace sluice::ops {
namespace {

template <class T>
T clip(T x, T low, T high) {
  return std::min(std::max(x, low), high);
}

template <class T>
T apply_to_float(const Unary& op, T x) {
  const T alpha = op.alpha;
  const T beta = op.beta;
  switch (op.kind) {
    case UnaryKind::clip: return clip(x, alpha, beta);
    case UnaryKind::leaky_relu: return x < 0 ? alpha * x : x;
    case UnaryKind::sigmoid: return 1 / (1 + std::exp(-x));
    case UnaryKind::silu: return x / (1 + std::exp(-x));
    case UnaryKind::hard_sigmoid: return clip<T>(alpha * x + beta, 0, 1);
    case UnaryKind::hard_swish: return x * clip<T>(alpha * x + beta, 0, 1);
    case UnaryKind::gelu: return x * std::erfc(-x / std::numbers::sqrt2_v<T>) / 2;
    case UnaryKind::elu: return beta * (x < 0 ? alpha * std::expm1(x) : x);
    case UnaryKind::tanh: return std::tanh(x);
    case UnaryKind::erf: return std::erf(x);
    case UnaryKind::exp: return std::exp(x);
    case UnaryKind::log: return std::log(x);
    case UnaryKind::softplus: return std::max<T>(x, 0) + std::log1p(std::exp(-std::abs(x)));
    case UnaryKind::sqrt: return std::sqrt(x);
    case UnaryKind::reciprocal: return 1 / x;
    case UnaryKind::neg: return -x;
    case UnaryKind::abs: return std::abs(x);
    case UnaryKind::sign: return x > 0 ? 1 : x < 0 ? -1 : x;
    case UnaryKind::floor: return std::floor(x);
    case UnaryKind::ceil: return std::ceil(x);
    case UnaryKind::round: return std::nearbyint(x);
    case UnaryKind::sin: return std::sin(x);
    case UnaryKind::cos: return std::cos(x);
    case UnaryKind::tan: return std::tan(x);
    case UnaryKind::asin: return std::asin(x);
    case UnaryKind::acos: return std::acos(x);
    case UnaryKind::atan: return std::atan(x);
    case UnaryKind::sinh: return std::sinh(x);
    case UnaryKind::cosh: return std::cosh(x);
    case UnaryKind::asinh: return std::asinh(x);
    case UnaryKind::acosh: return std::acosh(x);
    case UnaryKind::atanh: return std::atanh(x);
    case UnaryKind::invert: break;
  }
  return x;
}

bool takes_integers(UnaryKind kind) {
  return kind == UnaryKind::neg || kind == UnaryKind::abs || kind == UnaryKind::sign ||
         kind == UnaryKind::invert;
}

template <class T>
T negated(T x) {
  return static_cast<T>(-static_cast<Wrapping<T>>(x));
}

template <class T>
bool is_negative(T x) {
  return std::less<T>()(x, 0);
}

template <class T>
T apply_to_integer(UnaryKind kind, T x, bool boolean) {
  switch (kind) {
    case UnaryKind::neg: return negated(x);
    case UnaryKind::abs: return is_negative(x) ? negated(x) : x;
    case UnaryKind::sign: return is_negative(x) ? negated<T>(1) : static_cast<T>(x != 0);
    default: return boolean ? static_cast<T>(x == 0) : ~x;
  }
}

template <class T>
T integer_power(T base, T exponent) {
  if (is_negative(exponent) && base != 1 && base != negated<T>(1)) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1U, square *= square) {
    if ((bits & 1U) != 0) result *= square;
  }
  return static_cast<T>(result);
}

/// Integer division by zero gives 0, as in NumPy.
template <class T>
T combine_integers(BinaryKind kind, T a, T b) {
  const bool by_minus_one = is_negative(b) && b == negated<T>(1);  // traps on the lowest value
  const bool shifts_out = static_cast<uint64_t>(b) >= 64;
  switch (kind) {
    case BinaryKind::div: return b == 0 ? 0 : by_minus_one ? negated(a) : a / b;
    case BinaryKind::pow: return integer_power(a, b);
    case BinaryKind::bit_and: return a & b;
    case BinaryKind::bit_or: return a | b;
    case BinaryKind::bit_xor: return a ^ b;
    case BinaryKind::shift_left: return shifts_out ? 0 : a << b;
    case BinaryKind::shift_right: return shifts_out ? negated<T>(is_negative(a)) : a >> b;
    default: return b == 0 || by_minus_one ? 0 : a % b;
  }
}

template <class T>
T combine_by_type(BinaryKind kind, T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return combine_integers(kind, a, b);
  } else {
    return kind == BinaryKind::div ? a / b : kind == BinaryKind::pow ? std::pow(a, b) : std::fmod(a, b);
  }
}

template <class T>
T combine(BinaryKind kind, T a, T b) {
  const auto wrapping = static_cast<Wrapping<T>>(a);
  switch (kind) {
    case BinaryKind::add: return static_cast<T>(wrapping + b);
    case BinaryKind::sub: return static_cast<T>(wrapping - b);
    case BinaryKind::mul: return static_cast<T>(wrapping * b);
    case BinaryKind::min: return std::isnan(b) ? b : std::min(a, b);
    case BinaryKind::max: return std::isnan(b) ? b : std::max(a, b);
    case BinaryKind::prelu: return is_negative(a) ? static_cast<T>(wrapping * b) : a;
    case BinaryKind::equal: return a == b;
    case BinaryKind::less: return a < b;
    case BinaryKind::less_equal: return a <= b;
    case BinaryKind::mod: {
      const T rest = combine_by_type(BinaryKind::fmod, a, b);
      return rest != 0 && is_negative(rest) != is_negative(b) ? rest + b : rest;
    }
    default: return combine_by_type(kind, a, b);
  }
}

template <int64_t kBytes>
void choose(Tensors inputs, const Tensor& output) {
  std::vector<Ints> strides;
  for (const Tensor& input : inputs) strides.push_back(broadcast_strides(input.shape(), output.shape()));
  std::byte* out = output.data();
  for (Rows rows(output.shape(), strides); rows; rows.next()) {
    const std::byte* condition = inputs[0].data() + rows.start[0];
    const std::byte* if_true = inputs[1].data() + rows.start[1] * kBytes;
    const std::byte* if_false = inputs[2].data() + rows.start[2] * kBytes;
    const Rows::PerView step = rows.step;
    for (int64_t i = 0, length = rows.length; i < length; ++i, out += kBytes) {
      const bool holds = condition[i * step[0]] != std::byte{};
      std::memcpy(out, holds ? if_true + i * step[1] * kBytes : if_false + i * step[2] * kBytes, kBytes);
    }
  }
}

}  // namespace

Types Unary::infer(Operands operands) const {
  require_operands(operands, 1);
  if (kind == UnaryKind::invert) require_integer(operands[0].type);
  if (!takes_integers(kind)) require_float(operands[0].type);
  return {operands[0].type};
}

void Unary::evaluate(Tensors inputs, Tensors outputs) const {
  const bool boolean = inputs[0].element() == Element::boolean;
  compute_as(inputs[0].element(), outputs[0], [&]<class T>(T /*tag*/, const Tensor& result) {
    convert(inputs[0], result);
    for (T& x : result.as<T>()) {
      if constexpr (std::is_integral_v<T>) {
        x = apply_to_integer(kind, x, boolean);
      } else {
        x = apply_to_float(*this, x);
      }
    }
  });
}

Types Binary::infer(Operands operands) const {
  require_operands(operands, 2);
  const Type& a = operands[0].type;
  require_same_element(a, operands[1].type);
  if (kind >= BinaryKind::bit_and && kind <= BinaryKind::shift_right) require_integer(a);
  return {{kind >= BinaryKind::equal ? Element::boolean : a.element,
           broadcast_shapes(a.shape, operands[1].type.shape)}};
}

// The output may be the first input itself, which is how an epilogue runs.
void Binary::evaluate(Tensors inputs, Tensors outputs) const {
  compute_as(inputs[0].element(), outputs[0], [&]<class T>(T /*tag*/, const Tensor& result) {
    const Tensor a = inputs[0].cast(result.element());
    const Tensor b = inputs[1].cast(result.element());
    const T* left = a.as<T>().data();
    const T* right = b.as<T>().data();
    T* out = result.as<T>().data();
    each_broadcast(result.shape(), a.shape(), b.shape(),
                   [&](int64_t i, int64_t j) { *out++ = combine(kind, left[i], right[j]); });
  });
}

Types Select::infer(Operands operands) const {
  require_operands(operands, 3);
  require(operands[0].type.element == Element::boolean, "the condition must be boolean");
  require_same_element(operands[1].type, operands[2].type);
  return {{operands[1].type.element,
           broadcast_shapes(operands[0].type.shape,
                            broadcast_shapes(operands[1].type.shape, operands[2].type.shape))}};
}

void Select::evaluate(Tensors inputs, Tensors outputs) const {
  const size_t bytes = size_of(outputs[0].element());
  (bytes == 1 ? choose<1> : bytes == 2 ? choose<2> : bytes == 4 ? choose<4> : choose<8>)(inputs, outputs[0]);
}

Types Cast::infer(Operands operands) const {
  require_operands(operands, 1);
  return {{to, operands[0].type.shape}};
}

void Cast::evaluate(Tensors inputs, Tensors outputs) const { convert(inputs[0], outputs[0]); }

void check_epilogue(const Epilogue& epilogue, Operands extras, const Type& result) {
  size_t used = 0;
  for (const EpilogueStep& step : epilogue) {
    std::vector<Operand> operands{{result, {}}};
    if (step.combines) {
      require(used < extras.size(), "the epilogue lacks an operand");
      operands.push_back(extras[used++]);
    }
    const Types types = step.combines ? step.combine.infer(operands) : step.unary.infer(operands);
    require(types[0] == result, "an epilogue step changes the result's type");
  }
  require(used == extras.size(), "there are {} operands too many", extras.size() - used);
}

void apply_epilogue(const Epilogue& epilogue, Tensors extras, const Tensor& result) {
  size_t used = 0;
  const Tensors in_place(&result, 1);
  for (const EpilogueStep& step : epilogue) {
    if (step.combines) {
      step.combine.evaluate(std::array{result, extras[used++]}, in_place);
    } else {
      step.unary.evaluate(in_place, in_place);
    }
  }
}

}  // namespace sluice::ops
