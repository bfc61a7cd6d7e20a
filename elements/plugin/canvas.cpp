#include "elements/plugin/canvas.hpp"

#include <algorithm>
#include <cmath>

namespace sluice::gst {
namespace {

constexpr uint32_t kOpaque = 255;

Rect intersection(const Rect& one, const Rect& other) {
  const int x = std::max(one.x, other.x);
  const int y = std::max(one.y, other.y);
  return {x, y, std::min(one.x + one.width, other.x + other.width) - x,
          std::min(one.y + one.height, other.y + other.height) - y};
}

/// The value that component `index` of the frame has for a colour.
uint32_t code_of(Colour colour, const Frame& frame, size_t index) {
  const auto level = [&](size_t channel) { return static_cast<float>(colour[channel]) / 255; };
  const float luma = frame.kr * level(0) + (1 - frame.kr - frame.kb) * level(1) + frame.kb * level(2);
  const float steps = std::ldexp(1.0F, frame.components[index].depth);
  float code = 0;
  if (frame.model == ColourModel::yuv && index > 0) {
    const float chroma =
        index == 1 ? (level(2) - luma) / (2 * (1 - frame.kb)) : (level(0) - luma) / (2 * (1 - frame.kr));
    code = steps / 2 + chroma * (frame.full_range ? steps - 1 : steps * 224 / 256);
  } else {
    const float value = frame.model == ColourModel::rgb ? level(index) : luma;
    code = frame.full_range ? value * (steps - 1) : (16 + value * 219) * steps / 256;
  }
  return static_cast<uint32_t>(std::lround(std::clamp(code, 0.0F, steps - 1)));
}

/// Leaves the other bits of the sample's word, which may belong to other components, as they are.
void blend(const Component& component, int column, int row, uint32_t code, uint32_t opacity) {
  uint8_t* const bytes = const_cast<uint8_t*>(component.data) + row * component.row_stride +
                         ptrdiff_t{column} * component.pixel_stride;
  const auto position = [&](int byte) {
    return 8 * (component.big_endian ? component.word_bytes - 1 - byte : byte);
  };
  uint32_t word = 0;
  for (int byte = 0; byte < component.word_bytes; ++byte) word |= uint32_t{bytes[byte]} << position(byte);
  const uint32_t mask = (1U << component.depth) - 1;
  const uint32_t old = (word >> component.bit_shift) & mask;
  const uint32_t mixed = (code * opacity + old * (kOpaque - opacity) + kOpaque / 2) / kOpaque;
  word = (word & ~(mask << component.bit_shift)) | (mixed << component.bit_shift);
  for (int byte = 0; byte < component.word_bytes; ++byte) {
    bytes[byte] = static_cast<uint8_t>(word >> position(byte));
  }
}

/// The mean over `pixels`, which one sample stands for, of a coverage laid over `area`.
uint32_t mean_coverage(std::span<const uint8_t> coverage, const Rect& area, const Rect& pixels) {
  const Rect both = intersection(area, pixels);
  uint32_t sum = 0;
  for (int y = both.y; y < both.y + both.height; ++y) {
    const ptrdiff_t start = ptrdiff_t{y - area.y} * area.width + (both.x - area.x);
    for (const uint8_t value :
         coverage.subspan(static_cast<size_t>(start), static_cast<size_t>(both.width))) {
      sum += value;
    }
  }
  return sum / static_cast<uint32_t>(pixels.width * pixels.height);
}

}  // namespace

void Canvas::paint(const Rect& area, Colour colour, std::span<const uint8_t> coverage) const {
  const Rect shown = intersection(area, {0, 0, frame_.width, frame_.height});
  if (shown.width <= 0 || shown.height <= 0) return;
  for (size_t index = 0; index < (frame_.model == ColourModel::grey ? 1 : 3); ++index) {
    const Component& component = frame_.components[index];
    const uint32_t code = code_of(colour, frame_, index);
    const int across = component.shift_x;
    const int down = component.shift_y;
    for (int row = shown.y >> down; row <= (shown.y + shown.height - 1) >> down; ++row) {
      for (int column = shown.x >> across; column <= (shown.x + shown.width - 1) >> across; ++column) {
        const Rect pixels{column << across, row << down, 1 << across, 1 << down};
        blend(component, column, row, code,
              coverage.empty() ? kOpaque : mean_coverage(coverage, area, pixels));
      }
    }
  }
}

}  // namespace sluice::gst
