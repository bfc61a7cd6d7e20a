// The registers that a chain works on, and how they are loaded and stored. Included once for each instruction
// set.
#if defined(SLUICE_BLOCK_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SLUICE_BLOCK_INL
#undef SLUICE_BLOCK_INL
#else
#define SLUICE_BLOCK_INL
#endif

#include "devices/cpu/simd/elements-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {

/// Where the vectors of a panel lie in a row.
struct PanelColumns {
  int64_t first;
  int64_t last;  // where the last vector starts, from the first
  int64_t part;  // the lanes of a row that is shorter than a vector; else 0
};

#if HWY_TARGET == HWY_AVX3
/// Four vectors as bytes: in each 128 bits, four of every vector.
HWY_INLINE __m512i packed_levels(const Vec* four, float zero) {
  const auto whole = [&](int i)
                         SLUICE_INLINE_LAMBDA { return _mm512_maskz_cvtps_epi32(0xFFFF, four[i].raw); };
  const __m512i raise = _mm512_set1_epi16(static_cast<int16_t>(zero));
  return _mm512_packus_epi16(_mm512_adds_epi16(_mm512_packs_epi32(whole(0), whole(1)), raise),
                             _mm512_adds_epi16(_mm512_packs_epi32(whole(2), whole(3)), raise));
}

HWY_INLINE __m512i looked_up(const uint8_t* table, __m512i levels) {
  const auto quarter = [&](int i) SLUICE_INLINE_LAMBDA { return _mm512_loadu_si512(table + 64 * i); };
  if (HWY_LIKELY(__builtin_cpu_supports("avx512vbmi"))) {
    __m512i low = quarter(0);
    __m512i high = quarter(2);
    asm("vpermt2b %2, %1, %0" : "+v"(low) : "v"(levels), "v"(quarter(1)));
    asm("vpermt2b %2, %1, %0" : "+v"(high) : "v"(levels), "v"(quarter(3)));
    return _mm512_mask_blend_epi8(_mm512_movepi8_mask(levels), low, high);
  }
  HWY_ALIGN uint8_t bytes[64];
  _mm512_store_si512(bytes, levels);
  for (uint8_t& byte : bytes) byte = table[byte];
  return _mm512_load_si512(bytes);
}
#elif HWY_TARGET == HWY_AVX2
/// Stores the levels of four vectors, one after another.
HWY_INLINE void store_four(const Vec* four, float zero, const uint8_t* table, uint8_t* to) {
  const auto whole = [&](int i) SLUICE_INLINE_LAMBDA { return _mm256_cvtps_epi32(four[i].raw); };
  const __m256i raise = _mm256_set1_epi16(static_cast<int16_t>(zero));
  __m256i levels = _mm256_permutevar8x32_epi32(
      _mm256_packus_epi16(_mm256_adds_epi16(_mm256_packs_epi32(whole(0), whole(1)), raise),
                          _mm256_adds_epi16(_mm256_packs_epi32(whole(2), whole(3)), raise)),
      _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
  if (table != nullptr) {
    // Sixteen entries at a time. Any other level gets its top bit set, and picks zero.
    __m256i found = _mm256_setzero_si256();
    SLUICE_UNROLL for (int first = 0; first < 256; first += 16) {
      const __m256i entries =
          _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(table + first)));
      found = _mm256_or_si256(found,
                              _mm256_shuffle_epi8(entries, _mm256_adds_epu8(levels, _mm256_set1_epi8(0x70))));
      levels = _mm256_sub_epi8(levels, _mm256_set1_epi8(16));
    }
    levels = found;
  }
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), levels);
}
#elif HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64
HWY_INLINE void store_four(const Vec* four, float zero, const uint8_t* table, uint8_t* to) {
  const auto raised = [&](int i) SLUICE_INLINE_LAMBDA {
    // Unlike x86, Arm converts a NaN to 0.
    const auto whole = [&](Vec x) SLUICE_INLINE_LAMBDA {
      return vcvtnq_s32_f32(vmaxnmq_f32(x.raw, vdupq_n_f32(-zero)));
    };
    return vqaddq_s16(vqmovn_high_s32(vqmovn_s32(whole(four[i])), whole(four[i + 1])),
                      vdupq_n_s16(static_cast<int16_t>(zero)));
  };
  uint8x16_t levels = vqmovun_high_s16(vqmovun_s16(raised(0)), raised(2));
  if (table != nullptr) {
    uint8x16_t found = vqtbl4q_u8(vld1q_u8_x4(table), levels);
    SLUICE_UNROLL for (int first = 64; first < 256; first += 64) found =
        vqtbx4q_u8(found, vld1q_u8_x4(table + first), vsubq_u8(levels, vdupq_n_u8(first)));
    levels = found;
  }
  vst1q_u8(to, levels);
}
#else
HWY_INLINE void store_four(const Vec* four, float zero, const uint8_t* table, uint8_t* to) {
  SLUICE_UNROLL for (int i = 0; i < 4; ++i)
      store(at_least_or_low(four[i], splat(-zero)) + splat(kRounder) + splat(zero), to + i * kLanes);
  for (int64_t i = 0; table != nullptr && i < 4 * kLanes; ++i) to[i] = table[to[i]];
}
#endif

