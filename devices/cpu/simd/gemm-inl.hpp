// The register tiles of a Gemm, for any arithmetic. Included once for each instruction set.
#if defined(SLUICE_GEMM_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SLUICE_GEMM_INL
#undef SLUICE_GEMM_INL
#else
#define SLUICE_GEMM_INL
#endif

#include "devices/cpu/simd/vector-inl.hpp"

// An arithmetic is a struct with:
//   using Data;                       the element of the rows
//   static constexpr int kOperands;   the registers that one vector of weights, or one word, takes
//   static constexpr int kPreamble;   1 if the weights begin with what each sum starts from
//   using Operand;
//   static Operand weights(const float*), word(const Data*);
//   static Vec multiply_add(Operand word, Operand weights, Vec sum);    integer sums are held as bits

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {

/// One panel of a Gemm, over all of its depth or a part. On narrow data the tiles store bare sums.
struct Panel {
  HWY_ALIGN float bias[kMostVectors * kLanes];  // one vector after another
  const int32_t* offsets;
  const int32_t* offsets_end;
  const float* weights;
  int64_t column;
  int64_t last_column;  // where the last vector starts
  int64_t part;         // the lanes to store, if not all
  Clamp clamp;
  bool resumes;  // the result holds the sums of the depth before
  int64_t all_rows;
  // The weights that follow are fetched meanwhile, this many bytes further at each step.
  uintptr_t ahead;
  uintptr_t ahead_step;
};

/// Calls `visit(sum, row, column)` for each register of a tile.
template <int kRows, int kVectors, class Visit>
HWY_INLINE void each_sum(Vec (&sums)[kRows][kVectors], const Panel& panel, Visit visit) {
  const int64_t column = panel.column;
  const int64_t last_column = panel.last_column;
  SLUICE_UNROLL for (int r = 0; r < kRows; ++r) {
    SLUICE_UNROLL for (int v = 0; v < kVectors; ++v)
        visit(sums[r][v], r, v + 1 < kVectors ? column + v * kLanes : last_column);
  }
}

template <int kRows, int kVectors>
HWY_INLINE void store_tile(Vec (&sums)[kRows][kVectors], const Panel& panel, void* const* out) {
  const int64_t part = kVectors == 1 ? panel.part : 0;
  float* rows[kRows];
  SLUICE_UNROLL for (int r = 0; r < kRows; ++r) rows[r] = static_cast<float*>(out[r]);
  if (part != 0) {
    SLUICE_UNROLL for (int r = 0; r < kRows; ++r) store_part(sums[r][0], rows[r], part);
  } else {
    each_sum(sums, panel,
             [&](Vec sum, int64_t r, int64_t c) SLUICE_INLINE_LAMBDA { store(sum, rows[r] + c); });
  }
}

template <class Arithmetic, int kRows, int kVectors>
HWY_INLINE void tile(Panel& panel, const GemmRows& all, int64_t first) {
  using Data = typename Arithmetic::Data;
  constexpr bool kFloats = sizeof(Data) == 4;
  const int64_t part = kVectors == 1 ? panel.part : 0;
  const auto load_row = [&](const void* row, int64_t column) SLUICE_INLINE_LAMBDA {
    return part != 0 ? load_part(static_cast<const float*>(row), part)
                     : load(static_cast<const float*>(row) + column);
  };

  Vec sums[kRows][kVectors];
  const Data* rows[kRows];
  const float* next = panel.weights;
  SLUICE_UNROLL for (int r = 0; r < kRows; ++r) {
    rows[r] = static_cast<const Data*>(all.in[first + r]);
    SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] =
        kFloats || Arithmetic::kPreamble != 0 ? load((kFloats ? panel.bias : next) + v * kLanes) : splat(0);
  }
  next += Arithmetic::kPreamble * kVectors * kLanes;
  if (kFloats && panel.resumes) {
    each_sum(sums, panel, [&](Vec& sum, int64_t r, int64_t c) SLUICE_INLINE_LAMBDA {
      sum = load_row(all.out[first + r], c);
    });
  }

  const int32_t* offset = panel.offsets;
  const int32_t* const end = panel.offsets_end;
  uintptr_t ahead = panel.ahead;
  const uintptr_t ahead_step = panel.ahead_step;
  do {
    typename Arithmetic::Operand weights[kVectors];
    SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = Arithmetic::weights(next + v * kLanes);
    next += kVectors * kLanes;
    if constexpr (kVectors + 2 > kMostVectors) {
      __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
      ahead += ahead_step;
    }
    const ptrdiff_t at = *offset;
    SLUICE_UNROLL for (int r = 0; r < kRows; ++r) {
      const auto word = Arithmetic::word(rows[r] + at);
      SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] =
          Arithmetic::multiply_add(word, weights[v], sums[r][v]);
    }
  } while (++offset != end);
  panel.ahead = ahead;

  if constexpr (!kFloats) return store_tile(sums, panel, all.out + first);
  const auto apply = [&](auto function) SLUICE_INLINE_LAMBDA {
    each_sum(sums, panel,
             [&](Vec& sum, int64_t r, int64_t c) SLUICE_INLINE_LAMBDA { sum = function(sum, r, c); });
  };
  if (all.addend != nullptr) {
    apply([&](Vec sum, int64_t r, int64_t c)
              SLUICE_INLINE_LAMBDA { return sum + load_row(all.addend[first + r], c); });
  }
  if (panel.clamp.slope != 1) {
    apply([&](Vec sum, int64_t, int64_t)
              SLUICE_INLINE_LAMBDA { return leak(sum, splat(panel.clamp.slope)); });
  }
  if (panel.clamp.low != -INFINITY) {
    apply([&](Vec sum, int64_t, int64_t)
              SLUICE_INLINE_LAMBDA { return at_least(sum, splat(panel.clamp.low)); });
  }
  if (panel.clamp.high != INFINITY) {
    apply([&](Vec sum, int64_t, int64_t)
              SLUICE_INLINE_LAMBDA { return at_most(sum, splat(panel.clamp.high)); });
  }
  store_tile(sums, panel, all.out + first);
}

