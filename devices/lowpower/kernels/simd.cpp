#include "devices/lowpower/kernels/simd.hpp"

#include <bit>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/lowpower/kernels/simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// Register tiles are arrays, which stay in registers only if every loop over them is unrolled.
#define SLUICE_UNROLL _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace sluice::lowpower::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using namespace fixed;

using Tag = hn::CappedTag<int32_t, kPanel>;
using Vec = hn::Vec<Tag>;
using Shorts = hn::Rebind<int16_t, Tag>;
using Floats = hn::Rebind<float, Tag>;
constexpr int64_t kLanes = hn::MaxLanes(Tag());
constexpr int kTileVectors = kLanes == 16 ? 4 : 2;

HWY_INLINE Vec splat(int32_t value) { return hn::Set(Tag(), value); }
HWY_INLINE Vec load(const int32_t* from) { return hn::LoadU(Tag(), from); }

/// As many lanes as `count` allows; the others read as zero.
template <class D>
HWY_INLINE hn::Vec<D> load_some(D tag, const hn::TFromD<D>* from, int64_t count) {
  if (count >= kLanes) return hn::LoadU(tag, from);
#if HWY_TARGET == HWY_AVX3
  return hn::MaskedLoad(hn::FirstN(tag, count), tag, from);
#else
  hn::TFromD<D> lanes[kLanes] = {};
  std::memcpy(lanes, from, count * sizeof *from);
  return hn::LoadU(tag, lanes);
#endif
}

HWY_INLINE Vec load(const int16_t* from, int64_t count) {
  return hn::PromoteTo(Tag(), load_some(Shorts(), from, count));
}

template <class D>
HWY_INLINE void store_some(hn::Vec<D> values, D tag, hn::TFromD<D>* to, int64_t count) {
  if (count >= kLanes) return hn::StoreU(values, tag, to);
#if HWY_TARGET == HWY_AVX3
  hn::BlendedStore(values, hn::FirstN(tag, count), tag, to);
#else
  hn::TFromD<D> lanes[kLanes];
  hn::StoreU(values, tag, lanes);
  std::memcpy(to, lanes, count * sizeof *to);
#endif
}

/// Saturates, without counting.
HWY_INLINE void store(Vec values, int16_t* to, int64_t count) {
  store_some(hn::DemoteTo(Shorts(), values), Shorts(), to, count);
}

HWY_INLINE Vec clamp(Vec x, int32_t low, int32_t high) {
  return hn::Min(hn::Max(x, splat(low)), splat(high));
}

HWY_INLINE Vec saturate(Vec x, int64_t count, uint64_t& saturations) {
  const Vec held = clamp(x, INT16_MIN, INT16_MAX);
  saturations +=
      hn::CountTrue(Tag(), hn::AndNot(hn::Eq(held, x), hn::FirstN(Tag(), std::min(count, kLanes))));
  return held;
}

template <int kShift>
HWY_INLINE Vec round_shift(Vec x) {
  return hn::ShiftRight<kShift>(hn::Add(x, splat(1 << (kShift - 1))));
}

/// In two halves, each of whose products fits 32 bits.
HWY_INLINE Vec times_fraction(Vec x, Vec fraction) {
  return hn::Add(hn::Mul(hn::ShiftRight<15>(x), fraction),
                 hn::ShiftRight<15>(hn::Mul(hn::And(x, splat(kOne - 1)), fraction)));
}

HWY_INLINE Vec scaled(Vec x, const Scaler& scaler) {
  return hn::ShiftRightSame(hn::Add(hn::Mul(x, splat(scaler.multiplier)), splat((1 << scaler.shift) >> 1)),
                            scaler.shift);
}

HWY_INLINE const int32_t* scaling_at(const Filters& filters, int64_t filter) {
  return filters.scaling + filter / kPanel * 3 * kPanel + filter % kPanel;
}

HWY_INLINE Vec finish(Vec total, const int32_t* scaling, int gain) {
  return hn::Shr(hn::Add(hn::ShiftRightSame(total, gain), load(scaling + kPanel)),
                 hn::And(load(scaling + 2 * kPanel), splat(31)));
}

/// Finishes and stores the vector of results that begins with `filter`.
HWY_INLINE void put(Vec total, const Filters& filters, int64_t filter, const Positions& at, int64_t position,
                    uint64_t& saturations) {
  const Vec results =
      clamp(finish(total, scaling_at(filters, filter), at.gain), at.limits.low, at.limits.high);
  const int64_t place = at.to_offset + position * at.to_step + filter;
  const int64_t count = filters.count - filter;
  if (at.wide) return store_some(results, Tag(), reinterpret_cast<int32_t*>(at.to) + place, count);
  store(saturate(results, count, saturations), reinterpret_cast<int16_t*>(at.to) + place, count);
}

