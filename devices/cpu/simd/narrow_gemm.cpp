#include "devices/cpu/simd/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/narrow_gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "devices/cpu/simd/gemm-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {
namespace {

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
#endif

}  // namespace

/// Devices offer narrow kernels only where `instruction_set` says so.
void narrow_panels([[maybe_unused]] const Gemm& gemm, [[maybe_unused]] Interval panels,
                   [[maybe_unused]] const GemmRows& rows) {
#if HWY_TARGET == HWY_AVX3
  if (gemm.formats.data == Element::bf16) return run_panels<Halves>(gemm, panels, rows);
  if (gemm.formats.vnni) return run_panels<Bytes>(gemm, panels, rows);
#endif
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  run_panels<WidenedBytes>(gemm, panels, rows);
#endif
}

}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::cpu::simd {

HWY_EXPORT(narrow_panels);

void narrow_gemm(const Gemm& gemm, Interval panels, const GemmRows& rows) {
  HWY_DYNAMIC_DISPATCH(narrow_panels)(gemm, panels, rows);
}

}  // namespace sluice::cpu::simd
#endif
