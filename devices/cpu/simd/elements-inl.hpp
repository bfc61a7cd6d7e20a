// Vectors of floats to and from 16-bit floats and integers. Included once for each instruction set.
#if defined(SLUICE_ELEMENTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SLUICE_ELEMENTS_INL
#undef SLUICE_ELEMENTS_INL
#else
#define SLUICE_ELEMENTS_INL
#endif

#include "core/base/half.hpp"
#include "devices/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {

using Bf16 = hwy::bfloat16_t;
using F16 = hwy::float16_t;
using HalfTag = hn::Rebind<uint16_t, Tag>;
using Halves = hn::Vec<HalfTag>;

// Elsewhere Highway converts f16 in software, without rounding, infinity or NaN.
#define SLUICE_NATIVE_F16 (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_NEON)

HWY_INLINE Halves load_halves(const void* from) {
  return hn::LoadU(HalfTag(), static_cast<const uint16_t*>(from));
}

HWY_INLINE Halves load_halves(const void* from, int64_t count) {
#if HWY_TARGET == HWY_AVX3
  return hn::MaskedLoad(hn::FirstN(HalfTag(), count), HalfTag(), static_cast<const uint16_t*>(from));
#else
  uint16_t lanes[kLanes] = {};
  std::memcpy(lanes, from, count * sizeof(uint16_t));
  return load_halves(lanes);
#endif
}

HWY_INLINE void store_halves(Halves halves, void* to) {
  hn::StoreU(halves, HalfTag(), static_cast<uint16_t*>(to));
}

HWY_INLINE void store_halves(Halves halves, void* to, int64_t count) {
#if HWY_TARGET == HWY_AVX3
  hn::BlendedStore(halves, hn::FirstN(HalfTag(), count), HalfTag(), static_cast<uint16_t*>(to));
#else
  uint16_t lanes[kLanes];
  store_halves(halves, lanes);
  std::memcpy(to, lanes, count * sizeof(uint16_t));
#endif
}

HWY_INLINE Vec from_bf16(Halves halves) {
  return hn::BitCast(Tag(), hn::ShiftLeft<16>(hn::PromoteTo(WordTag(), halves)));
}

/// Of floats that are bf16 already.
HWY_INLINE Halves upper_halves(Vec value) {
  const auto bits = hn::ShiftRight<16>(hn::BitCast(hn::RebindToUnsigned<Tag>(), value));
  return hn::DemoteTo(HalfTag(), hn::BitCast(WordTag(), bits));
}

/// To the nearest, ties to even.
HWY_INLINE Halves to_bf16(Vec value) {
  const hn::RebindToUnsigned<Tag> words;
  const auto bits = hn::BitCast(words, value);
  const auto raised = bits + hn::Set(words, 0x7FFF) + hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
  return upper_halves(hn::IfThenElse(hn::IsNaN(value), splat(NAN), hn::BitCast(Tag(), raised)));
}

HWY_INLINE Vec from_f16(Halves halves) {
#if SLUICE_NATIVE_F16
  return hn::PromoteTo(Tag(), hn::BitCast(hn::Rebind<F16, Tag>(), halves));
#else
  uint16_t bits[kLanes];
  float lanes[kLanes];
  store_halves(halves, bits);
  for (int64_t i = 0; i < kLanes; ++i) lanes[i] = f16_to_float(bits[i]);
  return load(lanes);
#endif
}

HWY_INLINE Halves to_f16(Vec value) {
#if HWY_TARGET == HWY_AVX3
  return Halves{_mm512_maskz_cvtps_ph(0xFFFF, value.raw, _MM_FROUND_TO_NEAREST_INT)};
#elif SLUICE_NATIVE_F16
  return hn::BitCast(HalfTag(), hn::DemoteTo(hn::Rebind<F16, Tag>(), value));
#else
  uint16_t bits[kLanes];
  float lanes[kLanes];
  store(value, lanes);
  for (int64_t i = 0; i < kLanes; ++i) bits[i] = float_to_f16(lanes[i]);
  return load_halves(bits);
#endif
}

#undef SLUICE_NATIVE_F16

HWY_INLINE Vec load(const Bf16* from) { return from_bf16(load_halves(from)); }
HWY_INLINE Vec load_part(const Bf16* from, int64_t count) { return from_bf16(load_halves(from, count)); }
HWY_INLINE Vec load(const F16* from) { return from_f16(load_halves(from)); }
HWY_INLINE Vec load_part(const F16* from, int64_t count) { return from_f16(load_halves(from, count)); }
HWY_INLINE Vec load(const int32_t* from) { return hn::ConvertTo(Tag(), hn::LoadU(WordTag(), from)); }
HWY_INLINE Vec load_part(const int32_t* from, int64_t count) {
  return hn::ConvertTo(Tag(), hn::BitCast(WordTag(), load_part(reinterpret_cast<const float*>(from), count)));
}

// These two store floats that the type holds exactly.
HWY_INLINE void store(Vec value, Bf16* to) { store_halves(upper_halves(value), to); }
HWY_INLINE void store_part(Vec value, Bf16* to, int64_t count) {
  store_halves(upper_halves(value), to, count);
}
HWY_INLINE void store(Vec value, F16* to) { store_halves(to_f16(value), to); }
HWY_INLINE void store_part(Vec value, F16* to, int64_t count) { store_halves(to_f16(value), to, count); }

/// Calls `visit(T{})` with the type in which an element is stored, which is one that a chain converts.
template <class Visit>
HWY_INLINE void with_element(Element element, const Visit& visit) {
  if (element == Element::u8) return visit(uint8_t{});
  if (element == Element::i32) return visit(int32_t{});
  if (element == Element::f32) return visit(float{});
  if (element == Element::bf16) return visit(Bf16{});
  visit(F16{});
}

}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
