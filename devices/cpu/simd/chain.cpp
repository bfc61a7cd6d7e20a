#include "devices/cpu/simd/chain.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/chain.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "devices/cpu/simd/block-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {
namespace {

/// x / (1 + 2^exponent)
HWY_INLINE Vec coarse_gate(Vec x, Vec exponent) {
#if HWY_TARGET == HWY_AVX3
  return x * Vec{_mm512_maskz_rcp14_ps(0xFFFF, (coarse_exp2(exponent) + splat(1)).raw)};
#else
  return x / one_plus_exp(exponent, 1 / kLog2E);
#endif
}

/// The normal distribution as the sigmoid of a minimax polynomial, which leaves the product within 3e-5.
HWY_INLINE Vec coarse_gelu(Vec x) {
  const Vec square = hn::Min(x * x, splat(50));  // where the polynomial would turn back
  return coarse_gate(x, x * hn::MulAdd(hn::MulAdd(splat(0.0010142631F), square, splat(-0.10677572F)), square,
                                       splat(-2.3011213F)));
}

/// What stays the same down one panel.
struct ChainPanel {
  HWY_ALIGN float scales[kMostVectors * kLanes];
  HWY_ALIGN float shifts[kMostVectors * kLanes];
  PanelColumns columns;
};

/// Room for a block in memory, row by row.
template <int kVectors>
struct Spill {
  static constexpr int64_t kCount = Block<kVectors>::kRows * kVectors * kLanes;
  HWY_INLINE float* at(int row, int vector) { return values + (row * kVectors + vector) * kLanes; }
  HWY_ALIGN float values[kCount];
};

/// `x = function(x, an extra operand, its row, its vector)`
template <class T, int kVectors, class Function>
HWY_INLINE void zip_extra(Block<kVectors>& x, const PanelColumns& at, const void* const* rows,
                          const Function& function) {
  x.zip(
      at, [&](int r) SLUICE_INLINE_LAMBDA { return static_cast<const T*>(rows[r]) + at.first; }, function);
}

/// Leaves `(e - zero) * scale` in memory, for the rarer instructions and types.
template <int kVectors>
HWY_INLINE void spill_extra(const ChainProgram::Extra& extra, float zero, float scale, const PanelColumns& at,
                            const void* const* rows, Spill<kVectors>& to) {
  for (int r = 0; r < Block<kVectors>::kRows; ++r) {
    SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) {
      Vec value;
      with_element(extra.element, [&]<class T>(T /*tag*/) SLUICE_INLINE_LAMBDA {
        const T* row = static_cast<const T*>(rows[r]);
        value = sizeof(T) == 4 && extra.repeats ? splat(*static_cast<const float*>(rows[r]))
                : kVectors == 1 && at.part != 0 ? load_part(row, at.part)
                                                : load(row + at.first + Block<kVectors>::column(at, v));
      });
      store((value - splat(zero)) * splat(scale), to.at(r, v));
    }
  }
}

/// The instructions that read an extra operand. `row` is the block's first entry in the lists.
template <int kVectors>
HWY_INLINE void execute_with_extra(const Instruction& step, const ChainProgram::Extra* extras,
                                   const PanelColumns& at, const RowList* lists, int64_t row,
                                   Block<kVectors>& x) {
  const void* const* rows = lists[step.extra].data() + row;
  const Vec a = splat(step.a);
  const Vec b = splat(step.b);
  const auto plus = [&](Vec sum, Vec e, int /*row*/, int /*vector*/)
                        SLUICE_INLINE_LAMBDA { return hn::MulAdd(e, a, sum); };
  const auto factor = [&](int v) SLUICE_INLINE_LAMBDA {
    const float* first = static_cast<const float*>(lists[step.extra + 1][row]) + at.first;
    return kVectors == 1 && at.part != 0 ? load_part(first, at.part) : load(first + x.column(at, v));
  };
  switch (step.code) {
    case Opcode::add_f32: return zip_extra<float>(x, at, rows, plus);
    case Opcode::add_bf16: return zip_extra<Bf16>(x, at, rows, plus);
    case Opcode::add_u8:
      return zip_extra<uint8_t>(x, at, rows, [&](Vec sum, Vec e, int r, int v) SLUICE_INLINE_LAMBDA {
        return plus(sum, e - b, r, v);
      });
    case Opcode::add_u8_by_column: {
      Vec factors[kVectors];
      SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) factors[v] = factor(v) * a;
      return zip_extra<uint8_t>(x, at, rows, [&](Vec sum, Vec e, int /*row*/, int v) SLUICE_INLINE_LAMBDA {
        return hn::MulAdd(e - b, factors[v], sum);
      });
    }
    case Opcode::multiply_f32:
      return zip_extra<float>(x, at, rows,
                              [](Vec value, Vec e, int /*row*/, int /*vector*/)
                                  SLUICE_INLINE_LAMBDA { return value * e; });
    default: break;
  }

  Spill<kVectors> e;
  spill_extra(extras[step.extra], step.b, step.a, at, rows, e);
  const auto combine = [&](auto function) SLUICE_INLINE_LAMBDA {
    x.each([&](Vec& value, int r, int v) SLUICE_INLINE_LAMBDA { value = function(value, load(e.at(r, v))); });
  };
  if (step.code == Opcode::add_product) {
    Spill<kVectors> f;
    spill_extra({Element::f32, extras[step.extra + 1].repeats}, 0, 1, at, lists[step.extra + 1].data() + row,
                f);
    return x.each([&](Vec& sum, int r, int v)
                      SLUICE_INLINE_LAMBDA { sum = hn::MulAdd(load(e.at(r, v)), load(f.at(r, v)), sum); });
  }
  using enum ops::BinaryKind;
  if (step.code == Opcode::add) return combine([](Vec p, Vec q) SLUICE_INLINE_LAMBDA { return p + q; });
  if (step.combine == mul) return combine([](Vec p, Vec q) SLUICE_INLINE_LAMBDA { return p * q; });
  if (step.combine == prelu) return combine([](Vec p, Vec q) SLUICE_INLINE_LAMBDA { return leak(p, q); });
  if (step.combine == div) return combine([](Vec p, Vec q) SLUICE_INLINE_LAMBDA { return p / q; });
  if (step.combine == min) return combine([](Vec p, Vec q) SLUICE_INLINE_LAMBDA { return min_or_nan(p, q); });
  combine([](Vec p, Vec q) SLUICE_INLINE_LAMBDA { return max_or_nan(p, q); });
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
    case Opcode::coarse_silu:
      return x.map([](Vec v) SLUICE_INLINE_LAMBDA { return coarse_gate(v, v * splat(-kLog2E)); });
    case Opcode::coarse_gelu: return x.map([](Vec v) SLUICE_INLINE_LAMBDA { return coarse_gelu(v); });
    case Opcode::lookup:
      x.map([&](Vec v) SLUICE_INLINE_LAMBDA { return at_most(v, splat(UINT8_MAX)); });
      x.look_up(step.a, step.table);
      return x.map([&](Vec v) SLUICE_INLINE_LAMBDA { return v - b; });
    default: break;
  }
  Spill<kVectors> all;
  x.each([&](Vec& value, int r, int v) SLUICE_INLINE_LAMBDA { store(value, all.at(r, v)); });
  find_unary(step.unary->kind)(*step.unary, {all.values}, {all.values}, {1, all.kCount});
  x.each([&](Vec& value, int r, int v) SLUICE_INLINE_LAMBDA { value = load(all.at(r, v)); });
}

