#include "devices/opencl/kernels/frames.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/frame/filter.hpp"
#include "core/frame/sample.hpp"
#include "devices/opencl/kernels/kernels.hpp"

namespace sluice::opencl {
namespace {

constexpr std::string_view kSampleSource =
#include "devices/opencl/kernels/sample.cl.inc"
    ;

// sample.cl mirrors these four.
struct PackedComponent {
  int32_t origin, row_stride, pixel_stride, shift_x, shift_y, word_bytes, big_endian, bit_shift, mask;
};

/// A FilterTable for the model's pixels from `begin` to `end`. Its two arrays lie at these offsets.
struct PackedTable {
  int32_t begin, end, taps, first, weights;
};

/// `warp_by_index`, and the source. A width of 0 means that the picture is not warped.
struct PackedWarp {
  std::array<float, 9> rows;
  int32_t x, y, width, height, repeats_edge, rounds;
};

struct Header {
  ColourMatrix matrix;
  std::array<PackedComponent, 3> components;
  PackedTable x, y;
  int32_t swap_axes;
  PackedWarp warp;
};

/// Finds room at the layout's end for the sampled rectangle of each plane.
void place_planes(const PlacedPicture& picture, Header& header, FrameLayout& layout) {
  // CUDA may refuse a copy within a GPU unless its rows are aligned as those that it allocates itself.
  const size_t alignment = picture.on_device ? 512 : 1;
  const auto aligned = [&](size_t bytes) { return (bytes + alignment - 1) / alignment * alignment; };
  const Frame& frame = picture.sampling.frame;
  for (const PlaneRows& plane : planes_of(frame, picture.sampling.source)) {
    const auto length = static_cast<ptrdiff_t>(aligned(plane.row_bytes));
    const size_t size = aligned(layout.bytes);
    for (const size_t i : plane.components) {
      const Component& c = frame.components[i];
      const int top = picture.sampling.source.y >> c.shift_y;
      const ptrdiff_t origin =
          static_cast<ptrdiff_t>(size) - top * length + (c.data + top * c.row_stride - plane.first);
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
    (picture.on_device ? layout.on_device : layout.on_host)
        .push_back({plane.first, plane.row_stride, size, aligned(plane.row_bytes), plane.row_bytes,
                    static_cast<size_t>(plane.rows)});
    layout.bytes = size + plane.rows * length;
  }
  if (frame.model == ColourModel::grey) header.components.fill(header.components[0]);
}

PackedTable append_table(const FilterTable& table, Interval pixels, std::vector<std::byte>& head) {
  const auto append = [&](const auto& values) {
    const std::span bytes = std::as_bytes(std::span(values));
    const size_t offset = head.size();
    head.insert(head.end(), bytes.begin(), bytes.end());
    return static_cast<int32_t>(offset);
  };
  return {static_cast<int32_t>(pixels.begin), static_cast<int32_t>(pixels.end), table.taps,
          append(table.first), append(table.weights)};
}

PackedWarp packed_warp(const Sampling& sampling) {
  if (!sampling.warp) return {};
  const Rect& source = sampling.source;
  PackedWarp packed{{},
                    source.x,
                    source.y,
                    source.width,
                    source.height,
                    sampling.warp->repeats_edge ? 1 : 0,
                    sampling.warp->as_mediapipe ? 1 : 0};
  std::ranges::transform(warp_by_index(sampling).rows, packed.rows.begin(),
                         [](double value) { return static_cast<float>(value); });
  return packed;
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
  source.define("WARP_STEPS", fmt::format("{:.1f}f", kWarpSteps));
  source.define("WARP_ROUNDING_BIAS", fmt::format("{}f", kWarpRoundingBias));
  source.define_epilogue(
      {source.command.outputs[0].shape(), {{"picture", {0}}, {"channel", {1}}, {"y", {2}}, {"x", {3}}}});
  const int64_t threads = source.default_group_size();
  return source.finish(kSampleSource, divide_up(sample.batch * sample.height * sample.width, threads),
                       threads, Extra::frames);
}

}  // namespace

const Kernel kSampleKernel{"sample", accept_any<ops::Sample>, generate};

FrameLayout lay_out_frames(const ops::Sample& sample, std::span<const PlacedPicture> pictures) {
  const Sampling absent;
  std::vector<Header> headers;
  FrameLayout layout{std::vector<std::byte>(sample.batch * sizeof(Header))};
  for (int64_t picture = 0; picture < sample.batch; ++picture) {
    const Sampling& sampling = picture < std::ssize(pictures) ? pictures[picture].sampling : absent;
    const PictureMap map = picture_map(sampling);
    const Interval along_x = map.x.covered({0, map.swap_axes ? sample.height : sample.width});
    const Interval along_y = map.y.covered({0, map.swap_axes ? sample.width : sample.height});
    const PictureFilter filter =
        sampling.warp ? PictureFilter{} : picture_filter(sample.filter, map, along_x, along_y);
    headers.push_back({.matrix = colour_matrix(sampling.frame),
                       .x = append_table(filter.x, along_x, layout.head),
                       .y = append_table(filter.y, along_y, layout.head),
                       .swap_axes = map.swap_axes ? 1 : 0,
                       .warp = packed_warp(sampling)});
  }
  layout.bytes = layout.head.size();
  for (const bool on_device : {false, true}) {
    if (on_device) layout.host_bytes = layout.bytes;
    for (size_t index = 0; index < pictures.size(); ++index) {
      const Rect& source = pictures[index].sampling.source;
      if (pictures[index].on_device != on_device || source.width <= 0 || source.height <= 0) continue;
      place_planes(pictures[index], headers[index], layout);
      layout.imported += on_device ? 1 : 0;
    }
  }
  require(layout.bytes <= INT32_MAX, "the frames of one batch take {} bytes; an OpenCL device takes 2 GiB",
          layout.bytes);
  std::ranges::copy(std::as_bytes(std::span(headers)), layout.head.begin());
  return layout;
}

}  // namespace sluice::opencl
