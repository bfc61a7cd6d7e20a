#include "core/base/error.hpp"
#include "devices/opencl/kernels/source.hpp"

// These follow core/graph/ops/elementwise.cpp, down to what becomes of NaN. A comparison of vectors gives a
// mask, and `?:` then picks lane by lane, so one formula serves float and float4.

namespace sluice::opencl {
namespace {

using ops::BinaryKind;
using ops::UnaryKind;

/// In terms of v, alpha, beta, zero and one.
std::string_view unary_value(UnaryKind kind) {
  switch (kind) {
    case UnaryKind::clip: return "v < alpha ? alpha : v; v = beta < v ? beta : v";
    case UnaryKind::leaky_relu: return "v < zero ? alpha * v : v";
    case UnaryKind::sigmoid: return "one / (one + exp(-v))";
    case UnaryKind::silu: return "v / (one + exp(-v))";
    case UnaryKind::hard_sigmoid: return "alpha * v + beta; v = v < zero ? zero : one < v ? one : v";
    case UnaryKind::hard_swish: return "v * clamp(alpha * v + beta, zero, one)";
    case UnaryKind::gelu: return "v * erfc(v * -M_SQRT1_2_F) * 0.5f";
    case UnaryKind::elu: return "beta * (v < zero ? alpha * expm1(v) : v)";
    case UnaryKind::tanh: return "tanh(v)";
    case UnaryKind::erf: return "erf(v)";
    case UnaryKind::exp: return "exp(v)";
    case UnaryKind::log: return "log(v)";
    case UnaryKind::softplus: return "fmax(v, zero) + log1p(exp(-fabs(v)))";
    case UnaryKind::sqrt: return "sqrt(v)";
    case UnaryKind::reciprocal: return "one / v";
    case UnaryKind::neg: return "-v";
    case UnaryKind::abs: return "fabs(v)";
    case UnaryKind::sign: return "v > zero ? one : v < zero ? -one : v";
    case UnaryKind::floor: return "floor(v)";
    case UnaryKind::ceil: return "ceil(v)";
    case UnaryKind::round: return "rint(v)";
    case UnaryKind::sin: return "sin(v)";
    case UnaryKind::cos: return "cos(v)";
    case UnaryKind::tan: return "tan(v)";
    case UnaryKind::asin: return "asin(v)";
    case UnaryKind::acos: return "acos(v)";
    case UnaryKind::atan: return "atan(v)";
    case UnaryKind::sinh: return "sinh(v)";
    case UnaryKind::cosh: return "cosh(v)";
    case UnaryKind::asinh: return "asinh(v)";
    case UnaryKind::acosh: return "acosh(v)";
    case UnaryKind::atanh: return "atanh(v)";
    case UnaryKind::invert: break;
  }
  return "v";
}

/// For a result that is rounded to a half anyway, by the GPU's own approximations; empty for other kinds.
/// They end most layers, where the exact forms cost as much as the product.
std::string_view value_for_halves(UnaryKind kind) {
  switch (kind) {
    case UnaryKind::sigmoid: return "native_recip(one + native_exp(-v))";
    case UnaryKind::silu: return "native_divide(v, one + native_exp(-v))";
    case UnaryKind::gelu: return "GELU_FOR_HALVES(v)";
    default: return "";
  }
}

/// What floats and integers have in common; empty for the rest.
std::string_view comparison(BinaryKind kind) {
  return kind == BinaryKind::equal        ? "v == u"
         : kind == BinaryKind::less       ? "v < u"
         : kind == BinaryKind::less_equal ? "v <= u"
                                          : "";
}

std::string_view binary_value(BinaryKind kind) {
  switch (kind) {
    case BinaryKind::add: return "v + u";
    case BinaryKind::sub: return "v - u";
    case BinaryKind::mul: return "v * u";
    case BinaryKind::div: return "v / u";
    case BinaryKind::min: return "LEAST(v, u)";
    case BinaryKind::max: return "GREATEST(v, u)";
    case BinaryKind::prelu: return "v < zero ? v * u : v";
    case BinaryKind::pow: return "pow(v, u)";
    case BinaryKind::mod: return "fmod(v, u); v = (v != zero) & ((v < zero) != (u < zero)) ? v + u : v";
    case BinaryKind::fmod: return "fmod(v, u)";
    default: return comparison(kind);
  }
}

std::string_view integer_value(BinaryKind kind) {
  switch (kind) {
    case BinaryKind::add: return "(ulong)v + u";
    case BinaryKind::sub: return "(ulong)v - u";
    case BinaryKind::mul: return "(ulong)v * u";
    case BinaryKind::div: return "u == 0 ? 0 : u == -1 ? (long)-(ulong)v : v / u";
    case BinaryKind::min: return "min(v, u)";
    case BinaryKind::max: return "max(v, u)";
    case BinaryKind::prelu: return "v < 0 ? (long)((ulong)v * u) : v";
    case BinaryKind::mod:
      return "u == 0 || u == -1 ? 0 : v % u; v = v != 0 && (v < 0) != (u < 0) ? v + u : v";
    case BinaryKind::fmod: return "u == 0 || u == -1 ? 0 : v % u";
    case BinaryKind::bit_and: return "v & u";
    case BinaryKind::bit_or: return "v | u";
    case BinaryKind::bit_xor: return "v ^ u";
    case BinaryKind::shift_left: return "(ulong)u >= 64 ? 0 : (ulong)v << u";
    case BinaryKind::shift_right: return "v >> ((ulong)u >= 64 ? 63 : u)";
    default: return comparison(kind);
  }
}

}  // namespace

std::string unary_formula(KernelSource& source, const ops::Unary& op, std::string_view real) {
  const bool is_rounded =
      source.hardware.traits.ptx && source.command.outputs[0].type.element == Element::f16;
  const std::string_view value =
      is_rounded && !value_for_halves(op.kind).empty() ? value_for_halves(op.kind) : unary_value(op.kind);
  return fmt::format("{{ const {} alpha = {}, beta = {}, zero = 0.0f, one = 1.0f; v = {}; }}", real,
                     source.real(op.alpha), source.real(op.beta), value);
}

std::string binary_formula(BinaryKind kind, std::string_view real) {
  return fmt::format("{{ const {} zero = 0.0f; v = {}; }}", real, binary_value(kind));
}

std::string integer_formula(UnaryKind kind, bool boolean) {
  switch (kind) {
    case UnaryKind::neg: return "v = -(ulong)v;";
    case UnaryKind::abs: return "v = abs(v);";
    case UnaryKind::sign: return "v = (v > 0) - (v < 0);";
    default: return boolean ? "v = !v;" : "v = ~v;";
  }
}

std::string integer_formula(BinaryKind kind) { return fmt::format("v = {};", integer_value(kind)); }

}  // namespace sluice::opencl
