#include <cmath>
#include <numbers>

#include "core/import/fourier.hpp"
#include "core/import/onnx/call.hpp"

// Audio front ends.

namespace sluice::onnx {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr int64_t kMaxMelBands = 4096;
constexpr int64_t kMaxWindowLength = 1 << 20;

Results dft(const Call& call) {
  const Expr x = call[0];
  const int64_t axis =
      x.axis(call.optional(2) ? call.const_integer(2) : call.integer("axis", call.opset() < 20 ? 1 : -2));
  Transform how{x.size(axis), call.flag("inverse"), call.flag("onesided")};
  if (how.gives_real()) how.length = 2 * (how.length - 1);
  if (call.optional(1)) how.length = call.const_integer(1);
  return fourier_transform(x, axis, how);
}

Results stft(const Call& call) {
  const Expr signal = call[0].rank() == 2 ? unsqueeze(call[0], {2}) : call[0];
  require(signal.rank() == 3, "the signal must be [batch, samples, parts]");
  const int64_t length = call.optional(3)   ? call.const_integer(3)
                         : call.optional(2) ? call[2].size(0)
                                            : signal.size(1);
  Expr frames = split_into_frames(signal, 1, length, call.const_integer(1));
  if (call.optional(2)) frames = frames * reshape(call[2], {length, 1});
  return fourier_transform(frames, 2, {length, false, call.flag("onesided", true)});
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
  require(bands >= 0 && bands <= kMaxMelBands && length >= 1 && length <= kMaxWindowLength,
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
