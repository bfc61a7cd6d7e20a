#include <algorithm>
#include <cstring>

#include "devices/cpu/image.hpp"
#include "devices/cpu/packing.hpp"
#include "devices/host/loop_nest.hpp"
#include "devices/host/parallel.hpp"

// A convolution is a Gemm whose rows are output pixels and whose depth is the window's taps and channels.

namespace sluice::cpu {
namespace {

using host::divide_up;

constexpr int64_t kTilePixels = 48;  // a multiple of every register tile's rows
constexpr int64_t kMaxTilePixels = 2 * kTilePixels;
constexpr int64_t kMaxPatchFloats = int64_t{1} << 24;
constexpr int64_t kFirstLayerChannels = 4;  // so few that any input layout reads well

struct Geometry {
  Geometry(const ops::Conv& conv, const Shape& weights)
      : y(Slide::along_y(conv.window)),
        x(Slide::along_x(conv.window)),
        channels(weights[1]),
        panels(weights[0] / conv.groups, simd::instruction_set()) {}

  [[nodiscard]] bool padded() const { return y.padded() || x.padded(); }
  [[nodiscard]] int64_t depth() const { return y.size * x.size * channels; }
  [[nodiscard]] int64_t group_floats() const { return packed_floats(panels, depth()); }

  /// The offset of each tap and channel, in the order of the packed weights.
  [[nodiscard]] std::vector<int32_t> offsets(int64_t y_step, int64_t x_step, int64_t channel_step) const {
    std::vector<int32_t> result;
    for (int64_t row = 0; row < y.size; ++row) {
      for (int64_t column = 0; column < x.size; ++column) {
        for (int64_t c = 0; c < channels; ++c) {
          result.push_back(static_cast<int32_t>(row * y_step + column * x_step + c * channel_step));
        }
      }
    }
    return result;
  }

  Slide y;
  Slide x;
  int64_t channels;  // of one group
  simd::Panels panels;
};

/// The height and width of a tile: whole rows where they are short.
std::pair<int64_t, int64_t> tile_size(const Axes& size) {
  if (size.x > kMaxTilePixels) return {1, kTilePixels};
  return {divide_up(size.y, divide_up(size.y, kMaxTilePixels / size.x)), size.x};
}

class Convolution {
 public:
  explicit Convolution(const Command& command)
      : geometry_(*command.op.as<ops::Conv>(), command.inputs[1].shape()),
        groups_(command.op.as<ops::Conv>()->groups),
        in_size_(Axes::sizes(command.inputs[0].shape())),
        in_strides_(Axes::strides(command.inputs[0].strides())),
        result_(command),
        size_(result_.size) {
    const Geometry& g = geometry_;
    const bool pointwise = g.depth() == g.channels && !g.padded();
    if (pointwise && result_.rows_join() &&
        in_strides_.y * g.y.stride == size_.x * in_strides_.x * g.x.stride) {
      size_ = {size_.n, size_.c, 1, size_.y * size_.x};
    }
    std::tie(tile_height_, tile_width_) = tile_size(size_);

    read_strides_ = in_strides_;
    if (g.padded()) {
      const int64_t height = g.y.span(tile_height_);
      const int64_t width = g.x.span(tile_width_);
      patch_floats_ = height * width * g.channels;
      read_strides_ =
          planar() ? Axes{0, height * width, width, 1} : Axes{0, 1, width * g.channels, g.channels};
    }
    offsets_ = g.offsets(read_strides_.y * g.y.dilation, read_strides_.x * g.x.dilation, read_strides_.c);
  }

  void operator()(const Call& call) const {
    const simd::Panels& panels = geometry_.panels;
    const int64_t pixels = size_.n * size_.y * size_.x;
    const int threads = call.threads_for(pixels * groups_ * panels.vectors * (geometry_.depth() / 2 + 4));
    const int64_t across = divide_up(size_.x, tile_width_);
    const int64_t down = divide_up(size_.y, tile_height_);
    const int64_t tiles = size_.n * down * across * groups_;
    // Threads share out whichever is larger, the weights or the pixels, and both read the other.
    const int64_t shares =
        panels.columns > pixels || tiles < threads ? std::min<int64_t>(threads, panels.count) : 1;
    host::parallel(threads, shares * tiles, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t share = task / tiles;
        const int64_t place = task % tiles / groups_;
        const int64_t x = place % across * tile_width_;
        const int64_t y = place / across % down * tile_height_;
        compute(call, task % groups_, {panels.count * share / shares, panels.count * (share + 1) / shares},
                {place / across / down,
                 {},
                 {y, std::min(y + tile_height_, size_.y)},
                 {x, std::min(x + tile_width_, size_.x)}});
      }
    });
  }

 private:
  [[nodiscard]] bool planar() const { return in_strides_.c != 1 || geometry_.channels == 1; }

