#pragma once

#include <array>

#include "core/graph/op.hpp"

namespace sluice::ops {

enum class ChannelOrder : uint8_t { rgb, bgr, grey };
constexpr ChannelOrder last_value(ChannelOrder /*tag*/) { return ChannelOrder::grey; }

/// How a picture is resized. Each is defined by the library that models are published with.
enum class Filter : uint8_t {
  bilinear,              ///< OpenCV's INTER_LINEAR
  area,                  ///< OpenCV's INTER_AREA
  bicubic,               ///< OpenCV's INTER_CUBIC
  antialiased_bilinear,  ///< Pillow's BILINEAR
  antialiased_bicubic,   ///< Pillow's BICUBIC
  nearest,               ///< Pillow's NEAREST
};
constexpr Filter last_value(Filter /*tag*/) { return Filter::nearest; }

/// Samples video frames into f32[batch, channels, height, width], as `(level - mean) * scale` with
/// levels in 0..255. It has no operands: the frames and their geometry come with each request, so only
/// a device can run it. The three arrays are in the model's channel order.
struct Sample {
  static constexpr std::string_view kName = "Sample";
  int64_t batch = 1;
  int64_t height = 0;
  int64_t width = 0;
  ChannelOrder order = ChannelOrder::rgb;
  std::array<float, 3> mean{0, 0, 0};
  std::array<float, 3> scale{1, 1, 1};
  std::array<float, 3> pad_level{0, 0, 0};  ///< the level wherever no picture falls
  Filter filter = Filter::bilinear;

  [[nodiscard]] int64_t channels() const { return order == ChannelOrder::grey ? 1 : 3; }
  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
};

}  // namespace sluice::ops
