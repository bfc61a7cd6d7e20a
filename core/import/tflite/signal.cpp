#include <set>

#include "core/import/fourier.hpp"
#include "core/import/tflite/call.hpp"

// Fourier transforms and complex numbers. A complex tensor has a last axis for its real and imaginary parts.

namespace sluice::tflite {
namespace {

/// Over the last two axes. Input 1 has their lengths.
Results rfft_2d(const Call& call) {
  const Ints lengths = call.const_ints(1);
  require(lengths.size() == 2, "it needs 2 lengths, and has {}", lengths.size());
  const Expr rows = fourier_transform(unsqueeze(call[0], {-1}), -2, {.length = lengths[1], .onesided = true});
  return fourier_transform(rows, -3, {.length = lengths[0]});
}

Expr part_of(Expr pairs, int64_t part) {
  require(pairs.size(-1) == 2, "the input is not complex");
  return squeeze(slice(pairs, -1, part, 1), {-1});
}

Results complex_abs(const Call& call) {
  const Expr real = part_of(call[0], 0);
  const Expr imaginary = part_of(call[0], 1);
  const Expr real_square = real * real;
  return unary(UnaryKind::sqrt, real_square + imaginary * imaginary);
}

/// Keeps each part in one piece in memory, since they are mostly read apart.
Expr complex_of(Expr real, Expr imaginary) {
  Ints order = counting(1, real.rank() + 1);
  order.push_back(0);
  return transpose(concat({unsqueeze(real, {0}), unsqueeze(imaginary, {0})}, 0), order);
}

Expr complex_product(Expr a, Expr b) {
  const auto term = [&](int64_t of_a, int64_t of_b) {
    const Expr factor = part_of(a, of_a);
    return factor * part_of(b, of_b);
  };
  const Exprs terms{term(0, 0), term(1, 1), term(0, 1), term(1, 0)};
  const Expr real = terms[0] - terms[1];
  return complex_of(real, terms[2] + terms[3]);
}

bool is_complex(const Call& call, size_t input) {
  if (!call.optional(input)) return false;
  const schema::TensorType type = call.input_tensor(input).type();
  return type == schema::TensorType::COMPLEX64 || type == schema::TensorType::COMPLEX128;
}

}  // namespace

Exprs convert_by_parts(const Converter<Call>& converter, const Call& call) {
  static const std::set<std::string_view> take_pairs{
      "ASSIGN_VARIABLE", "CAST", "COMPLEX_ABS", "IF", "IMAG", "REAL", "STABLEHLO_COMPOSITE", "WHILE"};
  static const std::set<std::string_view> treat_parts_alike{
      "CONCATENATION", "EXPAND_DIMS", "GATHER",  "PACK",          "PAD",  "RESHAPE",   "REVERSE_V2", "SLICE",
      "SPLIT",         "SPLIT_V",     "SQUEEZE", "STRIDED_SLICE", "TILE", "TRANSPOSE", "UNPACK"};
  bool has_complex = false;
  for (size_t i = 0; i < call.inputs().size(); ++i) has_complex |= is_complex(call, i);
  if (!has_complex || take_pairs.contains(converter.type)) return converter.convert(call).values;

  const auto convert_part = [&](int64_t part) {
    Exprs inputs = call.inputs();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (is_complex(call, i)) inputs[i] = part_of(inputs[i], part);
    }
    return converter.convert(call.with_inputs(inputs)).values;
  };
  if (converter.type == "SHAPE") return convert_part(0);
  if (converter.type == "MUL") return {complex_product(call[0], call[1])};
  require(treat_parts_alike.contains(converter.type), "the op is not supported on complex numbers");
  Exprs results = convert_part(0);
  const Exprs imaginary = convert_part(1);
  for (size_t i = 0; i < results.size(); ++i) results[i] = complex_of(results[i], imaginary[i]);
  return results;
}

Converters signal_converters() {
  return {
      {"COMPLEX_ABS", complex_abs},
      {"IMAG", [](const Call& c) -> Results { return part_of(c[0], 1); }},
      {"REAL", [](const Call& c) -> Results { return part_of(c[0], 0); }},
      {"RFFT2D", rfft_2d},
  };
}

}  // namespace sluice::tflite
