#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/graph/ops/indexing.hpp"
#include "core/import/onnx/call.hpp"

// Audio front ends. A Fourier transform is a product with a constant matrix.

namespace sluice::onnx {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr int64_t kMaxTransformLength = 4096;  // the matrix grows with the square
constexpr int64_t kMaxWindowLength = 1 << 20;

struct Transform {
  int64_t length = 0;
  bool inverse = false;
  bool onesided = false;  ///< the spectrum has only its first half, and the signal is real

  [[nodiscard]] int64_t half() const { return length / 2 + 1; }
  [[nodiscard]] bool gives_real() const { return inverse && onesided; }
};

/// [points * parts in, points out * parts out], where the parts are real and imaginary.
Tensor transform_matrix(const Transform& how, int64_t points, int64_t parts) {
  const int64_t results = how.onesided && !how.inverse ? how.half() : how.length;
  const int64_t result_parts = how.gives_real() ? 1 : 2;
  const auto length = static_cast<double>(how.length);
  std::vector<double> cosines;
  std::vector<double> sines;
  for (int64_t step = 0; step < how.length; ++step) {
    const double angle = (how.inverse ? kTurn : -kTurn) * static_cast<double>(step) / length;
    cosines.push_back(4 * step % how.length == 0 ? std::round(std::cos(angle)) : std::cos(angle));
    sines.push_back(4 * step % how.length == 0 ? std::round(std::sin(angle)) : std::sin(angle));
  }
  Tensor matrix({Element::f64, {points * parts, results * result_parts}});
  auto entry = matrix.as<double>().begin();
  for (int64_t point = 0; point < points; ++point) {
    const bool stands_for_two = how.gives_real() && point != 0 && 2 * point != how.length;
    const double gain = (stands_for_two ? 2 : 1) / (how.inverse ? length : 1);
    for (int64_t part = 0; part < parts; ++part) {
      for (int64_t result = 0; result < results; ++result) {
        const int64_t step = point * result % how.length;
        *entry++ = gain * (part == 0 ? cosines[step] : -sines[step]);
        if (result_parts == 2) *entry++ = gain * (part == 0 ? sines[step] : cosines[step]);
      }
    }
  }
  return matrix;
}

/// Over the last axis but one; the last holds the parts.
Expr transform(Expr x, const Transform& how) {
  require(how.length >= 1 && how.length <= kMaxTransformLength,
          "a transform of length {} is not supported; the limit is {}", how.length, kMaxTransformLength);
  const Shape outer = axes_between(known_shape(x), 0, x.axis(-2));
  const int64_t parts = x.size(-1);
  require(parts == 1 || parts == 2, "the last axis has size {}, not 1 for real or 2 for complex", parts);
  const int64_t points = std::min(x.size(-2), how.gives_real() ? how.half() : how.length);
  const Expr rows = reshape(slice(x, -2, 0, points), {element_count(outer), points * parts});
  const Expr y = matmul(rows, x.with(transform_matrix(how, points, parts).cast(x.element())));
  const int64_t result_parts = how.gives_real() ? 1 : 2;
  return reshape(y, joined(outer, {y.size(1) / result_parts, result_parts}));
}

Results dft(const Call& call) {
  const Expr x = call[0];
  const int64_t axis =
      x.axis(call.optional(2) ? call.const_integer(2) : call.integer("axis", call.opset() < 20 ? 1 : -2));
  require(axis != x.rank() - 1, "the last axis holds real and imaginary parts");
  Transform how{x.size(axis), call.flag("inverse"), call.flag("onesided")};
  if (how.gives_real()) how.length = 2 * (how.length - 1);
  if (call.optional(1)) how.length = call.const_integer(1);
  return swap_axes(transform(swap_axes(x, axis, -2), how), axis, -2);
}

Results stft(const Call& call) {
  const Expr signal = call[0].rank() == 2 ? unsqueeze(call[0], {2}) : call[0];
  require(signal.rank() == 3, "the signal must be [batch, samples, parts]");
  const int64_t samples = known_shape(signal)[1];
  const int64_t step = call.const_integer(1);
  const int64_t length = call.optional(3)   ? call.const_integer(3)
                         : call.optional(2) ? call[2].size(0)
                                            : samples;
  require(step >= 1 && length >= 1 && length <= samples, "frames of {} in steps of {} do not fit {} samples",
          length, step, samples);
  const Expr starts = arange(signal, (samples - length) / step + 1) * static_cast<double>(step);
  Expr frames = gather(signal, unsqueeze(starts, {1}) + arange(signal, length), 1);
  if (call.optional(2)) frames = frames * reshape(call[2], {length, 1});
  return transform(frames, {length, false, call.flag("onesided", true)});
}

Expr in_output_type(const Call& call, const Tensor& values) {
  return call.constant(values.cast(call.element("output_datatype", Element::f32)));
}

/// a0 - a1 cos(t) + a2 cos(2t)
Expr cosine_window(const Call& call, double a0, double a1, double a2) {
  const int64_t size = call.const_integer(0);
  require(size >= 0 && size <= kMaxWindowLength, "a window cannot have {} samples", size);
  const auto period = static_cast<double>(call.flag("periodic", true) ? size : size - 1);
  const Tensor window({Element::f64, {size}});
  double index = 0;
  for (double& value : window.as<double>()) {
    const double angle = kTurn * index / period;
    value = a0 - a1 * std::cos(angle) + a2 * std::cos(2 * angle);
    index += 1;
  }
  return in_output_type(call, window);
}

/// Triangles whose corners are whole bins, evenly spaced in mels.
Results mel_weights(const Call& call) {
  const int64_t bands = call.const_integer(0);
  const int64_t length = call.const_integer(1);
  require(bands >= 0 && bands <= kMaxTransformLength && length >= 1 && length <= kMaxWindowLength,
          "cannot make {} bands for a transform of length {}", bands, length);
  const int64_t bins = length / 2 + 1;
  const double low = std::log1p(call.const_number(3) / 700);
  const double step = (std::log1p(call.const_number(4) / 700) - low) / static_cast<double>(bands + 2);
  Ints corners;
  for (const int64_t index : counting(0, bands + 2)) {
    const double hertz = 700 * std::expm1(low + step * static_cast<double>(index));
    const double bin = std::floor(static_cast<double>(length + 1) * hertz / call.const_number(2));
    require(step >= 0 && bin >= 0 && bin < static_cast<double>(bins), "the bands lie outside the spectrum");
    corners.push_back(static_cast<int64_t>(bin));
  }
  const Tensor matrix({Element::f64, {bins, bands}});
  const auto weights = matrix.as<double>();
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t peak = corners[band + 1];
    for (int64_t bin = corners[band]; bin <= corners[band + 2]; ++bin) {
      const int64_t foot = corners[bin < peak ? band : band + 2];
      weights[bin * bands + band] =
          bin == peak ? 1 : static_cast<double>(bin - foot) / static_cast<double>(peak - foot);
    }
  }
  return in_output_type(call, matrix);
}

}  // namespace

Converters signal_converters() {
  using C = const Call&;
  using R = Results;
  return {
      {"BlackmanWindow", [](C c) -> R { return cosine_window(c, 0.42, 0.5, 0.08); }},
      {"DFT", dft},
      {"HammingWindow", [](C c) -> R { return cosine_window(c, 25.0 / 46, 21.0 / 46, 0); }},
      {"HannWindow", [](C c) -> R { return cosine_window(c, 0.5, 0.5, 0); }},
      {"MelWeightMatrix", mel_weights},
      {"STFT", stft},
  };
}

}  // namespace sluice::onnx
