#include "devices/cpu/simd/chain.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/chain.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "devices/cpu/simd/block-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE Vec coarse_silu(Vec x) {
#if HWY_TARGET == HWY_AVX3
  return x * Vec{_mm512_maskz_rcp14_ps(0xFFFF, (coarse_exp2(x * splat(-kLog2E)) + splat(1)).raw)};
#else
  return x / one_plus_exp(x, -1, false);
#endif
}

/// What stays the same down one panel.
struct ChainPanel {
  HWY_ALIGN float scales[kMostVectors * kLanes];
  HWY_ALIGN float shifts[kMostVectors * kLanes];
  PanelColumns columns;
};

template <int kVectors>
HWY_INLINE Block<kVectors> fetch_extra(const ChainProgram::Extra& extra, const PanelColumns& at,
                                       const void* const* rows) {
  Block<kVectors> e;
  if (extra.repeats) {
    e.each([&](Vec& x, int r, int /*vector*/)
               SLUICE_INLINE_LAMBDA { x = splat(*static_cast<const float*>(rows[r])); });
  } else {
    e.fetch(extra.element, at, [&](int r, auto /*tag*/) SLUICE_INLINE_LAMBDA { return rows[r]; });
  }
  return e;
}

template <int kVectors>
HWY_INLINE void combine(ops::BinaryKind kind, Block<kVectors>& x, const Block<kVectors>& e) {
  using enum ops::BinaryKind;
  if (kind == mul) return x.zip(e, [](Vec a, Vec b) SLUICE_INLINE_LAMBDA { return a * b; });
  if (kind == prelu) return x.zip(e, [](Vec a, Vec b) SLUICE_INLINE_LAMBDA { return leak(a, b); });
  if (kind == div) return x.zip(e, [](Vec a, Vec b) SLUICE_INLINE_LAMBDA { return a / b; });
  if (kind == min) return x.zip(e, [](Vec a, Vec b) SLUICE_INLINE_LAMBDA { return min_or_nan(a, b); });
  x.zip(e, [](Vec a, Vec b) SLUICE_INLINE_LAMBDA { return max_or_nan(a, b); });
}

/// The instructions that read an extra operand. `row` is the block's first entry in the lists.
template <int kVectors>
HWY_INLINE void execute_with_extra(const Instruction& step, const ChainProgram::Extra* extras,
                                   const PanelColumns& at, const RowList* lists, int64_t row,
                                   Block<kVectors>& x) {
  Block<kVectors> e = fetch_extra<kVectors>(extras[step.extra], at, lists[step.extra].data() + row);
  if (step.b != 0) e.map([&](Vec value) SLUICE_INLINE_LAMBDA { return value - splat(step.b); });
  const Vec a = splat(step.a);
  if (step.code == Opcode::add)
    return x.zip(e, [&](Vec sum, Vec value) SLUICE_INLINE_LAMBDA { return hn::MulAdd(value, a, sum); });
  if (step.a != 1) e.map([&](Vec value) SLUICE_INLINE_LAMBDA { return value * a; });
  if (step.code == Opcode::combine) return combine(step.combine, x, e);
  const ChainProgram::Extra factors{Element::f32, extras[step.extra + 1].repeats};
  const Block<kVectors> f = fetch_extra<kVectors>(factors, at, lists[step.extra + 1].data() + row);
  x.each([&](Vec& sum, int r, int v) SLUICE_INLINE_LAMBDA {
    const int slot = r * Block<kVectors>::kPitch + v;
    sum = hn::MulAdd(e.slots[slot], f.slots[slot], sum);
  });
}

template <int kVectors>
HWY_INLINE void execute(const Instruction& step, Block<kVectors>& x) {
  const Vec a = splat(step.a);
  const Vec b = splat(step.b);
  switch (step.code) {
    case Opcode::affine: return x.map([&](Vec v) SLUICE_INLINE_LAMBDA { return hn::MulAdd(v, a, b); });
    case Opcode::clamp: return x.map([&](Vec v) SLUICE_INLINE_LAMBDA { return clamp(v, a, b); });
    case Opcode::round:
      return x.map([&](Vec v) SLUICE_INLINE_LAMBDA {
        return at_most(at_least_or_low(v, a), b) + splat(kRounder) - splat(kRounder);
      });
    case Opcode::truncate: return x.map([](Vec v) SLUICE_INLINE_LAMBDA { return hn::Trunc(v); });
    case Opcode::leaky_relu: return x.map([&](Vec v) SLUICE_INLINE_LAMBDA { return leak(v, a); });
    case Opcode::hard_swish:
      return x.map([&](Vec v)
                       SLUICE_INLINE_LAMBDA { return v * clamp(hn::MulAdd(v, a, b), splat(0), splat(1)); });
    case Opcode::coarse_silu: return x.map([](Vec v) SLUICE_INLINE_LAMBDA { return coarse_silu(v); });
    case Opcode::lookup:
      x.map([&](Vec v) SLUICE_INLINE_LAMBDA { return at_most(v, splat(UINT8_MAX)); });
      x.look_up(step.a, step.table);
      return x.map([&](Vec v) SLUICE_INLINE_LAMBDA { return v - b; });
    default: break;
  }
  constexpr int64_t kCount = Block<kVectors>::kRows * kVectors * kLanes;
  HWY_ALIGN float values[kCount];
  x.each([&](Vec& value, int r, int v)
             SLUICE_INLINE_LAMBDA { store(value, values + (r * kVectors + v) * kLanes); });
  find_unary(step.unary->kind)(*step.unary, {values}, {values}, {1, kCount});
  x.each([&](Vec& value, int r, int v)
             SLUICE_INLINE_LAMBDA { value = load(values + (r * kVectors + v) * kLanes); });
}

