#include "core/frame/plane_scaler.hpp"
#include "core/media/transform/painters.hpp"

namespace sluice {
namespace {

/// Adds `gain` times a component's samples, which are counted as the plane has them.
void add_samples(const Component& component, int x, int y, float gain, std::span<float> values) {
  const uint8_t* word = component.data + y * component.row_stride + ptrdiff_t{x} * component.pixel_stride;
  const bool is_byte = component.word_bytes == 1 && component.depth == 8;
  for (float& value : values) {
    value += gain * static_cast<float>(is_byte ? *word : read_sample(component, word));
    word += component.pixel_stride;
  }
}

/// One of two planes that hold the source's colours: U or V, or else red or blue less green.
PlaneScaler::ReadRow chroma_of(const Frame& source, size_t plane) {
  return [&source, plane, matrix = colour_matrix(source)](int x, int y, std::span<float> values) {
    std::ranges::fill(values, 0.0F);
    if (source.model == ColourModel::yuv) return add_samples(source.components[1 + plane], x, y, 1, values);
    add_samples(source.components[2 * plane], x, y, matrix[2 * plane][2 * plane], values);
    add_samples(source.components[1], x, y, -matrix[1][1], values);
  };
}

/// From the model's value and those two planes. Each colour keeps its distance from grey.
ColourMatrix with_luma(const FloatPixels& luma, const Frame& source) {
  const ColourMatrix own = source.model == ColourModel::yuv ? colour_matrix(source)
                                                            : ColourMatrix{{{0, 1, 0, 0}, {}, {0, 0, 1, 0}}};
  ColourMatrix matrix{};
  for (size_t colour = 0; colour < 3; ++colour) {
    for (size_t term = 1; term < 4; ++term)
      matrix[colour][term] =
          own[colour][term] -
          (kGreyShares[0] * own[0][term] + kGreyShares[1] * own[1][term] + kGreyShares[2] * own[2][term]);
    matrix[colour][0] = luma.to_rgb[0][0];
    matrix[colour][3] += luma.to_rgb[0][3];
  }
  return matrix;
}

}  // namespace

bool paint_luma(const FloatPixels& luma, const Frame& source, int scale, const Frame& canvas,
                const Rect& area) {
  const auto enlarged = [&](int size, int shift) {
    const int samples = ((size - 1) >> shift) + 1;
    return AxisMap{0, samples, 0, (samples << shift) * scale};
  };
  const Component& chroma = source.components[1];
  const PictureFilter filter = picture_filter(
      ops::Filter::bicubic, {enlarged(source.width, chroma.shift_x), enlarged(source.height, chroma.shift_y)},
      {area.x, area.x + area.width}, {area.y, area.y + area.height});
  std::array scalers{PlaneScaler(filter, chroma_of(source, 0)), PlaneScaler(filter, chroma_of(source, 1))};
  const ptrdiff_t plane = kPaintedRows * luma.row_stride;
  std::vector<float> rows(2 * plane);
  FloatPixels pixels{{nullptr, rows.data(), &rows[plane]}, luma.row_stride, 1, with_luma(luma, source)};
  bool finite = true;
  for (int top = 0; top < area.height; top += kPaintedRows) {
    const int count = std::min(kPaintedRows, area.height - top);
    for (ptrdiff_t c = 0; c < 2; ++c) {
      for (int y = 0; y < count; ++y) scalers[c].write_row(top + y, &rows[c * plane + y * luma.row_stride]);
    }
    pixels.data[0] = luma.data[0] + top * luma.row_stride;
    finite &= store_pixels(pixels, canvas, {area.x, area.y + top, area.width, count});
  }
  return finite;
}

}  // namespace sluice
