#include "core/frame/sample.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "core/frame/filter.hpp"

namespace sluice {
namespace {

using Levels = std::array<float, 3>;

/// Turns a component's value into a level: `(value - zero) * gain`.
struct Range {
  float zero = 0;
  float gain = 1;
};

Range range_of(const Component& component, bool full_range, bool is_chroma) {
  const float step = std::ldexp(1.0F, component.depth - 8);
  if (full_range) return {is_chroma ? 128 * step : 0, 255 / (256 * step - 1)};
  return is_chroma ? Range{128 * step, 255 / (224 * step)} : Range{16 * step, 255 / (219 * step)};
}

/// One pixel's taps along a stored axis.
struct Footprint {
  int first;
  std::span<const float> weights;
};

Footprint footprint(const FilterTable& table, int64_t pixel) {
  return {table.first[pixel], table.weights_of(pixel)};
}

Levels components_at(const Frame& frame, int x, int y) {
  Levels values{};
  for (size_t c = 0; c < (frame.model == ColourModel::grey ? 1 : 3); ++c) {
    const Component& component = frame.components[c];
    const ptrdiff_t offset = (y >> component.shift_y) * component.row_stride +
                             ptrdiff_t{x >> component.shift_x} * component.pixel_stride;
    values[c] = static_cast<float>(read_sample(component, component.data + offset));
  }
  return values;
}

Levels to_rgb(const ColourMatrix& matrix, const Levels& values) {
  Levels rgb{};
  for (size_t c = 0; c < 3; ++c) {
    const auto& row = matrix[c];
    rgb[c] = std::clamp(row[0] * values[0] + row[1] * values[1] + row[2] * values[2] + row[3], 0.0F, 255.0F);
  }
  return rgb;
}

Levels to_bytes(const Levels& levels) { return {to_byte(levels[0]), to_byte(levels[1]), to_byte(levels[2])}; }

/// The weighted sum of what `at` gives for each of the taps' positions.
template <class At>
Levels weighted_sum(const Footprint& taps, At at) {
  std::array<double, 3> sums{};
  for (int position = taps.first; const double weight : taps.weights) {
    const Levels values = at(position++);
    for (size_t c = 0; c < 3; ++c) sums[c] += weight * values[c];
  }
  return {static_cast<float>(sums[0]), static_cast<float>(sums[1]), static_cast<float>(sums[2])};
}

Levels rgb_at(ops::Filter filter, const Frame& frame, const ColourMatrix& matrix, const Footprint& across,
              const Footprint& down) {
  if (!works_on_bytes(filter)) {
    const auto row = [&](int y) {
      return weighted_sum(across, [&](int x) { return components_at(frame, x, y); });
    };
    return to_rgb(matrix, weighted_sum(down, row));
  }
  const auto row = [&](int y) {
    return to_bytes(
        weighted_sum(across, [&](int x) { return to_bytes(to_rgb(matrix, components_at(frame, x, y))); }));
  };
  return to_bytes(weighted_sum(down, row));
}

Levels warped_rgb(const Sampling& sampling, const ColourMatrix& matrix, Position at) {
  const Rect& source = sampling.source;
  const auto taps = [](double position, int begin, int size, std::array<float, 2>& weights) {
    position = std::clamp(position, 0.0, size - 1.0);
    const int first = static_cast<int>(position);
    weights = {static_cast<float>(first + 1 - position), static_cast<float>(position - first)};
    return Footprint{begin + first, std::span(weights).first(first + 1 < size ? 2 : 1)};
  };
  std::array<float, 2> across{};
  std::array<float, 2> down{};
  return rgb_at(ops::Filter::bilinear, sampling.frame, matrix, taps(at.x, source.x, source.width, across),
                taps(at.y, source.y, source.height, down));
}

Levels in_order(const Levels& rgb, ops::ChannelOrder order) {
  if (order == ops::ChannelOrder::rgb) return rgb;
  if (order == ops::ChannelOrder::bgr) return {rgb[2], rgb[1], rgb[0]};
  return {kGreyShares[0] * rgb[0] + kGreyShares[1] * rgb[1] + kGreyShares[2] * rgb[2]};
}

/// How much of a warped pixel is of the frame, and not padding.
float coverage(const Sampling& sampling, Position at) {
  const auto along = [](double position, int size) {
    return std::clamp(std::min(position + 1, size - position), 0.0, 1.0);
  };
  if (sampling.warp.value().repeats_edge) return 1;
  return static_cast<float>(along(at.x, sampling.source.width) * along(at.y, sampling.source.height));
}

bool holds(Interval range, int64_t pixel) { return pixel >= range.begin && pixel < range.end; }

}  // namespace

Turn turn_of(Orientation orientation) {
  switch (orientation) {
    case Orientation::upright: break;
    case Orientation::rotate_90: return {.reverse_y = true, .swap_axes = true};
    case Orientation::rotate_180: return {.reverse_x = true, .reverse_y = true};
    case Orientation::rotate_270: return {.reverse_x = true, .swap_axes = true};
    case Orientation::mirror: return {.reverse_x = true};
    case Orientation::flip: return {.reverse_y = true};
    case Orientation::transpose: return {.swap_axes = true};
    case Orientation::transverse: return {.reverse_x = true, .reverse_y = true, .swap_axes = true};
  }
  return {};
}

Interval AxisMap::covered(Interval range) const {
  if (source_size <= 0 || target_size <= 0) return {range.begin, range.begin};
  return {std::clamp<int64_t>(target_begin, range.begin, range.end),
          std::clamp(int64_t{target_begin} + target_size, range.begin, range.end)};
}

Taps AxisMap::taps(int64_t pixel) const {
  const double centre = static_cast<double>(pixel - target_begin) + 0.5;
  const double along = reversed ? target_size - centre : centre;
  const double position = std::clamp(along * source_size / target_size - 0.5, 0.0, source_size - 1.0);
  const int first = static_cast<int>(position);
  return {source_begin + first, source_begin + std::min(first + 1, source_size - 1),
          static_cast<float>(position - first)};
}

int AxisMap::nearest(int64_t pixel) const {
  const auto position =
      static_cast<int>((2 * (pixel - target_begin) + 1) * source_size / (2 * int64_t{target_size}));
  return source_begin + (reversed ? source_size - 1 - position : position);
}

float AxisMap::to_stored(float coordinate) const {
  const double share = std::clamp((double{coordinate} - target_begin) / std::max(target_size, 1), 0.0, 1.0);
  return static_cast<float>(source_begin + (reversed ? 1 - share : share) * source_size);
}

PictureMap picture_map(const Sampling& sampling) {
  const Turn turn = sampling.warp ? Turn{} : turn_of(sampling.frame.orientation);
  const Rect& from = sampling.source;
  const Rect& target = sampling.target;
  const Rect to = turn.swap_axes ? Rect{target.y, target.x, target.height, target.width} : target;
  return {{from.x, from.width, to.x, to.width, turn.reverse_x},
          {from.y, from.height, to.y, to.height, turn.reverse_y},
          turn.swap_axes};
}

Homography warp_by_index(const Sampling& sampling) {
  const Warp& warp = sampling.warp.value();
  const double middle = warp.as_mediapipe ? 0 : 0.5;
  return Homography::scaling(1, 1, {-middle - sampling.source.x, -middle - sampling.source.y}) *
         warp.to_stored * Homography::scaling(1, 1, {middle, middle});
}

std::vector<PlaneRows> planes_of(const Frame& frame, const Rect& part) {
  std::vector<PlaneRows> planes;
  for (size_t index = 0; index < (frame.model == ColourModel::grey ? 1 : 3); ++index) {
    const Component& c = frame.components[index];
    const uint8_t* row = c.data + (part.y >> c.shift_y) * c.row_stride;
    const uint8_t* begin = row + ptrdiff_t{part.x >> c.shift_x} * c.pixel_stride;
    const uint8_t* end =
        row + ptrdiff_t{(part.x + part.width - 1) >> c.shift_x} * c.pixel_stride + c.word_bytes;
    auto plane = std::ranges::find_if(planes, [&](const PlaneRows& known) {
      const Component& lead = frame.components[known.components[0]];
      const auto distance =
          std::abs(reinterpret_cast<intptr_t>(lead.data) - reinterpret_cast<intptr_t>(c.data));
      return lead.row_stride == c.row_stride && lead.shift_y == c.shift_y &&
             distance < std::max(lead.pixel_stride, c.pixel_stride);
    });
    if (plane == planes.end()) {
      const int rows = ((part.y + part.height - 1) >> c.shift_y) - (part.y >> c.shift_y) + 1;
      plane = planes.insert(planes.end(), {{}, begin, c.row_stride, 0, rows});
    }
    end = std::max(end, plane->first + plane->row_bytes);
    plane->first = std::min(plane->first, begin);
    plane->row_bytes = static_cast<size_t>(end - plane->first);
    plane->components.push_back(index);
  }
  return planes;
}

int read_sample(const Component& component, const uint8_t* word) {
  uint32_t bits = 0;
  for (int i = 0; i < component.word_bytes; ++i) {
    bits = bits << 8U | word[component.big_endian ? i : component.word_bytes - 1 - i];
  }
  return static_cast<int>(bits >> component.bit_shift & ((1U << component.depth) - 1));
}

ColourMatrix colour_matrix(const Frame& frame) {
  ColourMatrix matrix{{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}}};
  if (frame.model == ColourModel::grey) matrix.fill({1, 0, 0, 0});
  if (frame.model == ColourModel::yuv) {
    const float red = 2 * (1 - frame.kr);
    const float blue = 2 * (1 - frame.kb);
    const float kg = 1 - frame.kr - frame.kb;
    matrix = {{{1, 0, red, 0}, {1, -blue * frame.kb / kg, -red * frame.kr / kg, 0}, {1, blue, 0, 0}}};
  }
  for (size_t c = 0; c < 3; ++c) {
    const Range range =
        range_of(frame.components[c], frame.full_range, frame.model == ColourModel::yuv && c > 0);
    for (auto& row : matrix) {
      row[c] *= range.gain;
      row[3] -= row[c] * range.zero;
    }
  }
  return matrix;
}