/// For each lane, a sum of the products of pairs.
struct PairSums {
  Vec first;
  Vec second;

  HWY_INLINE void clear() { first = second = hn::Zero(Tag()); }

#if HWY_TARGET == HWY_SCALAR
  using Pairs = std::array<int16_t, 2>;
  static Pairs repeat(int32_t pair) { return std::bit_cast<Pairs>(pair); }
  template <class Weight>
  static Pairs read(const Weight* from) {
    return {from[0], from[1]};
  }
  void add(Pairs a, Pairs b) { first = hn::Add(first, hn::Add(splat(a[0] * b[0]), splat(a[1] * b[1]))); }
  [[nodiscard]] Vec total() const { return first; }
#else
  using PairTag = hn::Repartition<int16_t, Tag>;
  using Pairs = hn::Vec<PairTag>;
  static HWY_INLINE Pairs repeat(int32_t pair) { return hn::BitCast(PairTag(), splat(pair)); }
  static HWY_INLINE Pairs read(const int16_t* from) { return hn::LoadU(PairTag(), from); }
  static HWY_INLINE Pairs read(const int8_t* from) {
    return hn::PromoteTo(PairTag(), hn::LoadU(hn::Rebind<int8_t, PairTag>(), from));
  }
  HWY_INLINE void add(Pairs a, Pairs b) { first = hn::ReorderWidenMulAccumulate(Tag(), a, b, first, second); }
  [[nodiscard]] HWY_INLINE Vec total() const { return hn::RearrangeToOddPlusEven(first, second); }
#endif
};

#if HWY_TARGET == HWY_AVX3
/// Highway 1.0 has no target with this instruction, which multiplies and adds at once.
struct FusedPairSums : PairSums {
  HWY_INLINE void add(Pairs a, Pairs b) {
    asm("vpdpwssd %2, %1, %0" : "+v"(first.raw) : "v"(a.raw), "v"(b.raw));
  }
};
#endif

/// Some vectors of filters at some positions.
template <class Sums, class Weight, int kRows, int kVectors>
struct Tile {
  const Weight* weights[kVectors];
  Sums sums[kRows][kVectors];

  /// With `kBytes` of data at each position: a pair, or the last value of an odd run.
  template <size_t kBytes>
  HWY_INLINE void add(const int16_t* from, int64_t from_step, int64_t at) {
    PairSums::Pairs pairs[kVectors];
    SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) pairs[v] = PairSums::read(weights[v] + at);
    SLUICE_UNROLL for (int row = 0; row < kRows; ++row) {
      int32_t bits = 0;
      std::memcpy(&bits, from + row * from_step, kBytes);
      const PairSums::Pairs data = PairSums::repeat(bits);
      SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) sums[row][v].add(data, pairs[v]);
    }
  }

  HWY_INLINE void clear() {
    SLUICE_UNROLL for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors].clear();
  }
};

/// Writes `totals[row][vector]`: the scaled sums of all spans, before the bias.
template <class Sums, class Weight, int kRows, int kVectors>
HWY_NOINLINE void sum_tile(const Filters& filters, int64_t first, const int16_t* from, int64_t from_step,
                           Vec (*totals)[kTileVectors]) {
  Tile<Sums, Weight, kRows, kVectors> tile{};  // an implicit constructor would lack the target on Arm
  SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) {
    const int64_t filter = first + v * kLanes;
    tile.weights[v] = reinterpret_cast<const Weight*>(filters.weights) +
                      filter / kPanel * filters.panel_size + filter % kPanel * 2;
    SLUICE_UNROLL for (int row = 0; row < kRows; ++row) totals[row][v] = hn::Zero(Tag());
  }
  tile.clear();
  int64_t at = 0;
  for (const Run& run : filters.runs) {
    const int16_t* data = from + run.offset;
    for (int64_t left = run.count / 2; left > 0; --left, data += 2, at += 2 * kPanel)
      tile.template add<4>(data, from_step, at);
    if (run.count % 2 != 0) {
      tile.template add<2>(data, from_step, at);
      at += 2 * kPanel;
    }
    if (!run.ends_span) continue;
    SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Vec multipliers = load(scaling_at(filters, first + v * kLanes));
      SLUICE_UNROLL for (int row = 0; row < kRows; ++row) totals[row][v] =
          hn::Add(totals[row][v], times_fraction(tile.sums[row][v].total(), multipliers));
    }
    tile.clear();
  }
}

