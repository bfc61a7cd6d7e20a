#pragma once

#include "core/graph/ops/narrow.hpp"
#include "core/graph/ops/window.hpp"
#include "devices/cpu/kernels/epilogue.hpp"
#include "devices/cpu/simd/chain.hpp"

// Spatial kernels see [batch, channel, height, width]; a signal with one spatial axis has height 1.

namespace sluice::cpu {

using ops::Slide;

inline const Port kChannelsLast{{1}};

inline bool is_image(const Type& type) { return type.rank() == 3 || type.rank() == 4; }

/// The sizes, or the strides, of an image.
struct Axes {
  int64_t n = 0;
  int64_t c = 0;
  int64_t y = 0;
  int64_t x = 0;

  static Axes sizes(const Shape& shape) {
    return {shape[0], shape[1], shape.size() == 4 ? shape[2] : 1, shape.back()};
  }
  static Axes strides(const Ints& of) { return {of[0], of[1], of.size() == 4 ? of[2] : 0, of.back()}; }
  /// Of strides: the offset of an element.
  [[nodiscard]] int64_t offset(const Axes& at) const { return at.n * n + at.c * c + at.y * y + at.x * x; }
  [[nodiscard]] Axes times(int64_t factor) const { return {n * factor, c * factor, y * factor, x * factor}; }
};

/// A convolution's result, channels last, with its epilogue or its chain.
class ImageResult {
 public:
  /// An operand that the microkernel reads beside each pixel of the result.
  struct Extra {
    size_t operand = 0;
    Axes strides;  ///< in bytes
  };

  /// `adds`: the kernel can add an operand in registers, before its clamp. `sums`: what it gives a chain.
  ImageResult(const Command& command, bool adds, Element sums);

  /// Whether the microkernel leaves nothing of the epilogue to do.
  [[nodiscard]] bool is_finished() const { return epilogue_.empty(); }
  /// Applies the rest of it. Pixels count through an image row by row.
  void finish(const Call& call, int64_t image, Interval channels, Interval pixels) const;
  /// The same for the pixels of `call.spans`, of which there are `count`.
  void finish_spans(const Call& call, int64_t count) const;

  Axes size;
  Axes strides;
  int64_t bytes;              ///< of an element
  std::vector<Extra> extras;  ///< the addend, or the chain's
  std::optional<simd::ChainProgram> chain;
  simd::Clamp clamp;

 private:
  BoundEpilogue epilogue_;
  std::vector<Axes> extra_strides_;
  bool rows_join_;  // each row of the result, and of every extra operand, follows the last without a gap
};

/// The attributes of the Conv or NarrowConv at a site, if it has constant weights and the tuned kernels have
/// its epilogue or chain.
const ops::Conv* tunable_conv(const Site& site);

/// The filters of a convolution from `first` on, with `offsets` within each.
Columns conv_columns(const Tensor& weights, int64_t first, std::span<const int32_t> offsets);

/// What a microkernel on these weights sums in.
inline Element sums_of(Element weights) { return weights == Element::i8 ? Element::i32 : Element::f32; }

/// The byte that pads the data of a convolution.
inline uint8_t padding_of(const Call& call, Element data) {
  return data == Element::u8 ? static_cast<uint8_t>(*call.inputs[ops::NarrowConv::kPadding]) : 0;
}

/// For a convolution whose weights are packed into that many floats and whose result is channels last.
Ports conv_ports(const Site& site, Port data, int64_t packed_floats);

}  // namespace sluice::cpu
