#pragma once

#include "core/graph/ops/chain.hpp"
#include "devices/cpu/simd/simd.hpp"

// An ops::Chain as a program for vector registers. A few vectors at a time go through all of it, so that the
// values between its steps never reach memory.

namespace sluice::cpu::simd {

/// `x` is the value so far, `a` and `b` are the instruction's numbers, and `e` is its extra operand.
enum class Opcode : uint8_t {
  affine,       ///< x * a + b
  clamp,        ///< to a..b
  round,        ///< the same, and then to the nearest whole number
  truncate,     ///< towards zero
  leaky_relu,   ///< with slope a
  hard_swish,   ///< x * clamp(x * a + b, 0, 1)
  coarse_silu,  ///< to about 1e-4, for a result that has fewer digits than that
  coarse_gelu,
  unary,   ///< any other
  lookup,  ///< table[x rounded + a, saturated] - b
  // The rest take an extra operand.
  add,          ///< x + (e - b) * a
  add_product,  ///< x + (e - b) * a * f, where f is the extra operand after e
  combine,      ///< combine(x, (e - b) * a)
  // Quicker forms of those, for an operand that does not repeat. Of floats, b is 0.
  add_f32,
  add_bf16,
  add_u8,
  add_u8_by_column,  ///< add_product, where f is the same in every row
  multiply_f32,      ///< with an `a` of 1
};

struct Instruction {
  Opcode code{};
  float a = 0;
  float b = 0;
  size_t extra = 0;
  ops::BinaryKind combine{};
  const ops::Unary* unary = nullptr;
  const uint8_t* table = nullptr;
};

struct ChainProgram {
  struct Extra {
    Element element = Element::f32;
    bool repeats = false;      ///< one value serves a whole row
    bool is_same_row = false;  ///< one row serves them all
  };

  // First `(data - data_zero) * scale + shift`,
  Element data = Element::f32;
  float data_zero = 0;
  float scale = 1;
  float shift = -0.0F;  ///< which leaves the sign of a zero alone
  // then these,
  std::vector<Instruction> body;
  std::vector<Extra> extras;
  // then a clamp and the conversion. A u8 result is raised by `result_zero`, and then goes through any table.
  float low = -INFINITY;
  float high = INFINITY;
  Element result = Element::f32;
  float result_zero = 0;
  const uint8_t* table = nullptr;
};

struct ChainRows {
  const void* data = nullptr;  ///< the first row's first column of the first panel to run
  ptrdiff_t stride = 0;
  // These point to column 0, and row r has entry `first + r`.
  void* const* out = nullptr;
  const RowList* extras = nullptr;
  int64_t first = 0;
  int64_t count = 0;
};

/// Runs `gemm.chain` on some panels of columns, which are first scaled and biased if the Gemm has scales. The
/// result must not overlap the operands.
using ChainFunction = void(const Gemm& gemm, Interval panels, const ChainRows& rows);
extern Dispatched<ChainFunction> run_chain;

}  // namespace sluice::cpu::simd
