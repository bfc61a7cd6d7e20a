#include "devices/cpu/kernels/table.hpp"

namespace sluice::cpu {
namespace {

using enum Element;

/// The first row that fits, so better rows come first.
template <class Row>
std::optional<Row> find(Element data, Element weights, std::initializer_list<Row> rows) {
  for (const Row& row : rows) {
    if (row.available && row.data == data && row.weights == weights) return row;
  }
  return std::nullopt;
}

}  // namespace

std::optional<GemmKernel> find_gemm(const InstructionSet& isa, Element data, Element weights,
                                    int64_t run_bytes) {
  const simd::Tile tile = simd::gemm_tile(isa.lanes, isa.registers);
  // A tile takes as long for one word as for sixteen.
  const bool amx_bytes = isa.has_amx && run_bytes >= (isa.has_vnni ? 16 : 4);
  const bool i8mm = isa.has_i8mm && run_bytes >= 8;
  const bool halves = isa.has_f16 && run_bytes >= 8;
  const double bf16_gain = isa.has_fast_bf16 ? 2 : 0.9;
  // clang-format off
  return find<GemmKernel>(data, weights, {
      {true,            f32,  f32,  tile, pack_f32,        0, simd::f32_gemm},
      {isa.has_amx,     bf16, bf16, tile, pack_halves,     0, simd::bf16_gemm_amx,      8,         {1, 16}, 32},
      {isa.has_bf16,    bf16, bf16, tile, pack_halves,     0, simd::bf16_gemm,          bf16_gain},
      {halves,          f16,  f16,  tile, pack_halves,     0, simd::f16_gemm,           1.6,       {2, 2}},
      {amx_bytes,       u8,   i8,   tile, pack_i8,         0, simd::u8_i8_gemm_amx,     16,        {1, 16}, 32},
      {isa.has_vnni,    u8,   i8,   tile, pack_i8,         0, simd::u8_i8_gemm_dot,     4},
      {i8mm,            u8,   i8,   tile, pack_i8_pairs,   0, simd::u8_i8_gemm_i8mm,    6,         {2, 2}},
      {isa.has_dotprod, u8,   i8,   tile, pack_i8_lowered, 1, simd::u8_i8_gemm_dot,     3},
      {isa.has_bytes,   u8,   i8,   tile, pack_i8,         0, simd::u8_i8_gemm_widened, 1.2},
  });
  // clang-format on
}

std::optional<DepthwiseKernel> find_depthwise(const InstructionSet& isa, Element data, Element weights) {
  const simd::Tile tile{isa.lanes, 1, 1};
  const bool bytes = isa.has_bytes || isa.has_vnni || isa.has_dotprod;
  const bool halves = isa.has_fast_bf16 || isa.has_amx;
  // clang-format off
  return find<DepthwiseKernel>(data, weights, {
      {true,            f32,  f32, tile, pack_f32,        0, simd::f32_depthwise},
      {halves,          bf16, f32, tile, pack_f32,        0, simd::bf16_f32_depthwise},
      {isa.has_f16,     f16,  f32, tile, pack_f32,        0, simd::f16_f32_depthwise},
      {bytes,           u8,   f32, tile, pack_f32,        0, simd::u8_f32_depthwise},
      {isa.has_vnni,    u8,   i8,  tile, pack_i8,         0, simd::u8_i8_depthwise},
      {isa.has_dotprod, u8,   i8,  tile, pack_i8_lowered, 1, simd::u8_i8_depthwise},
  });
  // clang-format on
}

}  // namespace sluice::cpu