template <class Weight, int kRows, int kVectors>
HWY_INLINE auto best_tile() {
#if HWY_TARGET == HWY_AVX3
  if (__builtin_cpu_supports("avx512vnni")) return sum_tile<FusedPairSums, Weight, kRows, kVectors>;
#endif
  return sum_tile<PairSums, Weight, kRows, kVectors>;
}

/// Gives the number of vectors that it took.
template <int kRows>
HWY_INLINE int sum_some(const Filters& filters, int64_t first, const int16_t* from, int64_t from_step,
                        Vec (*totals)[kTileVectors]) {
  const bool whole = first + (kTileVectors - 1) * kLanes < filters.count;
  const auto sum = filters.in_bytes
                       ? (whole ? best_tile<int8_t, kRows, kTileVectors>() : best_tile<int8_t, kRows, 1>())
                       : (whole ? best_tile<int16_t, kRows, kTileVectors>() : best_tile<int16_t, kRows, 1>());
  sum(filters, first, from, from_step, totals);
  return whole ? kTileVectors : 1;
}

/// One gate's products, to the end of their last vector.
void multiply(const Filters& filters, const int16_t* from, int32_t* to) {
  Vec totals[1][kTileVectors];
  for (int64_t filter = 0; filter < filters.count;) {
    const int vectors = sum_some<1>(filters, filter, from, 0, totals);
    for (int v = 0; v < vectors; ++v, filter += kLanes)
      hn::StoreU(finish(totals[0][v], scaling_at(filters, filter), 0), Tag(), to + filter);
  }
}

HWY_INLINE Vec gate_curve(const int32_t* table, Vec distance) {
  // As unsigned, so that even a sum that has wrapped stays in the table.
  const hn::RebindToUnsigned<Tag> unsigned_tag;
  const Vec at =
      hn::BitCast(Tag(), hn::Min(hn::BitCast(unsigned_tag, distance), hn::Set(unsigned_tag, kGateTop)));
  const Vec entry = hn::GatherIndex(Tag(), table, hn::ShiftRight<kSegmentBits>(at));
  const Vec rise = hn::And(entry, splat((1 << kRiseBits) - 1));
  return hn::Add(hn::ShiftRight<kRiseBits>(entry),
                 hn::ShiftRight<kSegmentBits>(hn::Mul(rise, hn::And(at, splat((1 << kSegmentBits) - 1)))));
}

HWY_INLINE Vec with_sign(Vec size, Vec of) {
  return hn::IfThenElse(hn::Lt(of, hn::Zero(Tag())), hn::Neg(size), size);
}

HWY_INLINE Vec gate_sigmoid(const int32_t* table, Vec z) {
  return hn::Add(splat(kOne / 2), with_sign(round_shift<3>(gate_curve(table, hn::Abs(z))), z));
}

HWY_INLINE Vec gate_tanh(const int32_t* table, Vec z) {
  return with_sign(round_shift<2>(gate_curve(table, hn::ShiftLeft<1>(hn::Min(hn::Abs(z), splat(kOne))))), z);
}

HWY_INLINE Vec gated(Vec gate, Vec x) { return round_shift<15>(hn::Mul(gate, x)); }

/// One vector of a step's gates.
struct Gates {
  const ops::FixedRecurrent& op;
  const Step& step;
  const int32_t* table;
  const int32_t (*products)[ops::FixedRecurrent::kMaxHidden];
  int64_t first;

  [[nodiscard]] HWY_INLINE int64_t count() const { return step.gates[0].count - first; }
  [[nodiscard]] HWY_INLINE Vec past(int gate) const { return load(products[gate] + first); }
  [[nodiscard]] HWY_INLINE Vec input(int gate) const {
    return scaled(load(step.given + gate * step.gates[0].count + first, count()), op.input_to_gate);
  }
  [[nodiscard]] HWY_INLINE Vec sigmoid(int gate) const {
    return gate_sigmoid(table, hn::Add(input(gate), past(gate)));
  }
  [[nodiscard]] HWY_INLINE Vec tanh(int gate) const {
    return gate_tanh(table, hn::Add(input(gate), past(gate)));
  }
  [[nodiscard]] HWY_INLINE Vec state() const { return load(step.state + first, count()); }

