#include "devices/cpu/simd/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "devices/cpu/simd/gemm-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {
namespace {

struct Floats {
  using Data = float;
  using Operand = Vec;
  static constexpr int kOperands = 1;
  static constexpr int kPreamble = 0;
  static HWY_INLINE Vec weights(const float* from) { return load(from); }
  static HWY_INLINE Vec word(const float* from) { return splat(*from); }
  static HWY_INLINE Vec multiply_add(Vec a, Vec b, Vec sum) { return hn::MulAdd(a, b, sum); }
};

void f32_gemm(const Gemm& gemm, Interval range, const GemmRows& rows) {
  // A deeper panel would not stay in the second-level cache beside the next.
  constexpr int64_t kMostDepth = 640;
  const Panels& panels = gemm.panels;
  const int64_t depth = std::ssize(gemm.offsets);
  const int64_t block = depth <= kMostDepth ? depth : (depth - 1) / ((depth - 1) / kMostDepth + 1) + 1;
  Panel panel;
  panel.part = panels.columns < kLanes ? panels.columns : 0;
  panel.all_rows = rows.count;
  int64_t first = panels.first_vector(range.begin);
  for (int64_t index = range.begin; index < range.end && rows.count > 0; ++index) {
    const int64_t end = panels.first_vector(index + 1);
    const int64_t step = (end - first) * kLanes;
    for (int64_t v = first; v < end; ++v) {
      store(gemm.bias == nullptr ? splat(0)
            : panel.part != 0    ? load_part(gemm.bias, panel.part)
                                 : load(gemm.bias + panels.column(v)),
            panel.bias + (v - first) * kLanes);
    }
    panel.column = first * kLanes;
    panel.last_column = panels.column(end - 1);
    for (int64_t k = 0; k < depth; k += block) {
      const int64_t steps = HWY_MIN(block, depth - k);
      const bool ends = k + steps == depth;
      panel.offsets = gemm.offsets.data() + k;
      panel.offsets_end = panel.offsets + steps;
      panel.weights = gemm.weights + first * kLanes * depth + k * step;
      panel.ahead = reinterpret_cast<uintptr_t>(panel.weights + steps * step);
      panel.resumes = k != 0;
      panel.clamp = ends ? gemm.clamp : Clamp{};
      run_panel<Floats, kMostVectors>(end - first, panel,
                                      {rows.in, rows.out, rows.count, ends ? rows.addend : nullptr});
    }
    first = end;
  }
}

}  // namespace

void fill_rows(const void** entries, const void* first, ptrdiff_t bytes, int64_t count) {
  const hn::CappedTag<uint64_t, kRowListSlack> addresses;
  constexpr auto kCount = static_cast<int64_t>(hn::MaxLanes(decltype(addresses)()));
  static_assert(sizeof(void*) == sizeof(uint64_t));
  const auto step = static_cast<uint64_t>(bytes);
  auto next = hn::Set(addresses, reinterpret_cast<uintptr_t>(first));
  // There is no multiplication of 64 bits, and stores would not reach a load of the whole vector in time.
  for (uint64_t bit = 1; bit < kCount; bit *= 2) {
    next = next + hn::IfThenElseZero(hn::TestBit(hn::Iota(addresses, 0), hn::Set(addresses, bit)),
                                     hn::Set(addresses, bit * step));
  }
  for (int64_t i = 0; i < count; i += kCount, next = next + hn::Set(addresses, kCount * step))
    hwy::CopyBytes<kCount * sizeof(uint64_t)>(&next, entries + i);
}

}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SLUICE_DISPATCH(f32_gemm)
SLUICE_DISPATCH(fill_rows)
#endif
