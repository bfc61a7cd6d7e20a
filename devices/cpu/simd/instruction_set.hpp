#pragma once

#include <cstdint>
#include <string>

namespace sluice::cpu::simd {

/// All that the choice of kernels and the packing of weights know of a processor.
struct InstructionSet {
  std::string name;
  int64_t lanes = 1;
  int registers = 16;
  bool has_bytes = false;      ///< it is worth keeping a quantised file in bytes
  bool has_vnni = false;       ///< one instruction sums four products of bytes: AVX-512 VNNI or AVX-VNNI
  bool has_bf16 = false;       ///< AVX-512 BF16
  bool has_fast_bf16 = false;  ///< and it multiplies faster than f32, as on AMD's processors
  bool has_amx = false;        ///< for int8 and bf16
  bool has_dotprod = false;    ///< Arm's `sdot`
  bool has_i8mm = false;       ///< Arm's `usmmla`
  bool has_f16 = false;        ///< Arm's arithmetic on half floats

  /// Such as "avx512+vnni+bf16".
  [[nodiscard]] std::string full_name() const;
};

/// The one on which the functions of simd/ run, less what $SLUICE_CPU_ISA forbids. Kernels are given theirs,
/// which may be another machine's.
InstructionSet native_instruction_set();

}  // namespace sluice::cpu::simd