  [[nodiscard]] HWY_INLINE Vec next(uint64_t& saturations) const {
    const Vec scale = splat(op.state_scale);
    if (op.layer.cell == ops::Cell::rnn) return gated(tanh(0), scale);
    if (op.layer.cell == ops::Cell::lstm) {
      const Vec kept = hn::Mul(sigmoid(2), load(step.cell + first, count()));
      const Vec taken = hn::Mul(gated(sigmoid(0), tanh(3)), splat(op.cell_scale));
      const Vec cell = saturate(round_shift<15>(hn::Add(kept, taken)), count(), saturations);
      store(cell, step.cell + first, count());
      return gated(gated(sigmoid(1), gate_tanh(table, scaled(cell, op.cell_to_gate))), scale);
    }
    const Vec kept = op.layer.cell == ops::Cell::gru ? past(2) : times_fraction(past(2), sigmoid(1));
    const Vec fresh = gated(gate_tanh(table, hn::Add(input(2), kept)), scale);
    return hn::Add(fresh, gated(sigmoid(0), hn::Sub(state(), fresh)));
  }
};

/// Each bit of a root waits for the one before, so several vectors advance together. Each has `count` lanes.
template <int kVectors>
HWY_INLINE void put_magnitudes(const int16_t* a, const int16_t* b, int16_t* to, int64_t count,
                               uint64_t& saturations) {
  Vec rests[kVectors];
  Vec roots[kVectors];
  SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Vec x = hn::Max(load(a + v * kLanes, count), splat(-INT16_MAX));
    const Vec y = hn::Max(load(b + v * kLanes, count), splat(-INT16_MAX));
    rests[v] = hn::Add(hn::Mul(x, x), hn::Mul(y, y));
    roots[v] = hn::Zero(Tag());
  }
  for (int place = 30; place >= 0; place -= 2) {
    const Vec bit = splat(1 << place);
    SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Vec less = hn::Sub(rests[v], hn::Add(roots[v], bit));
      const Vec fails = hn::BroadcastSignBit(less);
      rests[v] = hn::IfVecThenElse(fails, rests[v], less);
      roots[v] = hn::Or(hn::ShiftRight<1>(roots[v]), hn::AndNot(fails, bit));
    }
  }
  SLUICE_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Vec nearest = hn::Sub(roots[v], hn::BroadcastSignBit(hn::Sub(roots[v], rests[v])));
    store(saturate(nearest, count, saturations), to + v * kLanes, count);
  }
}

}  // namespace

uint64_t run_affine(const Filters& filters, const Positions& at) {
  uint64_t saturations = 0;
  Vec totals[4][kTileVectors];
  for (int64_t position = 0; position < at.count;) {
    const int rows = at.count - position >= 4 ? 4 : at.count - position >= 2 ? 2 : 1;
    const int16_t* from = at.from + position * at.from_step;
    for (int64_t filter = 0; filter < filters.count;) {
      const int vectors = rows == 4   ? sum_some<4>(filters, filter, from, at.from_step, totals)
                          : rows == 2 ? sum_some<2>(filters, filter, from, at.from_step, totals)
                                      : sum_some<1>(filters, filter, from, at.from_step, totals);
      for (int v = 0; v < vectors; ++v, filter += kLanes) {
        for (int row = 0; row < rows; ++row)
          put(totals[row][v], filters, filter, at, position + row, saturations);
      }
    }
    position += rows;
  }
  return saturations;
}

uint64_t run_depthwise(const Filters& filters, const Positions& at) {
  uint64_t saturations = 0;
  for (int64_t channel = 0; channel < filters.count; channel += kLanes) {
    const int64_t count = filters.count - channel;
    const Vec multipliers = load(scaling_at(filters, channel));
    for (int64_t position = 0; position < at.count; ++position) {
      const int16_t* from = at.from + position * at.from_step + channel;
      const int16_t* weights = reinterpret_cast<const int16_t*>(filters.weights) +
                               channel / kPanel * filters.panel_size + channel % kPanel;
      Vec sum = hn::Zero(Tag());
      for (const Run& tap : filters.runs) {
        sum = hn::Add(sum, hn::Mul(load(from + tap.offset, count), load(weights, kLanes)));
        weights += kPanel;
      }
      put(times_fraction(sum, multipliers), filters, channel, at, position, saturations);
    }
  }
  return saturations;
}

uint64_t run_step(const ops::FixedRecurrent& op, const Step& step) {
  const int64_t hidden = step.gates[0].count;
  const bool resets_first = op.layer.cell == ops::Cell::gru;
  int32_t products[4][ops::FixedRecurrent::kMaxHidden];
  for (size_t gate = 0; gate < (resets_first ? 2 : step.gates.size()); ++gate)
    multiply(step.gates[gate], step.state, products[gate]);
  Gates gates{op, step, gate_table().data(), products, 0};
  if (resets_first) {
    // The next state's place is free until the end.
    for (; gates.first < hidden; gates.first += kLanes)
      store(gated(gates.sigmoid(1), gates.state()), step.next + gates.first, gates.count());
    multiply(step.gates[2], step.next, products[2]);
  }
  uint64_t saturations = 0;
  for (gates.first = 0; gates.first < hidden; gates.first += kLanes)
    store(gates.next(saturations), step.next + gates.first, gates.count());
  return saturations;
}

