#include "devices/cpu/simd/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "devices/cpu/simd/gemm-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {
namespace {

struct Floats {
  using Data = float;
  using Operand = Vec;
  static constexpr int kOperands = 1;
  static HWY_INLINE Vec weights(const float* from) { return load(from); }
  static HWY_INLINE Vec word(const float* from) { return splat(*from); }
  static HWY_INLINE Vec multiply_add(Vec a, Vec b, Vec sum) { return hn::MulAdd(a, b, sum); }
};

constexpr GemmFunction& f32_gemm = run_panels<Floats>;

}  // namespace

InstructionSet native_instruction_set() {
  constexpr const char* kName = HWY_TARGET == HWY_AVX3   ? "avx512"
                                : HWY_TARGET == HWY_AVX2 ? "avx2"
                                : HWY_TARGET == HWY_SSE4 ? "sse4"
                                : HWY_TARGET == HWY_NEON ? "neon"
                                                         : "baseline";
  InstructionSet isa{kName, kLanes, kRegisters, HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2};
#if HWY_TARGET == HWY_AVX3
  isa.has_vnni = __builtin_cpu_supports("avx512vnni");
  isa.has_bf16 = __builtin_cpu_supports("avx512bf16");
#endif
  return isa;
}

}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SLUICE_DISPATCH(f32_gemm)
SLUICE_DISPATCH(native_instruction_set)
#endif