/// Some rows of a panel of kVectors.
template <int kVectors, int kCount = kRegisters / 2>
struct Block {
  static constexpr int kSlots = kCount;
  static constexpr int kPitch = kVectors == 3 ? 4 : kVectors;
  static constexpr int kRows = kSlots / kPitch;

  /// Calls `visit(register, row, vector)`.
  template <class Visit>
  HWY_INLINE void each(const Visit& visit) {
    SLUICE_UNROLL for (int r = 0; r < kRows; ++r) {
      SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) visit(slots[r * kPitch + v], r, v);
    }
  }

  template <class Function>
  HWY_INLINE void map(const Function& function) {
    each([&](Vec& x, int /*row*/, int /*vector*/) SLUICE_INLINE_LAMBDA { x = function(x); });
  }

  static HWY_INLINE int64_t column(const PanelColumns& at, int vector) {
    return vector + 1 < kVectors ? vector * kLanes : at.last;
  }

  template <class T>
  static HWY_INLINE T* place(void* const* rows, const PanelColumns& at, int row, int vector) {
    return static_cast<T*>(rows[row]) + at.first + column(at, vector);
  }

  /// `x = function(x, what lies at its place, its row, its vector)`. `row(r)` points to the panel in a row.
  template <class Row, class Function>
  HWY_INLINE void zip(const PanelColumns& at, const Row& row, const Function& function) {
    if (kVectors == 1 && at.part != 0) {
      each([&](Vec& x, int r, int v)
               SLUICE_INLINE_LAMBDA { x = function(x, load_part(row(r), at.part), r, v); });
    } else {
      each([&](Vec& x, int r, int v)
               SLUICE_INLINE_LAMBDA { x = function(x, load(row(r) + column(at, v)), r, v); });
    }
  }

  HWY_INLINE void store_floats(const PanelColumns& at, void* const* rows) {
    if (kVectors == 1 && at.part != 0) {
      return each([&](Vec& x, int r, int /*vector*/)
                      SLUICE_INLINE_LAMBDA { store_part(x, static_cast<float*>(rows[r]), at.part); });
    }
    each([&](Vec& x, int r, int v) SLUICE_INLINE_LAMBDA { store(x, place<float>(rows, at, r, v)); });
  }

  HWY_INLINE void store_narrowed(Element element, const PanelColumns& at, void* const* rows) {
    const auto put = [&](Halves halves, int r, int v) SLUICE_INLINE_LAMBDA {
      uint16_t* to = place<uint16_t>(rows, at, r, v);
      kVectors == 1 && at.part != 0 ? store_halves(halves, to, at.part) : store_halves(halves, to);
    };
    if (element == Element::f16)
      return each([&](Vec& x, int r, int v) SLUICE_INLINE_LAMBDA { put(to_f16(x), r, v); });
#if HWY_TARGET == HWY_AVX3
    if (HWY_LIKELY(__builtin_cpu_supports("avx512bf16"))) {
      SLUICE_UNROLL for (int slot = 0; slot < kSlots; slot += 2) {
        const int r = slot / kPitch;
        const int v = slot % kPitch;
        const bool is_pair = kVectors != 3 || v == 0;
        __m512i both;
        asm("vcvtne2ps2bf16 %1, %2, %0"
            : "=v"(both)
            : "v"(slots[slot].raw), "v"(slots[is_pair ? slot + 1 : slot].raw));
        if (kVectors > 1 && is_pair && column(at, v + 1) == column(at, v) + kLanes) {
          _mm512_storeu_si512(place<uint16_t>(rows, at, r, v), both);
          continue;
        }
        put(Halves{_mm512_maskz_extracti64x4_epi64(0xFF, both, 0)}, r, v);
        if (is_pair)
          put(Halves{_mm512_maskz_extracti64x4_epi64(0xFF, both, 1)}, (slot + 1) / kPitch,
              (slot + 1) % kPitch);
      }
      return;
    }
#endif
    each([&](Vec& x, int r, int v) SLUICE_INLINE_LAMBDA { put(to_bf16(x), r, v); });
  }

  // In the next two the values are at most 255 - zero, or NaN. They are rounded, raised by `zero`, held to 0
  // or more, and then go through the table. NaN becomes 0.

