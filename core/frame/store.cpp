#include "core/frame/store.hpp"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/frame/store.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sluice::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int kMostLanes = 16;
/// The pixels of a row that are done at once, in the first-level cache.
constexpr int kStrip = 512;

using Floats = hn::CappedTag<float, kMostLanes>;
using Vector = hn::Vec<Floats>;
using Line = std::array<float, kStrip + 2 * kMostLanes>;
using ByteLine = std::array<uint8_t, kStrip + kMostLanes>;

struct Triple {
  Vector first;
  Vector second;
  Vector third;
};

HWY_INLINE Vector mixed(const std::array<float, 4>& row, const Triple& values) {
  const Floats floats;
  const auto one = hn::MulAdd(hn::Set(floats, row[0]), values.first, hn::Set(floats, row[3]));
  return hn::MulAdd(hn::Set(floats, row[2]), values.third,
                    hn::MulAdd(hn::Set(floats, row[1]), values.second, one));
}

HWY_INLINE Vector level(Vector value) {
  return hn::Min(hn::Max(value, hn::Zero(Floats())), hn::Set(Floats(), 255));
}

HWY_INLINE void store_bytes(Vector levels, uint8_t* to) {
  const hn::Rebind<uint8_t, Floats> bytes;
  hn::StoreU(hn::DemoteTo(bytes, hn::NearestInt(levels)), bytes, to);
}

HWY_INLINE Triple load(const std::array<const float*, 3>& from, int stride, ptrdiff_t pixel) {
  const Floats floats;
  if (stride == 1)
    return {hn::LoadU(floats, from[0] + pixel), hn::LoadU(floats, from[1] + pixel),
            hn::LoadU(floats, from[2] + pixel)};
  Triple values;
  hn::LoadInterleaved3(floats, from[0] + 3 * pixel, values.first, values.second, values.third);
  return values;
}

/// Fewer than a vector's pixels, and then the last of them again.
Triple load_end(const std::array<const float*, 3>& from, int stride, ptrdiff_t pixel, int count) {
  std::array<std::array<float, kMostLanes>, 3> held;
  for (size_t c = 0; c < 3; ++c) {
    for (int i = 0; i < kMostLanes; ++i) held[c][i] = from[c][(pixel + std::min(i, count - 1)) * stride];
  }
  return load({held[0].data(), held[1].data(), held[2].data()}, 1, 0);
}

/// Writes a strip of an area, row by row.
class StripWriter {
 public:
  StripWriter(const Frame& frame, const ColourMatrix& to_rgb, int x, int count)
      : frame_(frame),
        to_rgb_(to_rgb),
        to_components_(component_matrix(frame)),
        x_(x),
        count_(count),
        is_subsampled_(frame.model == ColourModel::yuv && frame.components[1].shift_x != 0) {}

  /// `is_last` says that no row of the area follows.
  bool write(const std::array<const float*, 3>& from, int stride, int y, bool is_last) {
    const bool shares_chroma = is_subsampled_ && frame_.components[1].shift_y != 0;
    const bool adds = shares_chroma && y % 2 == 1;
    const bool is_rgb = frame_.model == ColourModel::rgb && frame_.full_range;
    const bool finite = is_rgb ? convert<true>(from, stride, adds) : convert<false>(from, stride, adds);
    if (frame_.model == ColourModel::rgb && frame_.components[0].pixel_stride > 1) {
      interleave_rgb(y);
      return finite;
    }
    std::memcpy(start_of(0, y), bytes_[0].data(), count_);
    if (frame_.model == ColourModel::grey || (shares_chroma && !adds && !is_last)) return finite;
    if (is_subsampled_) halve_chroma(adds ? 0.25F : 0.5F);
    write_chroma(y, is_subsampled_ ? (count_ + 1) / 2 : count_);
    return finite;
  }

 private:
  template <bool kIsRgb>
  bool convert(const std::array<const float*, 3> from, int stride, bool adds) {
    // Copies, which the stores cannot alias.
    const ColourMatrix to_rgb = to_rgb_;
    const ColourMatrix to_components = to_components_;
    const int count = count_;
    const bool is_subsampled = is_subsampled_;
    const Floats floats;
    const int lanes = static_cast<int>(hn::Lanes(floats));
    auto zeros = hn::Zero(floats);  // unless a value is not finite
    for (int i = 0; i < count; i += lanes) {
      const Triple given =
          HWY_LIKELY(i + lanes <= count) ? load(from, stride, i) : load_end(from, stride, i, count - i);
      const auto red = mixed(to_rgb[0], given);
      zeros = hn::Add(zeros, hn::Sub(red, red));
      Triple values{level(red), level(mixed(to_rgb[1], given)), level(mixed(to_rgb[2], given))};
      if (!kIsRgb)
        values = {mixed(to_components[0], values), mixed(to_components[1], values),
                  mixed(to_components[2], values)};
      store_bytes(values.first, &bytes_[0][i]);
      if (kIsRgb || !is_subsampled) {
        store_bytes(values.second, &bytes_[1][i]);
        store_bytes(values.third, &bytes_[2][i]);
      } else {
        hn::StoreU(adds ? hn::Add(values.second, hn::LoadU(floats, &sums_[0][i])) : values.second, floats,
                   &sums_[0][i]);
        hn::StoreU(adds ? hn::Add(values.third, hn::LoadU(floats, &sums_[1][i])) : values.third, floats,
                   &sums_[1][i]);
      }
    }
    return hn::AllTrue(floats, hn::Eq(zeros, hn::Zero(floats)));
  }