/// There are at least a block's rows. The last block is moved back to end with them.
template <int kVectors>
HWY_NOINLINE void run_blocks(const ChainProgram& program, const ChainPanel& panel, ChainRows rows) {
  constexpr int kRows = Block<kVectors>::kRows;
  // Copies, since the compiler must assume that a vector store changes anything behind a pointer.
  const PanelColumns at = panel.columns;
  const std::span<const Instruction> body = program.body;
  const Element data = program.data;
  const Element result = program.result;
  const float zero = program.result_zero;
  const bool has_low = result == Element::u8 ? program.low > -zero : program.low != -INFINITY;
  const bool has_high = program.high != INFINITY;
  const Vec low = splat(program.low);
  const Vec high = splat(program.high);
  const uint8_t* const table = program.table;

  for (int64_t next = 0; next < rows.count; next += kRows) {
    const int64_t first = HWY_MIN(next, rows.count - kRows);
    Block<kVectors> x{};
    with_element(data, [&]<class T>(T /*tag*/) SLUICE_INLINE_LAMBDA {
      const T* top = static_cast<const T*>(rows.data) + first * rows.stride;
      x.zip(
          at, [&](int r) SLUICE_INLINE_LAMBDA { return top + r * rows.stride; },
          [&](Vec /*nothing yet*/, Vec value, int /*row*/, int v) SLUICE_INLINE_LAMBDA {
            return hn::MulAdd(sizeof(T) == 1 ? value - splat(program.data_zero) : value,
                              load(panel.scales + v * kLanes), load(panel.shifts + v * kLanes));
          });
    });
    for (const Instruction& step : body) {
      if (step.code >= Opcode::add) {
        execute_with_extra(step, program.extras.data(), at, rows.extras, rows.first + first, x);
      } else {
        execute(step, x);
      }
    }
    if (has_low) x.map([&](Vec v) SLUICE_INLINE_LAMBDA { return at_least(v, low); });
    if (has_high) x.map([&](Vec v) SLUICE_INLINE_LAMBDA { return at_most(v, high); });
    void* const* out = rows.out + rows.first + first;
    if (result == Element::u8) {
      x.store_levels(zero, table, at, out);
    } else if (result == Element::f32) {
      x.store_floats(at, out);
    } else {
      x.store_narrowed(result, at, out);
    }
  }
}

/// The last row is repeated to fill a block.
template <int kVectors>
HWY_NOINLINE void run_few_rows(const ChainProgram& program, const ChainPanel& panel, const ChainRows& rows) {
  constexpr int kRows = Block<kVectors>::kRows;
  RowList extras[kMaxExtras];
  void* out[kRows];
  Spill<kVectors> data;
  const int64_t bytes = bytes_of(program.data);
  const int64_t columns = panel.columns.part != 0 ? panel.columns.part : panel.columns.last + kLanes;
  for (int r = 0; r < kRows; ++r) {
    const int64_t row = HWY_MIN(r, rows.count - 1);
    out[r] = rows.out[rows.first + row];
    for (size_t i = 0; i < program.extras.size(); ++i) extras[i][r] = rows.extras[i][rows.first + row];
    if (rows.count > 1)
      std::memcpy(data.at(r, 0), static_cast<const std::byte*>(rows.data) + row * rows.stride * bytes,
                  columns * bytes);
  }
  run_blocks<kVectors>(program, panel,
                       {rows.count > 1 ? data.values : rows.data,
                        rows.count > 1 ? kVectors * kLanes * 4 / bytes : 0, out, extras, 0, kRows});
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
    panel.columns = {first * kLanes, panels.column(end - 1) - first * kLanes, part};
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
