#include "devices/opencl/kernels/frames.hpp"

#include <algorithm>
#include <cstring>

#include "core/base/error.hpp"
#include "core/frame/filter.hpp"
#include "core/frame/sample.hpp"
#include "devices/opencl/kernels/kernels.hpp"

namespace sluice::opencl {
namespace {

constexpr std::string_view kSampleSource =
#include "devices/opencl/kernels/sample.cl.inc"
    ;

// sample.cl mirrors these three.
struct PackedComponent {
  int32_t origin, row_stride, pixel_stride, shift_x, shift_y, word_bytes, big_endian, bit_shift, mask;
};

/// A FilterTable for the model's pixels from `begin` to `end`. Its two arrays lie at these offsets.
struct PackedTable {
  int32_t begin, end, taps, first, weights;
};

struct Header {
  ColourMatrix matrix;
  std::array<PackedComponent, 3> components;
  PackedTable x, y;
  int32_t swap_axes;
};

/// The bytes of a component's first sampled row.
struct RowBytes {
  const uint8_t* begin;
  const uint8_t* end;
};

RowBytes first_row(const Component& c, const Rect& source) {
  const uint8_t* row = c.data + (source.y >> c.shift_y) * c.row_stride;
  return {row + ptrdiff_t{source.x >> c.shift_x} * c.pixel_stride,
          row + ptrdiff_t{(source.x + source.width - 1) >> c.shift_x} * c.pixel_stride + c.word_bytes};
}

bool share_a_plane(const Component& a, const Component& b) {
  const auto distance = std::abs(reinterpret_cast<intptr_t>(a.data) - reinterpret_cast<intptr_t>(b.data));
  return a.row_stride == b.row_stride && a.shift_y == b.shift_y &&
         distance < std::max(a.pixel_stride, b.pixel_stride);
}

/// Copies the sampled rectangle of each plane to `destination + size`, and returns the new size.
size_t pack_planes(const Sampling& sampling, Header& header, std::byte* destination, size_t size) {
  const Rect& source = sampling.source;
  std::array components = sampling.frame.components;
  if (sampling.frame.model == ColourModel::grey) components.fill(components[0]);
  std::array<bool, 3> packed{};
  for (size_t lead = 0; lead < components.size(); ++lead) {
    if (packed[lead]) continue;
    const Component& plane = components[lead];
    std::vector<size_t> members;
    RowBytes bytes = first_row(plane, source);
    for (size_t i = lead; i < components.size(); ++i) {
      if (packed[i] || !share_a_plane(plane, components[i])) continue;
      const RowBytes own = first_row(components[i], source);
      bytes = {std::min(bytes.begin, own.begin), std::max(bytes.end, own.end)};
      members.push_back(i);
      packed[i] = true;
    }
    const ptrdiff_t length = bytes.end - bytes.begin;
    const int top = source.y >> plane.shift_y;
    const int rows = ((source.y + source.height - 1) >> plane.shift_y) - top + 1;
    for (const size_t i : members) {
      const Component& c = components[i];
      const ptrdiff_t origin =
          static_cast<ptrdiff_t>(size) - top * length + (c.data + top * c.row_stride - bytes.begin);
      header.components[i] = {static_cast<int32_t>(origin),
                              static_cast<int32_t>(length),
                              c.pixel_stride,
                              c.shift_x,
                              c.shift_y,
                              c.word_bytes,
                              c.big_endian ? 1 : 0,
                              c.bit_shift,
                              (1 << c.depth) - 1};
    }
    for (int row = 0; destination != nullptr && row < rows; ++row)
      std::memcpy(destination + size + row * length, bytes.begin + row * plane.row_stride, length);
    size += rows * length;
  }
  return size;
}

/// Copies the table to `destination + size`, and adds its bytes to `size`.
PackedTable pack_table(const FilterTable& table, Interval pixels, std::byte* destination, size_t& size) {
  const auto append = [&](const auto& values) {
    const std::span bytes = std::as_bytes(std::span(values));
    const size_t offset = (size + 3) / 4 * 4;
    if (destination != nullptr) std::ranges::copy(bytes, destination + offset);
    size = offset + bytes.size();
    return static_cast<int32_t>(offset);
  };
  return {static_cast<int32_t>(pixels.begin), static_cast<int32_t>(pixels.end), table.taps,
          append(table.first), append(table.weights)};
}

Launch generate(KernelSource& source, size_t /*variant*/) {
  const ops::Sample& sample = *source.command.op.as<ops::Sample>();
  const auto define_three = [&](std::string_view name, const std::array<float, 3>& values) {
    source.define(name, fmt::format("(float3)({}, {}, {})", source.real(values[0]), source.real(values[1]),
                                    source.real(values[2])));
  };
  define_three("PAD_LEVELS", sample.pad_level);
  define_three("MEANS", sample.mean);
  define_three("SCALES", sample.scale);
  define_three("GREY_SHARES", kGreyShares);
  source.define_number("PICTURES", sample.batch);
  source.define_number("CHANNELS", sample.channels());
  source.define_number("HEIGHT", sample.height);
  source.define_number("WIDTH", sample.width);
  source.define_number("REVERSED", sample.order == ops::ChannelOrder::bgr ? 1 : 0);
  source.define_literal("MOST_TAPS", sample.filter == ops::Filter::bilinear ? 2 : INT32_MAX);
  source.define_literal("ON_BYTES", works_on_bytes(sample.filter) ? 1 : 0);
  source.define("ROUNDING_BIAS", fmt::format("{}f", kRoundingBias));
  source.define_epilogue(
      {source.command.outputs[0].shape(), {{"picture", {0}}, {"channel", {1}}, {"y", {2}}, {"x", {3}}}});
  const int64_t threads = source.default_group_size();
  return source.finish(kSampleSource, divide_up(sample.batch * sample.height * sample.width, threads),
                       threads, Extra::frames);
}

}  // namespace

const Kernel kSampleKernel{"sample", accept_any<ops::Sample>, generate};

size_t pack_frames(const ops::Sample& sample, std::span<const Sampling> frames, std::byte* destination) {
  const Sampling absent;
  size_t size = sample.batch * sizeof(Header);
  for (int64_t picture = 0; picture < sample.batch; ++picture) {
    const Sampling& sampling = picture < std::ssize(frames) ? frames[picture] : absent;
    const PictureMap map = picture_map(sampling);
    const Interval along_x = map.x.covered({0, map.swap_axes ? sample.height : sample.width});
    const Interval along_y = map.y.covered({0, map.swap_axes ? sample.width : sample.height});
    const PictureFilter filter = picture_filter(sample.filter, map, along_x, along_y);
    Header header{.matrix = colour_matrix(sampling.frame),
                  .x = pack_table(filter.x, along_x, destination, size),
                  .y = pack_table(filter.y, along_y, destination, size),
                  .swap_axes = map.swap_axes ? 1 : 0};
    if (sampling.source.width > 0 && sampling.source.height > 0)
      size = pack_planes(sampling, header, destination, size);
    if (destination != nullptr) std::memcpy(destination + picture * sizeof header, &header, sizeof header);
  }
  require(size <= INT32_MAX, "the frames of one batch take {} bytes; an OpenCL device takes 2 GiB", size);
  return size;
}

}  // namespace sluice::opencl
