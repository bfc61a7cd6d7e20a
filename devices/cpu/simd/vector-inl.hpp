// Vector helpers, included once for each instruction set after <hwy/highway.h>.
#if defined(SLUICE_VECTOR_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SLUICE_VECTOR_INL
#undef SLUICE_VECTOR_INL
#else
#define SLUICE_VECTOR_INL
#endif

#include <hwy/highway.h>

#include <cstring>

#include "devices/cpu/simd/chain.hpp"

// Register tiles are arrays, which stay in registers only if every loop over them is unrolled.
#define SLUICE_UNROLL _Pragma("GCC unroll 32")
#define SLUICE_INLINE_LAMBDA __attribute__((always_inline)) HWY_ATTR

// Defines a `Dispatched` function, which calls its namesake for the instruction set chosen at run time.
#define SLUICE_DISPATCH(name)                             \
  namespace sluice::cpu::simd {                           \
  HWY_EXPORT(name);                                       \
  constinit decltype(name) name = [](auto... arguments) { \
    return HWY_DYNAMIC_DISPATCH(name)(arguments...);      \
  };                                                      \
  }

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vec = hn::Vec<Tag>;
inline constexpr int64_t kLanes = hn::MaxLanes(Tag());
inline constexpr int kRegisters = HWY_ARCH_ARM_A64 || kLanes == 16 ? 32 : 16;
inline constexpr int kMostVectors = gemm_tile(kLanes, kRegisters).most_vectors;

// This instruction set's own forms of functions that other files call without a dispatch.
ChainFunction run_chain;
void transpose(Out out, In in, Extent extent);
using UnaryRows = void (*)(const ops::Unary&, Out, In, Extent);
UnaryRows find_unary(ops::UnaryKind kind);

HWY_INLINE Vec splat(float value) { return hn::Set(Tag(), value); }
HWY_INLINE Vec load(const float* from) { return hn::LoadU(Tag(), from); }
HWY_INLINE void store(Vec value, float* to) { hn::StoreU(value, Tag(), to); }

/// Four bytes of narrow data, in every lane.
HWY_INLINE Vec splat_word(const void* from) {
  float bits = 0;
  std::memcpy(&bits, from, sizeof bits);
  return splat(bits);
}

/// The first `count` lanes; the others read as zero.
HWY_INLINE Vec load_part(const float* from, int64_t count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::MaskedLoad(hn::FirstN(Tag(), count), Tag(), from);
#else
  float lanes[kLanes] = {};
  std::memcpy(lanes, from, count * sizeof(float));
  return load(lanes);
#endif
}

HWY_INLINE void store_part(Vec value, float* to, int64_t count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  hn::BlendedStore(value, hn::FirstN(Tag(), count), Tag(), to);
#else
  float lanes[kLanes];
  store(value, lanes);
  std::memcpy(to, lanes, count * sizeof(float));
#endif
}

using WordTag = hn::RebindToSigned<Tag>;
using ByteTag = hn::Rebind<uint8_t, Tag>;

HWY_INLINE Vec load(const uint8_t* from) {
  return hn::ConvertTo(Tag(), hn::PromoteTo(WordTag(), hn::LoadU(ByteTag(), from)));
}

HWY_INLINE Vec load_part(const uint8_t* from, int64_t count) {
#if HWY_TARGET == HWY_AVX3
  return hn::ConvertTo(
      Tag(), hn::PromoteTo(WordTag(), hn::MaskedLoad(hn::FirstN(ByteTag(), count), ByteTag(), from)));
#else
  uint8_t lanes[kLanes] = {};
  std::memcpy(lanes, from, count);
  return load(lanes);
#endif
}

/// Adding this to a float below 2^22 rounds it to a whole number, which it leaves in the low bits.
inline constexpr float kRounder = 0x1.8p23F;