#if HWY_TARGET == HWY_AVX3
  HWY_INLINE void look_up(float zero, const uint8_t* table) {
    SLUICE_UNROLL for (int first = 0; first < kSlots; first += 4) {
      if (kVectors == 3) slots[first + 3] = slots[first];
      const __m512i levels = looked_up(table, packed_levels(slots + first, zero));
      SLUICE_UNROLL for (int i = 0; i < 4; ++i) {
        const int pick = static_cast<int>(0x80808000U) + 4 * i;  // a byte with its top bit set picks zero
        const __m512i picks = _mm512_set4_epi32(pick + 3, pick + 2, pick + 1, pick);
        slots[first + i] = Vec{_mm512_maskz_cvtepi32_ps(0xFFFF, _mm512_shuffle_epi8(levels, picks))};
      }
    }
  }

  HWY_INLINE void store_levels(float zero, const uint8_t* table, const PanelColumns& at, void* const* rows) {
    const __m512i in_order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    const bool is_one_run = at.last == (kVectors - 1) * kLanes;
    SLUICE_UNROLL for (int first = 0; first < kSlots; first += 4) {
      if (kVectors == 3) slots[first + 3] = slots[first];
      __m512i levels = _mm512_maskz_permutexvar_epi32(0xFFFF, in_order, packed_levels(slots + first, zero));
      if (table != nullptr) levels = looked_up(table, levels);
      const auto to = [&](int i) SLUICE_INLINE_LAMBDA {
        return place<uint8_t>(rows, at, (first + i) / kPitch, i % kPitch);
      };
      if (kVectors == 4 && is_one_run) {
        _mm512_storeu_si512(to(0), levels);
      } else if (kVectors == 2 && is_one_run) {
        _mm256_storeu_epi8(to(0), _mm512_maskz_extracti64x4_epi64(0xFF, levels, 0));
        _mm256_storeu_epi8(to(2), _mm512_maskz_extracti64x4_epi64(0xFF, levels, 1));
      } else {
        const __m128i quarters[] = {
            _mm512_maskz_extracti32x4_epi32(0xF, levels, 0), _mm512_maskz_extracti32x4_epi32(0xF, levels, 1),
            _mm512_maskz_extracti32x4_epi32(0xF, levels, 2), _mm512_maskz_extracti32x4_epi32(0xF, levels, 3)};
        SLUICE_UNROLL for (int i = 0; i < (kVectors == 3 ? 3 : 4); ++i) {
          kVectors == 1 && at.part != 0 ? _mm_mask_storeu_epi8(to(i), (1U << at.part) - 1, quarters[i])
                                        : _mm_storeu_epi8(to(i), quarters[i]);
        }
      }
    }
  }
#else
  HWY_INLINE void spill_levels(float zero, const uint8_t* table, uint8_t* levels) {
    SLUICE_UNROLL for (int first = 0; first < kSlots; first += 4) {
      if (kVectors == 3) slots[first + 3] = slots[first];
      store_four(slots + first, zero, table, levels + first * kLanes);
    }
  }

  HWY_INLINE void look_up(float zero, const uint8_t* table) {
    HWY_ALIGN uint8_t levels[kSlots * kLanes];
    spill_levels(zero, table, levels);
    each([&](Vec& x, int r, int v) SLUICE_INLINE_LAMBDA { x = load(levels + (r * kPitch + v) * kLanes); });
  }

  HWY_INLINE void store_levels(float zero, const uint8_t* table, const PanelColumns& at, void* const* rows) {
    HWY_ALIGN uint8_t levels[kSlots * kLanes];
    spill_levels(zero, table, levels);
    SLUICE_UNROLL for (int r = 0; r < kRows; ++r) {
      if (kVectors == 1 && at.part != 0) {
        for (int64_t i = 0; i < at.part; ++i) place<uint8_t>(rows, at, r, 0)[i] = levels[r * kLanes + i];
        continue;
      }
      // A row of several vectors goes in two parts, since its last may be moved back.
      if (kVectors > 1)
        std::memcpy(place<uint8_t>(rows, at, r, 0), levels + r * kPitch * kLanes, (kVectors - 1) * kLanes);
      std::memcpy(place<uint8_t>(rows, at, r, kVectors - 1), levels + (r * kPitch + kVectors - 1) * kLanes,
                  kLanes);
    }
  }
#endif

  Vec slots[kSlots];
};

}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
