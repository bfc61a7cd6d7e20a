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

std::optional<GemmKernel> find_gemm(const InstructionSet& isa, Element data, Element weights) {
  const simd::Tile tile = simd::gemm_tile(isa.lanes, isa.registers);
  // clang-format off
  return find<GemmKernel>(data, weights, {
      {true,          f32,  f32,  tile, pack_f32,  0, simd::f32_gemm},
      {isa.has_bf16,  bf16, bf16, tile, pack_bf16, 0, simd::bf16_gemm},
      {isa.has_vnni,  u8,   i8,   tile, pack_i8,   1, simd::u8_i8_gemm_vnni},
      {isa.has_bytes, u8,   i8,   tile, pack_i8,   1, simd::u8_i8_gemm_widened},
  });
  // clang-format on
}

std::optional<DepthwiseKernel> find_depthwise(const InstructionSet& isa, Element data, Element weights) {
  const simd::Tile tile{isa.lanes, 1, 1};
  // clang-format off
  return find<DepthwiseKernel>(data, weights, {
      {true,          f32, f32, tile, pack_f32,        0, simd::f32_depthwise},
      {isa.has_bytes, u8,  f32, tile, pack_scaled_f32, 0, simd::u8_f32_depthwise},
  });
  // clang-format on
}

}  // namespace sluice::cpu
