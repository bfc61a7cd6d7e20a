// The instructions that sum four products of bytes. Included once for each instruction set.
#if defined(SLUICE_DOT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SLUICE_DOT_INL
#undef SLUICE_DOT_INL
#else
#define SLUICE_DOT_INL
#endif

#include "devices/cpu/simd/vector-inl.hpp"

// Highway 1.0 has no targets with these instructions, and the compiler offers their intrinsics only to
// functions built for them. So they are in assembly, and the kernel table keeps them from other processors.
#undef SLUICE_HAS_DOT
#define SLUICE_HAS_DOT \
  (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64))
#define SLUICE_ARM_EXTENSIONS ".arch armv8.2-a+crypto+dotprod+i8mm+fp16\n"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {

#if SLUICE_HAS_DOT
/// Arm multiplies signed bytes, so data is lowered by 128, and each sum starts with what makes up for that.
inline constexpr bool kDotLowersData = HWY_TARGET == HWY_NEON;

/// Words of u8 data, as `dot` takes them.
HWY_INLINE Vec dot_operand(Vec words) {
  return kDotLowersData ? hn::Xor(words, hn::BitCast(Tag(), hn::Set(hn::Repartition<uint8_t, Tag>(), 0x80)))
                        : words;
}

/// All three hold integers as bits.
HWY_INLINE Vec dot(Vec data, Vec weights, Vec sum) {
#if HWY_TARGET == HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(data.raw), "v"(weights.raw));
#elif HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(data.raw), "x"(weights.raw));
#else
  asm(SLUICE_ARM_EXTENSIONS "sdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(data.raw), "w"(weights.raw));
#endif
  return sum;
}
#endif

/// Highway wants every function for every instruction set, even where the kernel table never offers it.
template <class... Arguments>
void absent(Arguments... /*arguments*/) {
  HWY_ABORT("this instruction set has no such microkernel");
}

}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
