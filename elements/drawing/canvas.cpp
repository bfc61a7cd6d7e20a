#include "elements/drawing/canvas.hpp"

#include <algorithm>
#include <cmath>
#include <opencv2/imgproc.hpp>

#include "core/frame/sample.hpp"
#include "core/media/results/geometry.hpp"

namespace sluice::drawing {
namespace {

constexpr uint32_t kOpaque = 255;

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

uint8_t* address_of(const Component& component, int column, int row) {
  return const_cast<uint8_t*>(component.data) + row * component.row_stride +
         ptrdiff_t{column} * component.pixel_stride;
}

uint32_t mix(uint32_t code, uint32_t old, uint32_t opacity) {
  return (code * opacity + old * (kOpaque - opacity) + kOpaque / 2) / kOpaque;
}

bool is_byte(const Component& component) { return component.word_bytes == 1 && component.depth == 8; }

/// Leaves the other bits of the sample's word, which may belong to other components, as they are.
void blend_word(const Component& component, uint8_t* bytes, uint32_t code, uint32_t opacity) {
  const auto position = [&](int byte) {
    return 8 * (component.big_endian ? component.word_bytes - 1 - byte : byte);
  };
  uint32_t word = 0;
  for (int byte = 0; byte < component.word_bytes; ++byte) word |= uint32_t{bytes[byte]} << position(byte);
  const uint32_t mask = (1U << component.depth) - 1;
  const uint32_t old = (word >> component.bit_shift) & mask;
  const uint32_t mixed = mix(code, old, opacity);
  word = (word & ~(mask << component.bit_shift)) | (mixed << component.bit_shift);
  for (int byte = 0; byte < component.word_bytes; ++byte) {
    bytes[byte] = static_cast<uint8_t>(word >> position(byte));
  }
}

/// The mean over `pixels`, which one sample stands for, of a coverage laid over `area`.
uint32_t mean_coverage(std::span<const uint8_t> coverage, const Rect& area, const Rect& pixels) {
  uint32_t sum = 0;
  for (int y = std::max(pixels.y - area.y, 0); y < std::min(pixels.y - area.y + pixels.height, area.height);
       ++y) {
    for (int x = std::max(pixels.x - area.x, 0); x < std::min(pixels.x - area.x + pixels.width, area.width);
         ++x)
      sum += coverage[static_cast<size_t>(ptrdiff_t{y} * area.width + x)];
  }
  return sum / static_cast<uint32_t>(pixels.width * pixels.height);
}

/// The samples of a component that stand for any of these pixels.
Rect samples_of(const Component& component, const Rect& pixels) {
  const int x = pixels.x >> component.shift_x;
  const int y = pixels.y >> component.shift_y;
  return {x, y, ((pixels.x + pixels.width - 1) >> component.shift_x) - x + 1,
          ((pixels.y + pixels.height - 1) >> component.shift_y) - y + 1};
}

/// Blends `code_at(column, row)` into `samples`, by a coverage laid over `area`.
template <class Codes>
void blend(const Component component, const Rect samples, const Rect area, Canvas::Coverage coverage,
           Codes code_at) {
  const int across = component.shift_x;
  const int down = component.shift_y;
  for (int row = samples.y; row < samples.y + samples.height; ++row) {
    for (int column = samples.x; column < samples.x + samples.width; ++column) {
      uint32_t opacity = kOpaque;
      if (!coverage.empty()) {
        opacity =
            across == 0 && down == 0
                ? coverage[static_cast<size_t>(ptrdiff_t{row - area.y} * area.width + column - area.x)]
                : mean_coverage(coverage, area, {column << across, row << down, 1 << across, 1 << down});
      }
      if (opacity == 0) continue;
      uint8_t* const bytes = address_of(component, column, row);
      if (is_byte(component)) {
        *bytes = static_cast<uint8_t>(mix(code_at(column, row), *bytes, opacity));
      } else {
        blend_word(component, bytes, code_at(column, row), opacity);
      }
    }
  }
}

}  // namespace

std::span<const Component> Canvas::components() const {
  return std::span(frame_.components).first(frame_.model == ColourModel::grey ? 1 : 3);
}

Rect Canvas::clip(const Rect& area) const {
  const Rect shown = clipped(area, frame_);
  return shown.width > 0 && shown.height > 0 ? shown : Rect{};
}

void Canvas::paint(const Rect& area, Colour colour, Coverage coverage) const {
  const Rect shown = clip(area);
  if (shown.width == 0) return;
  for (size_t index = 0; index < components().size(); ++index) {
    const Component& component = components()[index];
    const uint32_t code = code_of(colour, frame_, index);
    blend(component, samples_of(component, shown), area, coverage, [code](int, int) { return code; });
  }
}

void Canvas::paste(const Rect& area, const cv::Mat& picture) const {
  const Rect shown = clip(area);
  if (shown.width == 0) return;
  cv::Mat alpha;
  cv::extractChannel(picture, alpha, 3);
  for (size_t index = 0; index < components().size(); ++index) {
    const Component& component = components()[index];
    const uint32_t black = code_of({}, frame_, index);
    blend(component, samples_of(component, shown), area, {alpha.data, alpha.total()},
          [&](int column, int row) {
            const auto& pixel = picture.at<cv::Vec4b>(std::max((row << component.shift_y) - area.y, 0),
                                                      std::max((column << component.shift_x) - area.x, 0));
            return (pixel[0] | pixel[1] | pixel[2]) == 0
                       ? black
                       : code_of({pixel[2], pixel[1], pixel[0]}, frame_, index);
          });
  }
}

void Canvas::blur(const Rect& area, int grain, Coverage coverage) const {
  const Rect shown = clip(area);
  if (shown.width == 0) return;
  const cv::Size cells(std::max(shown.width / grain, 1), std::max(shown.height / grain, 1));
  for (const Component& component : components()) {
    const Rect samples = samples_of(component, shown);
    cv::Mat_<uint16_t> values(samples.height, samples.width);
    for (int row = 0; row < samples.height; ++row) {
      for (int column = 0; column < samples.width; ++column) {
        const uint8_t* bytes = address_of(component, samples.x + column, samples.y + row);
        values(row, column) =
            static_cast<uint16_t>(is_byte(component) ? *bytes : read_sample(component, bytes));
      }
    }
    cv::Mat means;
    cv::resize(values, means, cells, 0, 0, cv::INTER_AREA);
    cv::resize(means, values, values.size(), 0, 0, cv::INTER_LINEAR);
    blend(component, samples, area, coverage,
          [&](int column, int row) { return uint32_t{values(row - samples.y, column - samples.x)}; });
  }
}

}  // namespace sluice::drawing