  void halve_chroma(float share) {
    const Floats floats;
    const int lanes = static_cast<int>(hn::Lanes(floats));
    for (size_t c = 0; c < 2; ++c) {
      sums_[c][count_] = sums_[c][count_ - 1];
      for (int i = 0; 2 * i < count_; i += lanes) {
        Vector even;
        Vector odd;
        hn::LoadInterleaved2(floats, &sums_[c][2 * ptrdiff_t{i}], even, odd);
        store_bytes(hn::Mul(hn::Add(even, odd), hn::Set(floats, share)), &bytes_[c + 1][i]);
      }
    }
  }

  [[nodiscard]] uint8_t* start_of(size_t index, int y) const {
    const Component& c = frame_.components[index];
    return const_cast<uint8_t*>(c.data) + (y >> c.shift_y) * c.row_stride +
           ptrdiff_t{x_ >> c.shift_x} * c.pixel_stride;
  }

  void write_chroma(int y, int count) const {
    if (frame_.components[1].pixel_stride == 1) {
      for (const size_t c : {1, 2}) std::memcpy(start_of(c, y), bytes_[c].data(), count);
      return;
    }
    const hn::ScalableTag<uint8_t> bytes;
    const auto lanes = static_cast<ptrdiff_t>(hn::Lanes(bytes));
    const size_t lead = frame_.components[1].data < frame_.components[2].data ? 1 : 2;
    const ByteLine& first = bytes_[lead];
    const ByteLine& second = bytes_[3 - lead];
    uint8_t* to = start_of(lead, y);
    ptrdiff_t i = 0;
    for (; i + lanes <= count; i += lanes)
      hn::StoreInterleaved2(hn::LoadU(bytes, &first[i]), hn::LoadU(bytes, &second[i]), bytes, to + 2 * i);
    for (; i < count; ++i) {
      to[2 * i] = first[i];
      to[2 * i + 1] = second[i];
    }
  }

  void interleave_rgb(int y) const {
    const hn::CappedTag<uint8_t, 32> bytes;
    const auto lanes = static_cast<ptrdiff_t>(hn::Lanes(bytes));
    const size_t lead = frame_.components[0].data < frame_.components[2].data ? 0 : 2;
    const ByteLine& first = bytes_[lead];
    const ByteLine& third = bytes_[2 - lead];
    const ptrdiff_t count = count_;
    const ptrdiff_t stride = frame_.components[0].pixel_stride;
    uint8_t* to = start_of(lead, y);
    for (ptrdiff_t next = 0; next < count && count >= lanes; next += lanes) {
      const ptrdiff_t i = std::min(next, count - lanes);
      const std::array one{hn::LoadU(bytes, &first[i]), hn::LoadU(bytes, &bytes_[1][i]),
                           hn::LoadU(bytes, &third[i])};
      if (stride == 3) {
        hn::StoreInterleaved3(one[0], one[1], one[2], bytes, to + 3 * i);
      } else {
        hn::StoreInterleaved4(one[0], one[1], one[2], hn::Set(bytes, 255), bytes, to + 4 * i);
      }
    }
    for (ptrdiff_t i = 0; i < count && count < lanes; ++i)
      std::memcpy(to + stride * i, std::array<uint8_t, 4>{first[i], bytes_[1][i], third[i], 255}.data(),
                  stride);
  }

  const Frame& frame_;
  ColourMatrix to_rgb_;
  ColourMatrix to_components_;
  int x_;
  int count_;
  bool is_subsampled_;
  std::array<ByteLine, 3> bytes_{};
  std::array<Line, 2> sums_{};  ///< of chroma, over the rows that share it
};

}  // namespace

bool store_strips(const FloatPixels& pixels, const Frame& frame, const Rect& area) {
  bool finite = true;
  for (int x = 0; x < area.width; x += kStrip) {
    StripWriter writer(frame, pixels.to_rgb, area.x + x, std::min(kStrip, area.width - x));
    for (int y = 0; y < area.height; ++y) {
      std::array from = pixels.data;
      for (const float*& row : from) row += y * pixels.row_stride + ptrdiff_t{x} * pixels.pixel_stride;
      finite &= writer.write(from, pixels.pixel_stride, area.y + y, y + 1 == area.height);
    }
  }
  return finite;
}

}  // namespace sluice::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice {

HWY_EXPORT(store_strips);

bool store_pixels(const FloatPixels& pixels, const Frame& frame, const Rect& area) {
  return HWY_DYNAMIC_DISPATCH(store_strips)(pixels, frame, area);
}

}  // namespace sluice
#endif
