#include <utility>

#include "devices/cpu/simd/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/narrow_gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "devices/cpu/simd/dot-inl.hpp"
#include "devices/cpu/simd/gemm-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {
namespace {

template <class T>
struct Words {
  using Data = T;
  using Operand = Vec;
  static constexpr int kOperands = 1;
  static constexpr int kPreamble = 0;
  static HWY_INLINE Vec weights(const float* from) { return load(from); }
  static HWY_INLINE Vec word(const T* from) { return splat_word(from); }
};

/// The tiles store the sums of a few rows in the first-level cache, where the chain takes them.
template <class Arithmetic>
void run_panels(const Gemm& gemm, Interval range, const GemmRows& rows) {
  constexpr int64_t kWidestRows = 24;  // a multiple of every tile's rows
  HWY_ALIGN float sums[kWidestRows * kMostVectors * kLanes];
  void* sum_rows[kWidestRows * kMostVectors];
  const Panels& panels = gemm.panels;
  const int64_t depth = std::ssize(gemm.offsets) + Arithmetic::kPreamble;
  Panel panel;
  panel.offsets = gemm.offsets.data();
  panel.offsets_end = panel.offsets + gemm.offsets.size();
  panel.column = panel.part = 0;
  panel.all_rows = rows.count;
  for (int64_t index = range.begin, first = panels.first_vector(index), pitch = 0; index < range.end;
       ++index) {
    const int64_t vectors = panels.first_vector(index + 1) - first;
    const int64_t together = HWY_MIN(kWidestRows * (kMostVectors / vectors), rows.count);
    if (std::exchange(pitch, vectors * kLanes) != vectors * kLanes) {
      for (int64_t row = 0; row < together; ++row) sum_rows[row] = sums + row * pitch;
    }
    panel.last_column = panels.column(first + vectors - 1) - first * kLanes;
    panel.weights = gemm.weights + first * kLanes * depth;
    panel.ahead = reinterpret_cast<uintptr_t>(panel.weights + depth * pitch);
    for (int64_t top = 0; top < rows.count; top += together) {
      const int64_t count = HWY_MIN(together, rows.count - top);
      run_panel<Arithmetic, kMostVectors>(vectors, panel, {rows.in + top, sum_rows, count});
      run_chain(gemm, {index, index + 1}, {sums, pitch, rows.out, rows.extras, top, count});
    }
    first += vectors;
  }
}

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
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
  static constexpr int kPreamble = 0;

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

#if SLUICE_HAS_DOT
struct Bytes : Words<uint8_t> {
  static constexpr int kPreamble = kDotLowersData ? 1 : 0;
  static HWY_INLINE Vec word(const uint8_t* from) { return dot_operand(splat_word(from)); }
  static HWY_INLINE Vec multiply_add(Vec a, Vec b, Vec sum) { return dot(a, b, sum); }
};

constexpr GemmFunction& u8_i8_gemm_dot = run_panels<Bytes>;
#else
constexpr GemmFunction& u8_i8_gemm_dot = absent;
#endif

#if HWY_TARGET == HWY_AVX3
struct Bf16Pairs : Words<uint16_t> {
  static HWY_INLINE Vec multiply_add(Vec a, Vec b, Vec sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};

constexpr GemmFunction& bf16_gemm = run_panels<Bf16Pairs>;
#else
constexpr GemmFunction& bf16_gemm = absent;
#endif

}  // namespace
}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SLUICE_DISPATCH(bf16_gemm)
SLUICE_DISPATCH(u8_i8_gemm_dot)
SLUICE_DISPATCH(u8_i8_gemm_widened)
#endif