template <class Arithmetic, int kRows, int kVectors>
HWY_NOINLINE void whole_tiles(Panel& panel, GemmRows rows) {
  for (int64_t first = 0; first < rows.count; first += kRows)
    tile<Arithmetic, kRows, kVectors>(panel, rows, first);
}

/// What is left after whole tiles goes in the smallest that holds it, of 1, 2, 4 or kRows rows, which repeats
/// the last row.
template <class Arithmetic, int kRows, int kVectors>
void tiles(Panel& panel, GemmRows rows) {
  constexpr int kFewer = kRows > 4 ? 4 : kRows > 2 ? 2 : kRows - 1;
  const int64_t left = rows.count % kRows;
  rows.count -= left;
  if (rows.count > 0) whole_tiles<Arithmetic, kRows, kVectors>(panel, rows);
  if (left == 0) return;
  rows = {rows.in + rows.count, rows.out + rows.count, left,
          rows.addend != nullptr ? rows.addend + rows.count : nullptr};
  if constexpr (kFewer > 0) {
    if (left <= kFewer) return tiles<Arithmetic, kFewer, kVectors>(panel, rows);
  }
  const void* in[kRows];
  void* out[kRows];
  const void* addend[kRows];
  for (int r = 0; r < kRows; ++r) {
    const int64_t row = HWY_MIN(r, left - 1);
    in[r] = rows.in[row];
    out[r] = rows.out[row];
    addend[r] = rows.addend != nullptr ? rows.addend[row] : nullptr;
  }
  whole_tiles<Arithmetic, kRows, kVectors>(panel,
                                           {in, out, kRows, rows.addend != nullptr ? addend : nullptr});
}

template <class Arithmetic, int kVectors>
void run_panel(int64_t vectors, Panel& panel, const GemmRows& rows) {
  // As many rows as leave registers for one step's weights and one word.
  constexpr int kMostPointers = 8;
  constexpr int kSpare = Arithmetic::kOperands * (kVectors + 1) + 2 * (Arithmetic::kOperands - 1);
  constexpr int kRows = HWY_MIN(kMostPointers, (kRegisters - kSpare) / kVectors);
  if (vectors == kVectors) {
    constexpr uint32_t kStepBytes = kVectors * sizeof(Vec);
    panel.ahead_step = HWY_MIN(kStepBytes * kRows / static_cast<uint32_t>(panel.all_rows) + 1, kAlignment);
    tiles<Arithmetic, kRows, kVectors>(panel, rows);
  } else if constexpr (kVectors > 1) {
    run_panel<Arithmetic, kVectors - 1>(vectors, panel, rows);
  }
}

}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
