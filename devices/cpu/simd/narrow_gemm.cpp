#include "devices/cpu/simd/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/narrow_gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "devices/cpu/simd/gemm-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {
namespace {

/// Highway wants every function for every instruction set, even where the kernel table never offers it.
[[maybe_unused]] void absent(const Gemm& /*gemm*/, Interval /*panels*/, const GemmRows& /*rows*/) {
  HWY_ABORT("this instruction set has no such microkernel");
}

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
template <class T>
struct Words {
  using Data = T;
  using Operand = Vec;
  static constexpr int kOperands = 1;
  static HWY_INLINE Vec weights(const float* from) { return load(from); }
  static HWY_INLINE Vec word(const T* from) {
    float bits = 0;
    std::memcpy(&bits, from, sizeof bits);
    return splat(bits);
  }
};

/// Without VNNI. The instruction that multiplies bytes saturates its sums at 16 bits, so the even and the odd
/// bytes are widened and multiplied apart.
struct WidenedBytes {
  using Data = uint8_t;
  using Halves = hn::Repartition<int16_t, Tag>;
  struct Operand {
    hn::Vec<Halves> even;
    hn::Vec<Halves> odd;
  };
  static constexpr int kOperands = 2;

  static HWY_INLINE Operand weights(const float* from) {
    const auto pairs = hn::BitCast(Halves(), load(from));
    return {hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs)), hn::ShiftRight<8>(pairs)};
  }
  static HWY_INLINE Operand word(const uint8_t* from) {
    const auto pairs = hn::BitCast(hn::RebindToUnsigned<Halves>(), Words<uint8_t>::word(from));
    return {hn::And(hn::BitCast(Halves(), pairs), hn::Set(Halves(), 0xFF)),
            hn::BitCast(Halves(), hn::ShiftRight<8>(pairs))};
  }
  static HWY_INLINE Vec multiply_add(Operand a, Operand b, Vec sum) {
    auto unused = hn::Zero(WordTag());  // x86 leaves all in the first sum
    const auto even =
        hn::ReorderWidenMulAccumulate(WordTag(), a.even, b.even, hn::BitCast(WordTag(), sum), unused);
    return hn::BitCast(Tag(), hn::ReorderWidenMulAccumulate(WordTag(), a.odd, b.odd, even, unused));
  }
};

constexpr GemmFunction& u8_i8_gemm_widened = run_panels<WidenedBytes>;
#else
constexpr GemmFunction& u8_i8_gemm_widened = absent;
#endif

// Highway 1.0 has no target with these two instructions, and the compiler offers their intrinsics only to
// functions built for them.
#if HWY_TARGET == HWY_AVX3
struct Bytes : Words<uint8_t> {
  static HWY_INLINE Vec multiply_add(Vec a, Vec b, Vec sum) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};

struct Halves : Words<uint16_t> {
  static HWY_INLINE Vec multiply_add(Vec a, Vec b, Vec sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};

constexpr GemmFunction& u8_i8_gemm_vnni = run_panels<Bytes>;
constexpr GemmFunction& bf16_gemm = run_panels<Halves>;
#else
constexpr GemmFunction& u8_i8_gemm_vnni = absent;
constexpr GemmFunction& bf16_gemm = absent;
#endif

}  // namespace
}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SLUICE_DISPATCH(bf16_gemm)
SLUICE_DISPATCH(u8_i8_gemm_vnni)
SLUICE_DISPATCH(u8_i8_gemm_widened)
#endif
