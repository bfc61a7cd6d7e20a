#pragma once

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "core/frame/filter.hpp"
#include "core/frame/sample.hpp"

namespace sluice::test {

/// Where a component lies in its plane.
struct Placement {
  int plane = 0;
  int offset = 0;
  Component component;
};

struct PixelFormat {
  std::string_view name;
  ColourModel model;
  std::vector<Placement> placements;
};

inline const std::vector<PixelFormat>& pixel_formats() {
  using enum ColourModel;
  const auto bytes = [](int stride, int shift_x = 0, int shift_y = 0) {
    return Component{nullptr, 0, stride, shift_x, shift_y};
  };
  const auto words = [](int stride, int shift, int size, int depth, int bit_shift, bool big_endian = false) {
    return Component{nullptr, 0, stride, shift, shift, size, depth, bit_shift, big_endian};
  };
  static const std::vector<PixelFormat> kFormats{
      {"RGB", rgb, {{0, 0, bytes(3)}, {0, 1, bytes(3)}, {0, 2, bytes(3)}}},
      {"xBGR", rgb, {{0, 3, bytes(4)}, {0, 2, bytes(4)}, {0, 1, bytes(4)}}},
      {"RGB16",
       rgb,
       {{0, 0, words(2, 0, 2, 5, 11)}, {0, 0, words(2, 0, 2, 6, 5)}, {0, 0, words(2, 0, 2, 5, 0)}}},
      {"RGBA64",
       rgb,
       {{0, 0, words(8, 0, 2, 16, 0)}, {0, 2, words(8, 0, 2, 16, 0)}, {0, 4, words(8, 0, 2, 16, 0)}}},
      {"I420", yuv, {{0, 0, bytes(1)}, {1, 0, bytes(1, 1, 1)}, {2, 0, bytes(1, 1, 1)}}},
      {"Y41B", yuv, {{0, 0, bytes(1)}, {1, 0, bytes(1, 2)}, {2, 0, bytes(1, 2)}}},
      {"NV12", yuv, {{0, 0, bytes(1)}, {1, 0, bytes(2, 1, 1)}, {1, 1, bytes(2, 1, 1)}}},
      {"UYVY", yuv, {{0, 1, bytes(2)}, {0, 0, bytes(4, 1)}, {0, 2, bytes(4, 1)}}},
      {"P010",
       yuv,
       {{0, 0, words(2, 0, 2, 10, 6)}, {1, 0, words(4, 1, 2, 10, 6)}, {1, 2, words(4, 1, 2, 10, 6)}}},
      {"Y410",
       yuv,
       {{0, 0, words(4, 0, 4, 10, 10)}, {0, 0, words(4, 0, 4, 10, 0)}, {0, 0, words(4, 0, 4, 10, 20)}}},
      {"I420_10BE",
       yuv,
       {{0, 0, words(2, 0, 2, 10, 0, true)},
        {1, 0, words(2, 1, 2, 10, 0, true)},
        {2, 0, words(2, 1, 2, 10, 0, true)}}},
      {"GRAY8", grey, {{0, 0, bytes(1)}}},
      {"GRAY16", grey, {{0, 0, words(2, 0, 2, 16, 0)}}},
  };
  return kFormats;
}

inline const PixelFormat& pixel_format(std::string_view name) {
  const auto& all = pixel_formats();
  return *std::find_if(all.begin(), all.end(),
                       [&](const PixelFormat& format) { return format.name == name; });
}

/// A frame of zeros. Each plane's last sample is followed by a page that faults when read.
class TestFrame {
 public:
  TestFrame(const PixelFormat& format, int width, int height, int row_padding = 0)
      : frame{width, height, format.model} {
    frame.full_range = format.model != ColourModel::yuv;
    std::array<int, 3> row_bytes{};
    for (const auto& [plane, offset, c] : format.placements) {
      row_bytes[plane] =
          std::max(row_bytes[plane], offset + ((width - 1) >> c.shift_x) * c.pixel_stride + c.word_bytes);
    }
    for (const auto& [plane, offset, c] : format.placements) {
      if (planes[plane].empty())
        planes[plane] =
            allocate(((height - 1) >> c.shift_y) * (row_bytes[plane] + row_padding) + row_bytes[plane]);
    }
    for (size_t i = 0; i < format.placements.size(); ++i) {
      const auto& [plane, offset, component] = format.placements[i];
      frame.components[i] = component;
      frame.components[i].data = planes[plane].data() + offset;
      frame.components[i].row_stride = row_bytes[plane] + row_padding;
    }
  }