  /// Copies what a tile's windows cover, with zeros for the padding, so that the Gemm needs no edge cases.
  [[nodiscard]] const float* padded_patch(const float* image, const Tile& tile) const {
    const Geometry& g = geometry_;
    float* patch = host::scratch(patch_floats_);
    const int64_t left = g.x.origin(tile.x.begin);
    const int64_t width = g.x.span(tile.x.end - tile.x.begin);
    const int64_t first = std::clamp<int64_t>(-left, 0, width);
    const int64_t last = std::clamp(in_size_.x - left, first, width);
    const int64_t run = read_strides_.x;  // the floats of one pixel that lie together
    for (int64_t plane = 0; plane < g.channels / run; ++plane) {
      for (int64_t row = 0; row < g.y.span(tile.y.end - tile.y.begin); ++row) {
        float* to = patch + plane * read_strides_.c + row * read_strides_.y;
        const int64_t y = g.y.origin(tile.y.begin) + row;
        if (y < 0 || y >= in_size_.y || first == last) {
          std::fill_n(to, width * run, 0.0F);
          continue;
        }
        std::fill_n(to, first * run, 0.0F);
        std::fill(to + last * run, to + width * run, 0.0F);
        const float* from = image + in_strides_.offset({0, plane, y, left + first});
        if (in_strides_.x == run) {
          std::copy_n(from, (last - first) * run, to + first * run);
        } else {
          for (int64_t x = first; x < last; ++x)
            std::copy_n(from + (x - first) * in_strides_.x, run, to + x * run);
        }
      }
    }
    return patch;
  }

  void compute(const Call& call, int64_t group, Interval panels, Tile tile) const {
    const Geometry& g = geometry_;
    const int64_t channel = group * g.panels.columns;
    const float* image = call.input(0) + in_strides_.offset({tile.n, group * g.channels});
    const float* corner =
        g.padded() ? padded_patch(image, tile)
                   : image + in_strides_.offset({0, 0, g.y.origin(tile.y.begin), g.x.origin(tile.x.begin)});
    float* result = call.output() + result_.strides.offset({tile.n, channel, tile.y.begin, tile.x.begin});

    std::array<const float*, kMaxTilePixels> in;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    std::array<float*, kMaxTilePixels> out;       // NOLINT(cppcoreguidelines-pro-type-member-init)
    int64_t rows = 0;
    for (int64_t y = 0; y < tile.y.end - tile.y.begin; ++y) {
      for (int64_t x = 0; x < tile.x.end - tile.x.begin; ++x, ++rows) {
        in[rows] = corner + y * g.y.stride * read_strides_.y + x * g.x.stride * read_strides_.x;
        out[rows] = result + y * result_.strides.y + x * result_.strides.x;
      }
    }
    simd::gemm({g.panels, offsets_, call.input(1) + group * g.group_floats(), call.input(2) + channel,
                result_.clamp},
               panels, in.data(), out.data(), rows);
    tile.c = {channel + g.panels.first_column(panels.begin), channel + g.panels.first_column(panels.end)};
    result_.finish(call, tile);
  }

  Geometry geometry_;
  int64_t groups_;
  Axes in_size_;
  Axes in_strides_;
  ImageResult result_;
  Axes size_;  // of the result; one long row where the convolution is pointwise and all rows join
  int64_t tile_height_ = 0;
  int64_t tile_width_ = 0;
  int64_t patch_floats_ = 0;
  Axes read_strides_;  // of the input, or of the padded patch
  std::vector<int32_t> offsets_;
};

std::optional<Ports> accept(const Site& site) {
  const ops::Conv* conv = tunable_conv(site);
  if (conv == nullptr) return std::nullopt;
  const Geometry g(*conv, site.operands[1].type.shape);
  const auto [height, width] = tile_size(Axes::sizes(site.results[0].shape));
  if (g.padded() && g.y.span(height) > kMaxPatchFloats / g.x.span(width) / g.channels) return std::nullopt;
  Ports ports{{site.operands[0].type.shape[1] <= kFirstLayerChannels ? Port{} : kChannelsLast,
               {{}, conv->groups * g.group_floats() * sizeof(float)},
               Port::plain(1)},
              {kChannelsLast}};
  add_extra_ports(site, 1, ports);
  return ports;
}

Tensor pack(const Site& site, size_t operand) {
  const auto& conv = *site.op.as<ops::Conv>();
  const Tensor& weights = site.operands[operand].constant;
  const Geometry g(conv, weights.shape());
  const std::vector<int32_t> offsets = g.offsets(g.x.size, 1, g.y.size * g.x.size);
  Tensor packed({Element::f32, {conv.groups, g.group_floats()}});
  for (int64_t group = 0; group < conv.groups; ++group) {
    pack_columns(g.panels, offsets, weights.as<float>().data() + group * g.panels.columns * g.depth(),
                 g.depth(), packed.as<float>().data() + group * g.group_floats());
  }
  return packed;
}

}  // namespace

const Kernel kConvKernel{"conv", accept,
                         [](const Command& command) -> Runner { return Convolution(command); }, pack};

}  // namespace sluice::cpu