float find_peak(std::span<const float> values) {
  // Without their signs, floats are ordered as their bits are, and NaN comes last.
  Vec most = hn::Zero(Tag());
  for (int64_t i = 0; i < std::ssize(values); i += kLanes)
    most =
        hn::Max(most, hn::BitCast(Tag(), hn::Abs(load_some(Floats(), &values[i], std::ssize(values) - i))));
  return std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(Tag(), most)));
}

uint64_t run_encode(std::span<const float> values, float factor, int16_t* to) {
  const auto edge = hn::Set(Floats(), kOne);
  uint64_t saturations = 0;
  for (int64_t i = 0; i < std::ssize(values); i += kLanes) {
    const int64_t count = std::ssize(values) - i;
    const auto x = hn::Mul(load_some(Floats(), &values[i], count), hn::Set(Floats(), factor));
    // Full scale itself counts as held, though 32768 becomes 32767.
    saturations += kLanes - hn::CountTrue(Floats(), hn::Le(hn::Abs(x), edge));
    const auto number = hn::IfThenZeroElse(hn::IsNaN(x), x);
    store(hn::NearestInt(hn::Min(hn::Max(number, hn::Neg(edge)), edge)), to + i, count);
  }
  return saturations;
}

uint64_t run_raise(const ops::Raise& op, std::span<const int32_t> values, int16_t* to, int32_t& gain) {
  Vec most = hn::Zero(Tag());
  for (int64_t i = 0; i < std::ssize(values); i += kLanes)
    most = hn::Max(most, hn::Abs(load_some(Tag(), &values[i], std::ssize(values) - i)));
  gain = op.gain_for(hn::GetLane(hn::MaxOfLanes(Tag(), most)));
  const int shift = op.bits - gain;
  uint64_t saturations = 0;
  for (int64_t i = 0; i < std::ssize(values); i += kLanes) {
    const int64_t count = std::ssize(values) - i;
    const Vec rounded = hn::Add(load_some(Tag(), &values[i], count), splat((1 << shift) >> 1));
    store(saturate(hn::ShiftRightSame(rounded, shift), count, saturations), to + i, count);
  }
  return saturations;
}

uint64_t run_magnitudes(const int16_t* a, const int16_t* b, std::span<int16_t> to) {
  constexpr int kTogether = 4;
  uint64_t saturations = 0;
  int64_t i = 0;
  for (; i + kTogether * kLanes <= std::ssize(to); i += kTogether * kLanes)
    put_magnitudes<kTogether>(a + i, b + i, &to[i], kLanes, saturations);
  for (; i < std::ssize(to); i += kLanes)
    put_magnitudes<1>(a + i, b + i, &to[i], std::ssize(to) - i, saturations);
  return saturations;
}

}  // namespace sluice::lowpower::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::lowpower::simd {

HWY_EXPORT(run_affine);
HWY_EXPORT(run_depthwise);
HWY_EXPORT(run_step);
HWY_EXPORT(find_peak);
HWY_EXPORT(run_encode);
HWY_EXPORT(run_raise);
HWY_EXPORT(run_magnitudes);

uint64_t affine(const Filters& filters, const Positions& positions) {
  return HWY_DYNAMIC_DISPATCH(run_affine)(filters, positions);
}

uint64_t depthwise(const Filters& filters, const Positions& positions) {
  return HWY_DYNAMIC_DISPATCH(run_depthwise)(filters, positions);
}

uint64_t advance(const ops::FixedRecurrent& op, const Step& step) {
  return HWY_DYNAMIC_DISPATCH(run_step)(op, step);
}

float peak(std::span<const float> values) { return HWY_DYNAMIC_DISPATCH(find_peak)(values); }

uint64_t encode(std::span<const float> values, float factor, int16_t* to) {
  return HWY_DYNAMIC_DISPATCH(run_encode)(values, factor, to);
}

uint64_t raise(const ops::Raise& op, std::span<const int32_t> values, int16_t* to, int32_t& gain) {
  return HWY_DYNAMIC_DISPATCH(run_raise)(op, values, to, gain);
}

uint64_t magnitudes(const int16_t* a, const int16_t* b, std::span<int16_t> to) {
  return HWY_DYNAMIC_DISPATCH(run_magnitudes)(a, b, to);
}

}  // namespace sluice::lowpower::simd
#endif