/// The low byte of each lane's bits.
HWY_INLINE auto low_bytes(Vec value) {
#if HWY_TARGET == HWY_AVX3
  return hn::Vec<ByteTag>{_mm512_maskz_cvtepi32_epi8(0xFFFF, _mm512_castps_si512(value.raw))};
#else
  return hn::DemoteTo(ByteTag(), hn::And(hn::BitCast(WordTag(), value), hn::Set(WordTag(), 0xFF)));
#endif
}

/// Of lanes to which kRounder has been added.
HWY_INLINE void store(Vec rounded, uint8_t* to) { hn::StoreU(low_bytes(rounded), ByteTag(), to); }

HWY_INLINE void store_part(Vec rounded, uint8_t* to, int64_t count) {
#if HWY_TARGET == HWY_AVX3
  hn::BlendedStore(low_bytes(rounded), hn::FirstN(ByteTag(), count), ByteTag(), to);
#else
  uint8_t lanes[kLanes];
  store(rounded, lanes);
  std::memcpy(to, lanes, count);
#endif
}

/// A NaN stays one, so that it reaches the outputs and is reported. x86 gives the second operand if either
/// is NaN; Highway's portable forms drop it.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
HWY_INLINE Vec at_least(Vec value, Vec low) { return hn::Max(low, value); }
HWY_INLINE Vec at_most(Vec value, Vec high) { return hn::Min(high, value); }
HWY_INLINE Vec at_least_or_low(Vec value, Vec low) { return hn::Max(value, low); }
#else
HWY_INLINE Vec at_least(Vec value, Vec low) { return hn::IfThenElse(value < low, low, value); }
HWY_INLINE Vec at_most(Vec value, Vec high) { return hn::IfThenElse(value > high, high, value); }
HWY_INLINE Vec at_least_or_low(Vec value, Vec low) { return hn::IfThenElse(value > low, value, low); }
#endif
HWY_INLINE Vec clamp(Vec value, Vec low, Vec high) { return at_most(at_least(value, low), high); }

HWY_INLINE Vec leak(Vec value, Vec slope) { return hn::IfThenElse(value < splat(0), value * slope, value); }

HWY_INLINE Vec max_or_nan(Vec a, Vec b) {
#if HWY_TARGET == HWY_AVX3
  return Vec{_mm512_mask_max_ps(a.raw, _mm512_cmp_ps_mask(a.raw, a.raw, _CMP_ORD_Q), a.raw, b.raw)};
#else
  return hn::IfThenElse(hn::Or(a > b, hn::IsNaN(a)), a, b);
#endif
}
HWY_INLINE Vec min_or_nan(Vec a, Vec b) { return hn::IfThenElse(hn::Or(a < b, hn::IsNaN(a)), a, b); }

inline constexpr float kLog2E = 1.44269504F;

#if HWY_TARGET == HWY_AVX3
/// x - floor(x); 0 for an infinity.
HWY_INLINE Vec fraction_of(Vec x) {
  constexpr int kRoundDown = 9;  // to a whole number, without raising an exception
  return Vec{_mm512_maskz_reduce_ps(0xFFFF, x.raw, kRoundDown)};
}

/// 2^x to 2e-7, for any x.
HWY_INLINE Vec fine_exp2(Vec x) {
  const Vec f = fraction_of(x);
  // The minimax polynomial of degree 5 for 0 <= f < 1 that gives 1 for 0.
  Vec p = hn::MulAdd(splat(0.00186714171F), f, splat(0.00901700567F));
  p = hn::MulAdd(p, f, splat(0.0557999307F));
  p = hn::MulAdd(p, f, splat(0.240164445F));
  p = hn::MulAdd(p, f, splat(0.693151312F));
  return Vec{_mm512_maskz_scalef_ps(0xFFFF, hn::MulAdd(p, f, splat(1)).raw, x.raw)};
}

/// The same to 1e-4.
HWY_INLINE Vec coarse_exp2(Vec x) {
  const Vec f = fraction_of(x);
  // The minimax polynomial of degree 3 for 0 <= f < 1 that gives 1 for 0.
  const Vec p = hn::MulAdd(hn::MulAdd(splat(0.0770670F), f, splat(0.2276450F)), f, splat(0.6951168F));
  return Vec{_mm512_maskz_scalef_ps(0xFFFF, hn::MulAdd(p, f, splat(1)).raw, x.raw)};
}
#endif

