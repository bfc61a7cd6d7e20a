#include "core/import/fourier.hpp"
#include "core/import/openvino/call.hpp"

// Fourier transforms. A complex tensor has a last axis for its real and imaginary parts.

namespace sluice::openvino {
namespace {

/// Inputs: the data, the axes, and perhaps a length for each, where -1 is the axis's own. The spectrum of a
/// real signal is halved along the last axis of the list.
template <bool kInverse, bool kReal>
Results dft(const Call& call) {
  Expr x = kReal && !kInverse ? unsqueeze(call[0], {-1}) : call[0];
  const Ints axes = resolve_axes(call.const_ints(1), x.rank() - 1);
  const Ints lengths = call.optional(2) ? call.const_ints(2) : Ints(axes.size(), -1);
  require(!axes.empty() && lengths.size() == axes.size(), "there are {} axes and {} lengths", axes.size(),
          lengths.size());
  for (size_t turn = 0; turn < axes.size(); ++turn) {
    // The halved axis is the one at which the signal is real: first on the way in, and last on the way back.
    const size_t i = kInverse ? turn : axes.size() - 1 - turn;
    Transform how{x.size(axes[i]), kInverse, kReal && i + 1 == axes.size()};
    if (how.gives_real()) how.length = 2 * (how.length - 1);
    if (lengths[i] != -1) how.length = lengths[i];
    x = fourier_transform(x, axes[i], how);
  }
  return kReal && kInverse ? squeeze(x, {-1}) : x;
}

/// Inputs: the signal, the window, and the frames' length and step. A short window lies in a frame's middle.
Results stft(const Call& call) {
  const int64_t length = call.const_integer(2);
  const Expr frames = split_into_frames(call[0], -1, length, call.const_integer(3));
  const Shape window = call.input_shape(1);
  require(window.size() == 1 && window[0] <= length, "a window of {} does not fit frames of {}",
          to_string(window), length);
  const int64_t spare = length - window[0];
  const Expr windowed = frames * pad(call[1], {spare / 2}, {spare - spare / 2});
  const Expr spectra = fourier_transform(unsqueeze(windowed, {-1}), -2, {.length = length, .onesided = true});
  return call->flag("transpose_frames") ? swap_axes(spectra, -3, -2) : spectra;
}

}  // namespace

Converters signal_converters() {
  return {
      {"DFT", dft<false, false>},  //
      {"IDFT", dft<true, false>},  //
      {"IRDFT", dft<true, true>},  //
      {"RDFT", dft<false, true>},  //
      {"STFT", stft},
  };
}

}  // namespace sluice::openvino
