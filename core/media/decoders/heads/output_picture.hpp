#pragma once

#include <optional>

#include "core/frame/store.hpp"
#include "core/media/decoders/heads/planes.hpp"

namespace sluice {

/// How a model's output is shown as video: the [transform] table of its description.
struct OutputPicture {
  enum class Kind : uint8_t { picture, depth, inverse_depth, flow };

  Kind kind = Kind::picture;
  size_t output = 0;
  int channels = 3;
  bool interleaved = false;
  /// The frame is fitted to the model, and the output, as a DenseMap, stretched back over it. Otherwise the
  /// model sees each of the frame's pixels, on tiles.
  bool is_resized = false;
  int scale = 1;               ///< on tiles: the output's pixels to one of the input's, each way
  std::optional<int> overlap;  ///< on tiles: the pixels around a place that the model looks at
  ColourMatrix to_rgb{};       ///< of a picture
  std::vector<double>
      extremes;  ///< of a map: the values at the ends of its colours; empty for each frame's own

  /// Of an output with this shape.
  [[nodiscard]] PlaneSize size_of(const Shape& shape) const;
  /// `values` is one picture's part of the output, in f32.
  [[nodiscard]] FloatPixels pixels_of(const Tensor& values) const;
};

}  // namespace sluice
