#include "core/frame/image.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "core/frame/sample.hpp"

namespace sluice {
namespace {

bool is_plain_rgb(const Frame& frame) {
  const auto& [red, green, blue] = frame.components;
  return frame.model == ColourModel::rgb && frame.full_range && red.pixel_stride == 3 && red.depth == 8 &&
         green.data == red.data + 1 && blue.data == red.data + 2;
}

void read_row(const Component& component, int y, std::vector<int>& values) {
  const uint8_t* row = component.data + (y >> component.shift_y) * component.row_stride;
  const bool bytes = component.word_bytes == 1 && component.depth == 8;
  for (ptrdiff_t x = 0; x < std::ssize(values); ++x) {
    const uint8_t* word = row + (x >> component.shift_x) * component.pixel_stride;
    values[x] = bytes ? *word : read_sample(component, word);
  }
}

}  // namespace

Image Image::blank(int width, int height) {
  const auto memory = std::make_shared<std::vector<uint8_t>>(size_t{3} * width * height);
  return {width, height, ptrdiff_t{3} * width, {memory, memory->data()}};
}

Image Image::of(const Frame& frame) {
  Image image = blank(frame.width, frame.height);
  image.orientation = frame.orientation;
  const ColourMatrix matrix = colour_matrix(frame);
  std::array<std::vector<int>, 3> values;
  values.fill(std::vector<int>(frame.width));
  for (int y = 0; y < frame.height; ++y) {
    uint8_t* row = image.pixels.get() + y * image.stride;
    if (is_plain_rgb(frame)) {
      std::memcpy(row, frame.components[0].data + y * frame.components[0].row_stride, image.stride);
      continue;
    }
    for (size_t c = 0; c < (frame.model == ColourModel::grey ? 1 : 3); ++c)
      read_row(frame.components[c], y, values[c]);
    for (size_t c = 0; c < 3; ++c) {
      constexpr int kFractionBits = 20;
      const auto fixed = [&](size_t term) {
        return static_cast<int>(std::ldexp(matrix[c][term], kFractionBits));
      };
      const std::array factors{fixed(0), fixed(1), fixed(2), fixed(3) + (1 << (kFractionBits - 1))};
      for (size_t x = 0; x < values[0].size(); ++x) {
        const int sum =
            factors[3] + factors[0] * values[0][x] + factors[1] * values[1][x] + factors[2] * values[2][x];
        row[3 * x + c] = static_cast<uint8_t>(std::clamp(sum >> kFractionBits, 0, 255));
      }
    }
  }
  return image;
}

Frame Image::frame() const {
  Frame frame{.width = width,
              .height = height,
              .model = ColourModel::rgb,
              .full_range = true,
              .orientation = orientation};
  for (const uint8_t* data = pixels.get(); Component & component : frame.components)
    component = {data++, stride, 3};
  return frame;
}

Image Image::upright() const {
  if (orientation == Orientation::upright) return *this;
  const Turn turn = turn_of(orientation);
  Image turned = turn.swap_axes ? blank(height, width) : blank(width, height);
  const ptrdiff_t x_step = turn.swap_axes ? turned.stride : 3;
  const ptrdiff_t y_step = turn.swap_axes ? 3 : turned.stride;
  for (ptrdiff_t y = 0; y < height; ++y) {
    uint8_t* line = turned.pixels.get() + (turn.reverse_y ? height - 1 - y : y) * y_step;
    for (ptrdiff_t x = 0; x < width; ++x)
      std::memcpy(line + (turn.reverse_x ? width - 1 - x : x) * x_step, pixels.get() + y * stride + 3 * x, 3);
  }
  return turned;
}

}  // namespace sluice