  void set(int index, int x, int y, uint32_t value) const {
    const Component& c = frame.components[index];
    auto* word =
        const_cast<uint8_t*>(c.data) + (y >> c.shift_y) * c.row_stride + (x >> c.shift_x) * c.pixel_stride;
    for (int i = 0; i < c.word_bytes; ++i) {
      uint8_t& byte = word[c.big_endian ? c.word_bytes - 1 - i : i];
      byte = (byte & ~(((1U << c.depth) - 1) << c.bit_shift >> 8 * i)) | (value << c.bit_shift >> 8 * i);
    }
  }

  void fill_with_noise(uint32_t seed) {
    for (auto& plane : planes) {
      for (uint8_t& byte : plane) byte = (seed = seed * 1664525 + 1013904223) >> 24;
    }
  }

  [[nodiscard]] Rect whole() const { return {0, 0, frame.width, frame.height}; }

  Frame frame;
  std::array<std::span<uint8_t>, 3> planes;

 private:
  std::span<uint8_t> allocate(size_t bytes) {
    const auto page = static_cast<size_t>(getpagesize());
    const size_t usable = (bytes + page - 1) / page * page;
    void* start = mmap(nullptr, usable + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mappings_.emplace_back(start, [size = usable + page](void* memory) { munmap(memory, size); });
    mprotect(start, usable, PROT_READ | PROT_WRITE);
    return {static_cast<uint8_t*>(start) + usable - bytes, bytes};
  }

  std::vector<std::shared_ptr<void>> mappings_;
};

/// Turns, shears and tilts what falls on a target of up to 50 pixels, so that some of it is beyond the
/// source.
inline Warp random_warp(const Rect& source, const std::function<int(int, int)>& pick) {
  const auto share = [&] { return pick(-100, 100) / 100.0; };
  const double x = source.x + source.width * (0.5 + share() / 2);
  const double y = source.y + source.height * (0.5 + share() / 2);
  const Homography tilt{{share(), share(), 0, share(), share(), 0, share() / 200, share() / 200, 1}};
  return {Homography::scaling(1, 1, {x, y}) * tilt, pick(0, 1) == 1};
}

/// What the plain sampler gives, as [height, width, channels].
inline std::vector<float> sampled(const ops::Sample& sample, const Sampling& sampling) {
  std::vector<float> pixels(sample.height * sample.width * sample.channels());
  sample_frame(sample, sampling, {pixels.data(), 1, sample.width * sample.channels(), sample.channels()},
               {0, sample.height});
  return pixels;
}

/// Whether a sampler's values are the plain sampler's, for a sample that scales by at most 1. A filter that
/// rounds to bytes may round the other way in a few places.
inline testing::AssertionResult matches_plain(ops::Filter filter, std::span<const float> values,
                                              std::span<const float> plain) {
  constexpr float kTolerance = 0.05F;
  if (values.size() != plain.size()) return testing::AssertionFailure() << "the sizes differ";
  size_t roundings_left = works_on_bytes(filter) ? 3 + plain.size() / 100 : 0;
  for (size_t i = 0; i < plain.size(); ++i) {
    const float difference = std::abs(values[i] - plain[i]);
    if (difference <= kTolerance || (difference <= 2 + kTolerance && roundings_left-- > 0)) continue;
    return testing::AssertionFailure() << values[i] << " is not " << plain[i] << ", at " << i;
  }
  return testing::AssertionSuccess();
}

}  // namespace sluice::test