ColourMatrix component_matrix(const Frame& frame) {
  ColourMatrix matrix{{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}}};
  if (frame.model == ColourModel::grey) matrix.fill({kGreyShares[0], kGreyShares[1], kGreyShares[2], 0});
  if (frame.model == ColourModel::yuv) {
    const float red = 2 * (1 - frame.kr);
    const float blue = 2 * (1 - frame.kb);
    const float kg = 1 - frame.kr - frame.kb;
    matrix = {{{frame.kr, kg, frame.kb, 0},
               {-frame.kr / blue, -kg / blue, 0.5F, 0},
               {0.5F, -kg / red, -frame.kb / red, 0}}};
  }
  for (size_t c = 0; c < 3; ++c) {
    const Range range =
        range_of(frame.components[c], frame.full_range, frame.model == ColourModel::yuv && c > 0);
    for (float& share : matrix[c]) share /= range.gain;
    matrix[c][3] = range.zero;
  }
  return matrix;
}

void sample_frame(const ops::Sample& sample, const Sampling& sampling, const SampleTarget& target,
                  Interval rows) {
  const PictureMap map = picture_map(sampling);
  const ColourMatrix matrix = colour_matrix(sampling.frame);
  const Interval along_x = map.x.covered(map.swap_axes ? rows : Interval{0, sample.width});
  const Interval along_y = map.y.covered(map.swap_axes ? Interval{0, sample.width} : rows);
  const PictureFilter filter =
      sampling.warp ? PictureFilter{} : picture_filter(sample.filter, map, along_x, along_y);
  const Homography warp = sampling.warp ? warp_by_index(sampling) : Homography{};
  const auto levels_at = [&](int64_t x, int64_t y) {
    if (!holds(along_x, x) || !holds(along_y, y)) return sample.pad_level;
    if (!sampling.warp) {
      return in_order(rgb_at(sample.filter, sampling.frame, matrix, footprint(filter.x, x - along_x.begin),
                             footprint(filter.y, y - along_y.begin)),
                      sample.order);
    }
    const bool rounds = sampling.warp->as_mediapipe;
    Position at = warp({static_cast<double>(x), static_cast<double>(y)});
    if (rounds) at = {std::rint(at.x * kWarpSteps) / kWarpSteps, std::rint(at.y * kWarpSteps) / kWarpSteps};
    Levels levels = in_order(warped_rgb(sampling, matrix, at), sample.order);
    for (size_t c = 0; c < 3; ++c) {
      levels[c] = std::lerp(sample.pad_level[c], levels[c], coverage(sampling, at));
      if (rounds) levels[c] = std::floor(levels[c] + kWarpRoundingBias);
    }
    return levels;
  };
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t column = 0; column < sample.width; ++column) {
      const Levels levels = map.swap_axes ? levels_at(row, column) : levels_at(column, row);
      float* pixel = target.data + row * target.row_stride + column * target.pixel_stride;
      for (int64_t c = 0; c < sample.channels(); ++c) {
        pixel[c * target.channel_stride] = (levels[c] - sample.mean[c]) * sample.scale[c];
      }
    }
  }
}

}  // namespace sluice