/// There are at least a block's rows. The last block is moved back to end with them.
template <int kVectors>
HWY_NOINLINE void run_blocks(const ChainProgram& program, const ChainPanel& panel, ChainRows rows) {
  constexpr int kRows = Block<kVectors>::kRows;
  // Copies, since the compiler must assume that a vector store changes anything behind a pointer.
  const PanelColumns at = panel.columns;
  const PanelColumns in_data{0, at.last - at.first, at.part};
  const std::span<const Instruction> body = program.body;
  const Element data = program.data;
  const Element result = program.result;
  const bool centres = program.data_zero != 0;
  const float zero = program.result_zero;
  const bool has_low = result == Element::u8 ? program.low > -zero : program.low != -INFINITY;
  const bool has_high = program.high != INFINITY;
  const Vec low = splat(program.low);
  const Vec high = splat(program.high);
  const uint8_t* const table = program.table;

  for (int64_t next = 0; next < rows.count; next += kRows) {
    const int64_t first = HWY_MIN(next, rows.count - kRows);
    Block<kVectors> x;
    x.fetch(data, in_data, [&]<class T>(int r, T /*tag*/) SLUICE_INLINE_LAMBDA {
      return static_cast<const T*>(rows.data) + (first + r) * rows.stride;
    });
    if (centres) x.map([&](Vec v) SLUICE_INLINE_LAMBDA { return v - splat(program.data_zero); });
    x.each([&](Vec& value, int /*row*/, int v) SLUICE_INLINE_LAMBDA {
      value = hn::MulAdd(value, load(panel.scales + v * kLanes), load(panel.shifts + v * kLanes));
    });
    for (const Instruction& step : body) {
      if (step.code >= Opcode::add && step.code <= Opcode::combine) {
        execute_with_extra(step, program.extras.data(), at, rows.extras, rows.first + first, x);
      } else {
        execute(step, x);
      }
    }
    if (has_low) x.map([&](Vec v) SLUICE_INLINE_LAMBDA { return at_least(v, low); });
    if (has_high) x.map([&](Vec v) SLUICE_INLINE_LAMBDA { return at_most(v, high); });
    void* out[kRows];
    SLUICE_UNROLL for (int r = 0; r < kRows; ++r) out[r] = rows.out[rows.first + first + r];
    if (result == Element::u8) {
      x.store_levels(zero, table, at, out);
    } else if (result == Element::f32) {
      x.store_floats(at, out);
    } else {
      x.store_narrowed(result, at, out);
    }
  }
}

/// Each row fills a block of its own.
template <int kVectors>
HWY_NOINLINE void run_few_rows(const ChainProgram& program, const ChainPanel& panel, const ChainRows& rows) {
  constexpr int kRows = Block<kVectors>::kRows;
  RowList extras[kMaxExtras];
  void* out[kRows];
  for (int64_t row = 0; row < rows.count; ++row) {
    std::fill_n(out, kRows, rows.out[rows.first + row]);
    for (size_t i = 0; i < program.extras.size(); ++i)
      std::fill_n(extras[i].data(), kRows, rows.extras[i][rows.first + row]);
    const auto* data = static_cast<const std::byte*>(rows.data) + row * rows.stride * bytes_of(program.data);
    run_blocks<kVectors>(program, panel, {data, 0, out, extras, 0, kRows});
  }
}

template <int kVectors>
HWY_INLINE void run_panel(int64_t vectors, const ChainProgram& program, const ChainPanel& panel,
                          const ChainRows& rows) {
  if (vectors == kVectors) {
    rows.count >= Block<kVectors>::kRows ? run_blocks<kVectors>(program, panel, rows)
                                         : run_few_rows<kVectors>(program, panel, rows);
  } else if constexpr (kVectors > 1) {
    run_panel<kVectors - 1>(vectors, program, panel, rows);
  }
}

}  // namespace

void run_chain(const Gemm& gemm, Interval range, const ChainRows& all) {
  const ChainProgram& program = *gemm.chain;
  const Panels& panels = gemm.panels;
  ChainRows rows = all;
  ChainPanel panel;
  const int64_t part = panels.columns < kLanes ? panels.columns : 0;
  const Vec scale = splat(program.scale);
  const Vec shift = splat(program.shift);
  for (int64_t index = range.begin, first = panels.first_vector(index); index < range.end; ++index) {
    const int64_t end = panels.first_vector(index + 1);
    for (int64_t v = first; v < end; ++v) {
      const auto column_of = [&](const float* of) SLUICE_INLINE_LAMBDA {
        return part != 0 ? load_part(of, part) : load(of + panels.column(v));
      };
      const bool by_column = gemm.scales != nullptr;
      store(by_column ? column_of(gemm.scales) * scale : scale, panel.scales + (v - first) * kLanes);
      store(by_column ? hn::MulAdd(column_of(gemm.bias), scale, shift) : shift,
            panel.shifts + (v - first) * kLanes);
    }
    panel.columns = {first * kLanes, panels.column(end - 1), part};
    run_panel<kMostVectors>(end - first, program, panel, rows);
    rows.data = static_cast<const std::byte*>(rows.data) + (end - first) * kLanes * bytes_of(program.data);
    first = end;
  }
}

}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SLUICE_DISPATCH(run_chain)
#endif