/// exp(x) as `fraction * power`, to about 2e-7, for x within -87..88.
struct ExpParts {
  Vec fraction;
  Vec power;
};

HWY_INLINE ExpParts exp_parts(Vec x) {
  // Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits, with the exponent's bias.
  const Vec rounder = splat(0x1.8p23F + 127);
  const Vec biased = hn::MulAdd(x, splat(kLog2E), rounder);
  const Vec whole = biased - rounder;
  const Vec r = hn::NegMulAdd(whole, splat(-2.12194440e-4F), hn::NegMulAdd(whole, splat(0.693359375F), x));
  // The minimax polynomial of degree 5 for |r| <= ln(2) / 2.
  Vec p = hn::MulAdd(splat(0.00829031453F), r, splat(0.0418979294F));
  p = hn::MulAdd(p, r, splat(0.166676362F));
  p = hn::MulAdd(p, r, splat(0.499991495F));
  p = hn::MulAdd(p, r, splat(0.999999707F));
  const hn::RebindToUnsigned<Tag> bits;
  return {hn::MulAdd(p, r, splat(1)), hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::BitCast(bits, biased)))};
}

/// 1 + exp(factor * x). It may stop at the largest float or go on to infinity. A caller that uses x again can
/// do without `keeps_nan`.
HWY_INLINE Vec one_plus_exp(Vec x, float factor, [[maybe_unused]] bool keeps_nan = true) {
#if HWY_TARGET == HWY_AVX3
  constexpr int kSmallerMagnitude = 2;  // with the first operand's sign
  const Vec held = keeps_nan ? clamp(x, splat(-100), splat(100))
                             : Vec{_mm512_maskz_range_ps(0xFFFF, x.raw, splat(100).raw, kSmallerMagnitude)};
  const Vec rate = splat(factor * kLog2E);
  const Vec whole = hn::MulAdd(held, rate, splat(kRounder)) - splat(kRounder);
  const Vec f = hn::MulSub(held, rate, whole);
  // The minimax polynomial of degree 5 for 2^f, |f| <= 1 / 2.
  Vec p = hn::MulAdd(splat(0.00132647269F), f, splat(0.00967151266F));
  p = hn::MulAdd(p, f, splat(0.0555073374F));
  p = hn::MulAdd(p, f, splat(0.240222421F));
  p = hn::MulAdd(p, f, splat(0.693146977F));
  return Vec{_mm512_maskz_scalef_ps(0xFFFF, hn::MulAdd(p, f, splat(1)).raw, whole.raw)} + splat(1);
#else
  const ExpParts parts = exp_parts(clamp(factor == 1 ? x
                                         : factor == -1 ? hn::Neg(x)
                                                        : x * splat(factor),
                                         splat(-87), splat(88)));
  return hn::MulAdd(parts.fraction, parts.power, splat(1));
#endif
}

/// For x <= 88; 0 below -87.
HWY_INLINE Vec bounded_exp(Vec x) {
  const ExpParts parts = exp_parts(x);
  return hn::IfThenZeroElse(x < splat(-87), parts.fraction * parts.power);
}

/// Near 0 the closed forms cancel, so tanh and erf switch to their series there.
HWY_INLINE Vec odd_series(Vec x, float c1, float c3, float c5, float c7) {
  const Vec square = x * x;
  const Vec high = hn::MulAdd(hn::MulAdd(splat(c7), square, splat(c5)), square, splat(c3));
  return x * hn::MulAdd(high, square, splat(c1));
}

HWY_INLINE Vec tanh_of(Vec x) {
  const Vec far = splat(1) - splat(2) / one_plus_exp(x, 2);
  return hn::IfThenElse(hn::Abs(x) < splat(0.2F), odd_series(x, 1, -1.0F / 3, 2.0F / 15, -17.0F / 315), far);
}

}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
