#include "devices/lowpower/passes/constants.hpp"

#include "devices/lowpower/passes/scales.hpp"

namespace sluice::lowpower {
namespace {

using namespace fixed;

/// One row of weights.
class Row {
 public:
  Row(std::span<const float> weights, float bias, double top, double data_scale)
      : weights_(weights), bias_(bias), data_scale_(data_scale) {
    constexpr double kTiny = 1e-30;
    double largest = kTiny;
    double widest_span = kTiny;
    double all = kTiny;
    for (size_t begin = 0; begin < weights.size(); begin += kSpan) {
      double sum = 0;
      for (const float weight : weights.subspan(begin, std::min<size_t>(kSpan, weights.size() - begin))) {
        sum += std::abs(weight);
        largest = std::max<double>(largest, std::abs(weight));
      }
      widest_span = std::max(widest_span, sum);
      all += sum;
    }
    // Rounding adds at most a half to each weight.
    finest_weights_ = std::min(top / largest, (kMaxWeightSum - kSpan / 2.0) / widest_span);
    const double worst = all * kFullScale / data_scale + std::abs(bias);
    finest_result_ = std::min(0x1p30 / worst, data_scale * finest_weights_ * (kOne - 1) / kOne);
  }

  /// The finest scale at which the total, with the bias, stays well within 32 bits.
  [[nodiscard]] double finest_result() const { return finest_result_; }

  /// The multiplier is a whole number, and the weights' scale gives way to make it exact.
  RowScaling quantise(double result_scale, int16_t* to) const {
    constexpr int kMaxShift = 28;
    const int shift = std::clamp(std::ilogb(finest_result_ / result_scale), 0, kMaxShift);
    const double total_scale = std::ldexp(result_scale, shift);
    const double exact = total_scale * kOne / data_scale_;
    const double multiplier = std::clamp<double>(std::ceil(exact / finest_weights_), 1, kOne - 1);
    for (const float weight : weights_)
      *to++ = static_cast<int16_t>(std::lrint(weight * (exact / multiplier)));
    return {static_cast<int32_t>(multiplier),
            static_cast<int32_t>(std::lrint(bias_ * total_scale) + ((1 << shift) >> 1)), shift};
  }

 private:
  std::span<const float> weights_;
  double bias_;
  double data_scale_;
  double finest_weights_;
  double finest_result_;
};

/// Each segment starts on the curve, and goes on for as long as some slope keeps it within `tolerance`. Gives
/// up past kMaxSegments.
std::vector<Segment> segments_within(std::span<const float> curve, double tolerance) {
  std::vector<Segment> segments;
  for (size_t start = 0; start < curve.size() && segments.size() <= kMaxSegments;) {
    double least = -INFINITY;
    double most = INFINITY;
    size_t end = start + 1;
    for (; end < curve.size(); ++end) {
      const double rise = curve[end] - curve[start];
      const double per_step = 1 / static_cast<double>(end - start);
      const double low = std::max(least, (rise - tolerance) * per_step);
      const double high = std::min(most, (rise + tolerance) * per_step);
      if (low > high) break;
      least = low;
      most = high;
    }
    const auto in_bits = [](double x) { return std::llround(std::ldexp(x, Segment::kFractionBits)); };
    segments.push_back({static_cast<int16_t>(static_cast<int32_t>(start) + INT16_MIN), in_bits(curve[start]),
                        end == start + 1 ? 0 : in_bits((least + most) / 2)});
    start = end;
  }
  return segments;
}

}  // namespace

Scaler scaler_for(double ratio, int bits) {
  const int most_shift = bits > 15 ? 46 : 30;
  const int shift = ratio == 0 ? 0 : std::clamp(bits - 1 - std::ilogb(ratio), 0, most_shift);
  const double top = std::ldexp(1, bits);
  return {static_cast<int32_t>(std::lrint(std::clamp(std::ldexp(ratio, shift), -top, top))),
          static_cast<uint8_t>(shift)};
}

Limits limits_for(double low, double high, double scale) {
  const auto scaled = [&](double x) {
    return static_cast<int32_t>(std::clamp<double>(std::round(x * scale), INT32_MIN, INT32_MAX));
  };
  return {scaled(low), scaled(high)};
}

Rows quantise_rows(const Weights& weights, Element element, double data_scale, double result_scale) {
  const size_t count = weights.bias.size();
  const size_t depth = weights.rows.count() / count;
  std::vector<Row> rows;
  for (size_t i = 0; i < count; ++i) {
    rows.emplace_back(weights.rows.as<float>().subspan(i * depth, depth), weights.bias[i],
                      element == Element::i8 ? INT8_MAX : INT16_MAX, data_scale);
    result_scale = std::min(result_scale, rows.back().finest_result());
  }
  const Tensor integers({Element::i16, weights.rows.shape()});
  const Tensor scaling({Element::i32, {std::ssize(rows), 3}});
  for (size_t i = 0; i < count; ++i)
    scaling.as<RowScaling>()[i] = rows[i].quantise(result_scale, &integers.as<int16_t>()[i * depth]);
  return {integers.cast(element), scaling, result_scale};
}

std::optional<Table> fit_table(const ops::Unary& function, double data_scale, double result_scale) {
  const Tensor points({Element::f32, {1 << 16}});
  for (int32_t level = INT16_MIN; float& point : points.as<float>())
    point = static_cast<float>(level++ / data_scale);
  const Tensor curve = Op(function).run({&points, 1})[0];
  // What is out of range or undefined lies far enough out to saturate, and so to be counted.
  constexpr double kBeyond = kFullScale * (1 + 2 * kMaxTableError);
  for (float& y : curve.as<float>())
    y = static_cast<float>(std::isnan(y) ? -kBeyond : std::clamp(y * result_scale, -kBeyond, kBeyond));
  constexpr double kRounding = 0.51;
  for (double tolerance = 0.25; tolerance + kRounding <= kMaxTableError * kFullScale;) {
    std::vector<Segment> segments = segments_within(curve.as<float>(), tolerance);
    if (segments.size() <= kMaxSegments)
      return Table{{std::move(segments)}, (tolerance + kRounding) / kFullScale};
    tolerance *= 2;
  }
  return std::nullopt;
}

}  // namespace sluice::lowpower
