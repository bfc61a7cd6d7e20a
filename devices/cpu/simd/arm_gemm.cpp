#include "devices/cpu/simd/chain.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/arm_gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "devices/cpu/simd/dot-inl.hpp"

// Gemms on the Arm instructions whose registers do not hold one sum for each column. A step is two words.

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64
constexpr int kRows = 6;
constexpr int64_t kPitch = kMostVectors * kLanes;  // of the sums

/// `usmmla` multiplies 2 rows of 8 bytes by 2 columns, into 2 by 2 sums.
struct ByteMatrices {
  template <int kVectors>
  static HWY_INLINE void tile(std::span<const int32_t> offsets, const float* weights, const void* const* in,
                              const int64_t* columns, float* to) {
    int32x4_t sums[kRows / 2][2 * kVectors] = {};
    for (const int32_t offset : offsets) {
      uint8x16_t data[kRows / 2];
      SLUICE_UNROLL for (int r = 0; r < kRows; r += 2) {
        data[r / 2] = vcombine_u8(vld1_u8(static_cast<const uint8_t*>(in[r]) + offset),
                                  vld1_u8(static_cast<const uint8_t*>(in[r + 1]) + offset));
      }
      SLUICE_UNROLL for (int pair = 0; pair < 2 * kVectors; ++pair, weights += kLanes) {
        const float32x4_t both = vld1q_f32(weights);
        SLUICE_UNROLL for (int r = 0; r < kRows / 2; ++r) {
          asm(SLUICE_ARM_EXTENSIONS "usmmla %0.4s, %1.16b, %2.16b"
              : "+w"(sums[r][pair])
              : "w"(data[r]), "w"(both));
        }
      }
    }
    SLUICE_UNROLL for (int r = 0; r < kRows; r += 2) {
      SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) {
        const int64x2_t left = vreinterpretq_s64_s32(sums[r / 2][2 * v]);
        const int64x2_t right = vreinterpretq_s64_s32(sums[r / 2][2 * v + 1]);
        vst1q_f32(to + r * kPitch + columns[v], vreinterpretq_f32_s64(vzip1q_s64(left, right)));
        vst1q_f32(to + (r + 1) * kPitch + columns[v], vreinterpretq_f32_s64(vzip2q_s64(left, right)));
      }
    }
  }
};

/// Products are summed in f16, for each column the even and the odd apart, and after a few go into sums of
/// f32.
struct HalfFloats {
  static constexpr size_t kSteps = 16;

  template <int kVectors>
  static HWY_INLINE void tile(std::span<const int32_t> offsets, const float* weights, const void* const* in,
                              const int64_t* columns, float* to) {
    float32x4_t totals[kRows][kVectors] = {};
    for (size_t first = 0; first < offsets.size(); first += kSteps) {
      float32x4_t sums[kRows][kVectors] = {};
      for (const int32_t offset : offsets.subspan(first, HWY_MIN(kSteps, offsets.size() - first))) {
        SLUICE_UNROLL for (int word = 0; word < 2; ++word, weights += kVectors * kLanes) {
          float32x4_t pairs[kVectors];
          SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) pairs[v] = vld1q_f32(weights + v * kLanes);
          SLUICE_UNROLL for (int r = 0; r < kRows; ++r) {
            const Vec data = splat_word(static_cast<const uint16_t*>(in[r]) + offset + 2 * word);
            SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) {
              asm(SLUICE_ARM_EXTENSIONS "fmla %0.8h, %1.8h, %2.8h"
                  : "+w"(sums[r][v])
                  : "w"(data.raw), "w"(pairs[v]));
            }
          }
        }
      }
      SLUICE_UNROLL for (int r = 0; r < kRows; ++r) {
        SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) {
          const float16x8_t halves = vreinterpretq_f16_f32(sums[r][v]);
          totals[r][v] += vpaddq_f32(vcvt_f32_f16(vget_low_f16(halves)), vcvt_high_f32_f16(halves));
        }
      }
    }
    SLUICE_UNROLL for (int r = 0; r < kRows; ++r) {
      SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) vst1q_f32(to + r * kPitch + columns[v], totals[r][v]);
    }
  }
};

template <class Arithmetic, int kVectors>
HWY_NOINLINE void run_panel(const Gemm& gemm, int64_t panel, const GemmRows& rows) {
  const Panels& panels = gemm.panels;
  const int64_t first = panels.first_vector(panel);
  if constexpr (kVectors > 1) {
    if (panels.first_vector(panel + 1) - first < kVectors)
      return run_panel<Arithmetic, kVectors - 1>(gemm, panel, rows);
  }
  constexpr int64_t kTogether = 8 * kRows;
  int64_t columns[kVectors];
  for (int v = 0; v < kVectors; ++v) columns[v] = panels.column(first + v) - first * kLanes;
  const float* weights = gemm.weights + first * kLanes * 2 * std::ssize(gemm.offsets);
  float sums[kTogether * kPitch];
  for (int64_t top = 0; top < rows.count; top += kTogether) {
    const int64_t count = HWY_MIN(kTogether, rows.count - top);
    for (int64_t row = 0; row < count; row += kRows) {
      const void* in[kRows];
      SLUICE_UNROLL for (int r = 0; r < kRows; ++r) in[r] = rows.in[top + HWY_MIN(row + r, count - 1)];
      Arithmetic::template tile<kVectors>(gemm.offsets, weights, in, columns, sums + row * kPitch);
    }
    run_chain(gemm, {panel, panel + 1}, {sums, kPitch, rows.out, rows.extras, top, count});
  }
}

template <class Arithmetic>
void run_panels(const Gemm& gemm, Interval panels, const GemmRows& rows) {
  for (int64_t panel = panels.begin; panel < panels.end; ++panel)
    run_panel<Arithmetic, kMostVectors>(gemm, panel, rows);
}

constexpr GemmFunction& u8_i8_gemm_i8mm = run_panels<ByteMatrices>;
constexpr GemmFunction& f16_gemm = run_panels<HalfFloats>;
#else
constexpr GemmFunction& u8_i8_gemm_i8mm = absent;
constexpr GemmFunction& f16_gemm = absent;
#endif

}  // namespace
}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SLUICE_DISPATCH(f16_gemm)
SLUICE_DISPATCH(u8_i8_gemm_i8mm)
#endif
