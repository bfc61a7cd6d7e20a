#include "core/graph/ops/fixed.hpp"

#include <cmath>

#include "core/graph/ops/support.hpp"
#include "core/graph/ops/window.hpp"

namespace sluice {

const fixed::GateTable& fixed::gate_table() {
  static const GateTable table = [] {
    const auto curve = [](double segments) {
      return 0x1p18 * (1 / (1 + std::exp(-segments * kGateReach / kMaxSegments)) - 0.5);
    };
    GateTable made{};
    for (size_t i = 0; i < made.size(); ++i) {
      const auto at = static_cast<double>(i);
      // A chord lies under the curve. Raised to leave no error on average, it does not make a state drift.
      const double gap = i == 0 ? 0 : curve(at + 0.5) - (curve(at) + curve(at + 1)) / 2;
      made[i] = static_cast<int32_t>(std::lround(curve(at) + gap * 2 / 3) << kRiseBits |
                                     std::lround(curve(at + 1) - curve(at)));
    }
    return made;
  }();
  return table;
}

namespace ops {
namespace {

using namespace fixed;

constexpr int kMaxShift = 46;

const Type& require_fixed(const Operand& operand) {
  require(operand.type.element == Element::i16 && operand.type.is_static(),
          "a fixed-point op takes 16-bit integers of a known shape");
  return operand.type;
}

/// `count` operands, and perhaps a gain after them.
void require_gain_after(Operands operands, size_t count) {
  if (operands.size() == count + 1 && operands.back().type == Type{Element::i32, {1}}) return;
  require_operands(operands, count);
}

int gain_in(Tensors inputs, size_t operand) {
  return inputs.size() > operand ? inputs[operand].as<int32_t>()[0] : 0;
}

void require_shift(int shift) { require(shift <= kMaxShift, "a shift of {} is out of range", shift); }

void require_rows(const Type& weights, const Type& scaling, const Shape& shape) {
  require((weights.element == Element::i8 || weights.element == Element::i16) && weights.shape == shape &&
              weights.count() > 0 && scaling == Type{Element::i32, {shape[0], 3}},
          "the weights do not fit the data");
}

/// The height and width of an image.
Shape plane_of(const Type& image) {
  require(image.rank() == 4 && image.count() > 0, "an image has four axes and is not empty");
  return {image.shape[1], image.shape[2]};
}

template <class Function>
void map_values(const Tensor& from, const Tensor& to, const Function& function) {
  uint64_t saturations = 0;
  std::ranges::transform(from.as<int16_t>(), to.as<int16_t>().begin(),
                         [&](int16_t x) { return function(x, saturations); });
}

/// Weights of either width with their scaling.
class Filters {
 public:
  Filters(const Tensor& weights, const Tensor& scaling)
      : weights_(weights.cast(Element::i16)), scaling_(scaling.as<RowScaling>()) {}

  [[nodiscard]] int64_t product(int64_t row, std::span<const int16_t> data, int gain = 0) const {
    return fixed::product(data, &weights_.as<int16_t>()[row * data.size()], scaling_[row], gain);
  }

