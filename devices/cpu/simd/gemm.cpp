#include "devices/cpu/simd/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "devices/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {
namespace {

/// One panel of a Gemm.
struct Panel {
  const int32_t* offsets;
  const int32_t* offsets_end;
  const float* weights;
  const float* bias;  // one vector after another
  int64_t column;
  int64_t last_column;  // where the last vector starts
  int64_t part;         // the lanes to store, if not all
  Clamp clamp;
};

/// As many rows as leave registers for one step's weights and one input.
constexpr int tile_rows(int vectors) {
  constexpr int kMostPointers = 8;
  return HWY_MIN(kMostPointers, (kRegisters - vectors - 1) / vectors);
}

template <int kRows, int kVectors>
HWY_INLINE void tile(const Panel& panel, const float* const* in, float* const* out) {
  Vec sums[kRows][kVectors];
  const float* rows[kRows];
  SLUICE_UNROLL for (int r = 0; r < kRows; ++r) {
    rows[r] = in[r];
    SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = load(panel.bias + v * kLanes);
  }

  const float* next = panel.weights;
  const int32_t* offset = panel.offsets;
  const int32_t* const end = panel.offsets_end;
  do {
    Vec weights[kVectors];
    SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load(next + v * kLanes);
    next += kVectors * kLanes;
    const ptrdiff_t at = *offset;
    SLUICE_UNROLL for (int r = 0; r < kRows; ++r) {
      const Vec value = splat(rows[r][at]);
      SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(value, weights[v], sums[r][v]);
    }
  } while (++offset != end);

  if (panel.clamp.active()) {
    const Vec low = splat(panel.clamp.low);
    const Vec high = splat(panel.clamp.high);
    SLUICE_UNROLL for (int r = 0; r < kRows; ++r) {
      SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = clamp(sums[r][v], low, high);
    }
  }
  const int64_t column = panel.column;
  const int64_t last_column = panel.last_column;
  if (kVectors == 1 && panel.part != 0) {
    SLUICE_UNROLL for (int r = 0; r < kRows; ++r) store_part(sums[r][0], out[r], panel.part);
    return;
  }
  SLUICE_UNROLL for (int r = 0; r < kRows; ++r) {
    float* row = out[r];
    SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) {
      store(sums[r][v], row + (v + 1 < kVectors ? column + v * kLanes : last_column));
    }
  }
}

/// Whole tiles of kRows, then smaller ones for the rest.
template <int kRows, int kVectors>
HWY_NOINLINE void tiles(const Panel& panel, const float* const* in, float* const* out, int64_t rows) {
  for (; rows >= kRows; rows -= kRows, in += kRows, out += kRows) tile<kRows, kVectors>(panel, in, out);
  if constexpr (kRows > 1) {
    if (rows > 0) tiles<kRows - 1, kVectors>(panel, in, out, rows);
  }
}

template <int kVectors>
void run_panel(int64_t vectors, const Panel& panel, const float* const* in, float* const* out, int64_t rows) {
  if (vectors == kVectors) {
    tiles<tile_rows(kVectors), kVectors>(panel, in, out, rows);
  } else if constexpr (kVectors > 1) {
    run_panel<kVectors - 1>(vectors, panel, in, out, rows);
  }
}

}  // namespace

void gemm_panels(const Gemm& gemm, Interval range, const float* const* in, float* const* out, int64_t rows) {
  constexpr int kMostVectors = kRegisters >= 32 ? 4 : 3;
  const Panels& panels = gemm.panels;
  const int64_t part = panels.columns < kLanes ? panels.columns : 0;
  HWY_ALIGN float bias[kMostVectors * kLanes] = {};
  int64_t first = panels.first_vector(range.begin);
  for (int64_t index = range.begin; index < range.end; ++index) {
    const int64_t end = panels.first_vector(index + 1);
    for (int64_t v = first; gemm.bias != nullptr && v < end; ++v) {
      store(part != 0 ? load_part(gemm.bias, part) : load(gemm.bias + panels.column(v)),
            bias + (v - first) * kLanes);
    }
    const Panel panel{gemm.offsets.data(),
                      gemm.offsets.data() + gemm.offsets.size(),
                      gemm.weights + first * kLanes * std::ssize(gemm.offsets),
                      bias,
                      first * kLanes,
                      panels.column(end - 1),
                      part,
                      gemm.clamp};
    run_panel<kMostVectors>(end - first, panel, in, out, rows);
    first = end;
  }
}

InstructionSet describe() {
  constexpr std::string_view kName = HWY_TARGET == HWY_AVX3   ? "avx512"
                                     : HWY_TARGET == HWY_AVX2 ? "avx2"
                                     : HWY_TARGET == HWY_SSE4 ? "sse4"
                                     : HWY_TARGET == HWY_NEON ? "neon"
                                                              : "baseline";
  return {kName, kLanes, kRegisters};
}

}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::cpu::simd {

HWY_EXPORT(gemm_panels);
HWY_EXPORT(describe);

void gemm(const Gemm& gemm, Interval panels, const float* const* in, float* const* out, int64_t rows) {
  HWY_DYNAMIC_DISPATCH(gemm_panels)(gemm, panels, in, out, rows);
}

InstructionSet instruction_set() { return HWY_DYNAMIC_DISPATCH(describe)(); }

}  // namespace sluice::cpu::simd
#endif