 private:
  Tensor weights_;
  std::span<const RowScaling> scaling_;
};

/// One step of one sequence.
void advance(const FixedRecurrent& op, const Filters& filters, const int16_t* given,
             std::span<const int16_t> state, int16_t* cell, int16_t* next) {
  const GateTable& table = gate_table();
  const int64_t hidden = std::ssize(state);
  const auto input = [&](int64_t gate, int64_t j) { return op.input_to_gate(given[gate * hidden + j]); };
  const auto past = [&](int64_t gate, int64_t j) { return filters.product(gate * hidden + j, state); };
  const auto sigmoid = [&](int64_t gate, int64_t j) {
    return gate_sigmoid(table, input(gate, j) + past(gate, j));
  };
  std::vector<int16_t> reset;
  for (int64_t j = 0; op.layer.cell == Cell::gru && j < hidden; ++j)
    reset.push_back(static_cast<int16_t>(gated(sigmoid(1, j), state[j])));

  uint64_t saturations = 0;
  for (int64_t j = 0; j < hidden; ++j) {
    int64_t result = 0;
    if (op.layer.cell == Cell::rnn) {
      result = gated(gate_tanh(table, input(0, j) + past(0, j)), op.state_scale);
    } else if (op.layer.cell == Cell::lstm) {
      const int64_t candidate = gate_tanh(table, input(3, j) + past(3, j));
      cell[j] =
          saturate(lstm_cell(sigmoid(2, j), cell[j], sigmoid(0, j), candidate, op.cell_scale), saturations);
      result = gated(gated(sigmoid(1, j), gate_tanh(table, op.cell_to_gate(cell[j]))), op.state_scale);
    } else {
      const int64_t kept = op.layer.cell == Cell::gru ? filters.product(2 * hidden + j, reset)
                                                      : times_fraction(past(2, j), sigmoid(1, j));
      result = gru_state(sigmoid(0, j), state[j], gate_tanh(table, input(2, j) + kept), op.state_scale);
    }
    next[j] = static_cast<int16_t>(result);
  }
}

}  // namespace

Types ToFixed::infer(Operands operands) const {
  require_operands(operands, 1);
  const Type& type = operands[0].type;
  require(type.element == Element::f32 && type.is_static(), "only f32 of a known shape becomes fixed-point");
  Types results{{Element::i16, type.shape}};
  if (raises) results.push_back({Element::i32, {1}});
  return results;
}

int ToFixed::gain_for(float peak) const {
  int gain = 0;
  while (gain < kMaxGain && peak * scale * static_cast<float>(2 << gain) <= INT16_MAX) ++gain;
  return gain;
}

void ToFixed::evaluate(Tensors inputs, Tensors outputs) const {
  float factor = scale;
  if (raises) {
    float peak = 0;
    for (const float x : inputs[0].as<float>()) peak = std::isnan(x) ? INFINITY : std::max(peak, std::abs(x));
    outputs[1].as<int32_t>()[0] = gain_for(peak);
    factor *= static_cast<float>(1 << gain_for(peak));
  }
  std::ranges::transform(inputs[0].as<float>(), outputs[0].as<int16_t>().begin(), [&](float x) {
    x *= factor;
    return static_cast<int16_t>(std::isnan(x) ? 0
                                              : std::nearbyint(std::clamp<float>(x, INT16_MIN, INT16_MAX)));
  });
}

Types Raise::infer(Operands operands) const {
  require_operands(operands, 1);
  const Type& type = operands[0].type;
  require(type.element == Element::i32 && type.is_static() && bits <= kMaxGain, "it cannot raise that");
  return {{Element::i16, type.shape}, {Element::i32, {1}}};
}

int Raise::gain_for(int64_t peak) const {
  int gain = bits;
  while (gain > 0 && round_shift(peak, bits - gain) > INT16_MAX) --gain;
  return gain;
}

void Raise::evaluate(Tensors inputs, Tensors outputs) const {
  int64_t peak = 0;
  for (const int64_t x : inputs[0].as<int32_t>()) peak = std::max(peak, std::abs(x));
  const int gain = outputs[1].as<int32_t>()[0] = gain_for(peak);
  uint64_t saturations = 0;
  std::ranges::transform(inputs[0].as<int32_t>(), outputs[0].as<int16_t>().begin(),
                         [&](int32_t x) { return saturate(round_shift(x, bits - gain), saturations); });
}

Types FromFixed::infer(Operands operands) const {
  require_operands(operands, 1);
  return {{Element::f32, require_fixed(operands[0]).shape}};
}

void FromFixed::evaluate(Tensors inputs, Tensors outputs) const {
  std::ranges::transform(inputs[0].as<int16_t>(), outputs[0].as<float>().begin(),
                         [&](int16_t x) { return static_cast<float>(x) * step; });
}

Types Requantize::infer(Operands operands) const {
  require_gain_after(operands, 1);
  require_shift(std::max(above.shift, below.shift));
  return {require_fixed(operands[0])};
}

void Requantize::evaluate(Tensors inputs, Tensors outputs) const {
  map_values(inputs[0], outputs[0], [&, gain = gain_in(inputs, 1)](int16_t x, uint64_t& saturations) {
    return (*this)(x, gain, saturations);
  });
}

Types PiecewiseLinear::infer(Operands operands) const {
  require_operands(operands, 1);
  const auto is_sane = [](const Segment& segment) {
    constexpr int64_t kLimit = int64_t{1} << 45;
    return std::min(segment.base, segment.slope) > -kLimit && std::max(segment.base, segment.slope) < kLimit;
  };
  require(!segments.empty() && segments.size() <= kMaxSegments && std::ranges::all_of(segments, is_sane),
          "a table has 1 to {} segments of bounded slope", kMaxSegments);
  return {require_fixed(operands[0])};
}

void PiecewiseLinear::evaluate(Tensors inputs, Tensors outputs) const {
  map_values(inputs[0], outputs[0], *this);
}

Types FixedBinary::infer(Operands operands) const {
  require_operands(operands, 2);
  require_shift(shift);
  return {
      {Element::i16, broadcast_shapes(require_fixed(operands[0]).shape, require_fixed(operands[1]).shape)}};
}

void FixedBinary::evaluate(Tensors inputs, Tensors outputs) const {
  const std::span a = inputs[0].as<int16_t>();
  const std::span b = inputs[1].as<int16_t>();
  int16_t* to = outputs[0].as<int16_t>().data();
  uint64_t saturations = 0;
  each_broadcast(outputs[0].shape(), inputs[0].shape(), inputs[1].shape(),
                 [&](int64_t i, int64_t j) { *to++ = (*this)(a[i], b[j], saturations); });
}

Types Magnitude::infer(Operands operands) const {
  require_operands(operands, 2);
  require(require_fixed(operands[0]) == operands[1].type, "the two parts of a magnitude differ in type");
  return {operands[0].type};
}

void Magnitude::evaluate(Tensors inputs, Tensors outputs) const {
  const int16_t* second = inputs[1].as<int16_t>().data();
  map_values(inputs[0], outputs[0], [&](int16_t first, uint64_t& saturations) {
    return saturate(magnitude(first, *second++), saturations);
  });
}

Types FixedPool::infer(Operands operands) const {
  require_operands(operands, 1);
  require_shift(scaler.shift);
  const Type& image = require_fixed(operands[0]);
  const Shape plane = window_positions(pool.window, plane_of(image), pool.overhang);
  return {{Element::i16, {image.shape[0], plane[0], plane[1], image.shape[3]}}};
}

uint64_t FixedPool::apply(const int16_t* from, const Shape& from_shape, int16_t* to,
                          const Shape& to_shape) const {
  constexpr int kFractionBits = 14;  // of an average, until it is scaled
  const Window& window = pool.window;
  const int64_t channels = from_shape[3];
  // Of the taps at one position on one axis: where those inside the data begin, and how many count.
  struct Taps {
    int64_t first = 0;
    int64_t inside = 0;
    int64_t counted = 0;
  };
  const auto taps_at = [&](size_t axis, int64_t position) {
    const Slide slide = Slide::along(window, axis);
    const Interval inside = slide.taps(position, {0, from_shape[axis + 1]});
    return Taps{slide.origin(position) + inside.begin * slide.dilation, inside.end - inside.begin,
                slide.counted_taps(pool.kind, position, from_shape[axis + 1])};
  };
  uint64_t saturations = 0;
  for (int64_t row = 0; row < to_shape[0] * to_shape[1]; ++row) {
    const Taps down = taps_at(0, row % to_shape[1]);
    for (int64_t column = 0; column < to_shape[2]; ++column) {
      const Taps across = taps_at(1, column);
      const int64_t count = std::max<int64_t>(down.counted * across.counted, 1);
      const int64_t corner = (row / to_shape[1] * from_shape[1] + down.first) * from_shape[2] + across.first;
      for (int64_t channel = 0; channel < channels; ++channel) {
        int64_t sum = 0;
        int64_t largest = INT16_MIN;
        for (int64_t y = 0; y < down.inside; ++y) {
          for (int64_t x = 0; x < across.inside; ++x) {
            const int64_t pixel = corner + y * window.dilations[0] * from_shape[2] + x * window.dilations[1];
            sum += from[pixel * channels + channel];
            largest = std::max<int64_t>(largest, from[pixel * channels + channel]);
          }
        }
        const int64_t fine =
            pool.kind == PoolKind::max ? largest << kFractionBits : (sum << kFractionBits) / count;
        *to++ = saturate(round_shift(fine * scaler.multiplier, scaler.shift + kFractionBits), saturations);
      }
    }
  }
  return saturations;
}

void FixedPool::evaluate(Tensors inputs, Tensors outputs) const {
  apply(inputs[0].as<int16_t>().data(), inputs[0].shape(), outputs[0].as<int16_t>().data(),
        outputs[0].shape());
}

Types FixedConv::infer(Operands operands) const {
  require_gain_after(operands, 3);
  const Type& image = require_fixed(operands[0]);
  const Shape plane = window_positions(window, plane_of(image));
  require(window.pad_before == Ints{0, 0} && window.pad_after == Ints{0, 0}, "it takes no padding");
  const int64_t filters = operands[1].type.rank() == 4 ? operands[1].type.shape[0] : 0;
  require(groups > 0 && image.shape[3] % groups == 0 && filters % groups == 0, "the groups do not fit");
  require_rows(operands[1].type, operands[2].type,
               {filters, window.size[0], window.size[1], image.shape[3] / groups});
  return {{wide ? Element::i32 : Element::i16, {image.shape[0], plane[0], plane[1], filters}}};
}

void FixedConv::evaluate(Tensors inputs, Tensors outputs) const {
  const Shape& shape = outputs[0].shape();
  const Ints strides = dense_strides(inputs[0].shape());
  const int64_t channels = inputs[1].shape()[3];
  const int64_t per_group = shape[3] / groups;
  const Filters filters(inputs[1], inputs[2]);
  const int gain = gain_in(inputs, 3);
  const int16_t* from = inputs[0].as<int16_t>().data();
  const Tensor results({Element::i32, shape});
  int32_t* to = results.as<int32_t>().data();
  std::vector<int16_t> patch;
  uint64_t saturations = 0;
  for (int64_t pixel = 0; pixel < shape[0] * shape[1] * shape[2]; ++pixel) {
    const int16_t* corner = from + pixel / (shape[1] * shape[2]) * strides[0] +
                            pixel / shape[2] % shape[1] * window.strides[0] * strides[1] +
                            pixel % shape[2] * window.strides[1] * strides[2];
    for (int64_t group = 0; group < groups; ++group) {
      patch.clear();
      for (int64_t tap = 0; tap < window.size[0] * window.size[1]; ++tap) {
        const int16_t* first = corner + tap / window.size[1] * window.dilations[0] * strides[1] +
                               tap % window.size[1] * window.dilations[1] * strides[2] + group * channels;
        patch.insert(patch.end(), first, first + channels);
      }
      for (int64_t i = 0; i < per_group; ++i) {
        const int64_t sum = filters.product(group * per_group + i, patch, gain);
        *to++ = wide ? static_cast<int32_t>(limits.clip(sum)) : limits(sum, saturations);
      }
    }
  }
  convert(results, outputs[0]);
}

Types FixedRecurrent::infer(Operands operands) const {
  const bool lstm = layer.cell == Cell::lstm;
  require_operands(operands, lstm ? 5 : 4);
  const Type& x = require_fixed(operands[0]);
  const Type& state = require_fixed(operands[3]);
  require(x.rank() == 3 && state.rank() == 2 && x.count() > 0 && x.shape[1] == state.shape[0] &&
              state.shape[1] <= kMaxHidden && x.shape[2] == gate_count(layer.cell) * state.shape[1] &&
              (!lstm || operands[4].type == state),
          "the sequence does not fit the state");
  require_rows(operands[1].type, operands[2].type, {x.shape[2], state.shape[1]});
  require(std::max(input_to_gate.shift, cell_to_gate.shift) <= 30, "a shift is out of range");
  Types results{{Element::i16, {x.shape[0], x.shape[1], state.shape[1]}}};
  if (lstm) results.push_back(state);
  return results;
}

void FixedRecurrent::evaluate(Tensors inputs, Tensors outputs) const {
  const Shape& shape = outputs[0].shape();
  const int64_t hidden = shape[2];
  const Filters filters(inputs[1], inputs[2]);
  if (layer.cell == Cell::lstm) convert(inputs[4], outputs[1]);
  for (int64_t row = 0; row < shape[1]; ++row) {
    std::span state = inputs[3].as<int16_t>().subspan(row * hidden, hidden);
    int16_t* cell = layer.cell == Cell::lstm ? &outputs[1].as<int16_t>()[row * hidden] : nullptr;
    for (int64_t step = 0; step < shape[0]; ++step) {
      const int64_t place = (layer.backwards ? shape[0] - 1 - step : step) * shape[1] + row;
      const std::span next = outputs[0].as<int16_t>().subspan(place * hidden, hidden);
      advance(*this, filters, &inputs[0].as<int16_t>()[place * inputs[0].shape()[2]], state, cell,
              next.data());
      state = next;
    }
  }
}

}  // namespace ops
}  // namespace sluice
