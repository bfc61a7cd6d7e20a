#include <algorithm>

#include "devices/cpu/image.hpp"
#include "devices/cpu/packing.hpp"
#include "devices/host/parallel.hpp"

namespace sluice::cpu {
namespace {

class Depthwise {
 public:
  explicit Depthwise(const Command& command)
      : y_(Slide::along_y(command.op.as<ops::Conv>()->window)),
        in_size_(Axes::sizes(command.inputs[0].shape())),
        in_strides_(Axes::strides(command.inputs[0].strides())),
        result_(command),
        row_{{in_size_.c, simd::instruction_set()}} {
    const Slide x = Slide::along_x(command.op.as<ops::Conv>()->window);
    row_.taps_x = x.size;
    row_.stride_x = x.stride;
    row_.dilation_x = x.dilation;
    row_.pad_x = x.pad_before;
    row_.in_width = in_size_.x;
    row_.in_pixel = in_strides_.x;
    row_.in_tap_row = in_strides_.y * y_.dilation;
    row_.out_pixel = result_.strides.x;
    row_.weights_vector = y_.size * x.size * row_.panels.lanes;
    row_.clamp = result_.clamp;
  }

  void operator()(const Call& call) const {
    constexpr int64_t kTileFloats = 4096;
    const Axes& size = result_.size;
    const int64_t cycles = size.n * size.y * size.x * row_.panels.vectors * (y_.size * row_.taps_x + 2);
    const int64_t width = std::max<int64_t>(kTileFloats / size.c / 8, 2) * 8;
    host::parallel(call.threads_for(cycles), size.n * size.y, [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const int64_t y = line % size.y;
        for (int64_t x = 0; x < size.x;) {
          const int64_t next = size.x - x < width + width / 2 ? size.x : x + width;
          compute(call, {line / size.y, {0, size.c}, {y, y + 1}, {x, next}});
          x = next;
        }
      }
    });
  }

 private:
  void compute(const Call& call, const Tile& tile) const {
    simd::DepthwiseRow row = row_;
    row.bias = call.input(2);
    for (int64_t y = tile.y.begin; y < tile.y.end; ++y) {
      const Interval taps = y_.taps(y, {0, in_size_.y});
      row.taps_y = taps.end - taps.begin;
      const int64_t top = row.taps_y > 0 ? y_.origin(y) + taps.begin * y_.dilation : 0;
      row.in = call.input(0) + in_strides_.offset({tile.n, 0, top});
      row.weights = call.input(1) + taps.begin * row.taps_x * row.panels.lanes;
      row.out = call.output() + result_.strides.offset({tile.n, 0, y});
      simd::depthwise(row, tile.x);
    }
    result_.finish(call, tile);
  }

  Slide y_;
  Axes in_size_;
  Axes in_strides_;
  ImageResult result_;
  simd::DepthwiseRow row_;
};

/// Each vector of channels is a panel of its own.
simd::Panels single_vectors(int64_t channels) {
  simd::Panels panels(channels, simd::instruction_set());
  panels.count = panels.vectors;
  return panels;
}

std::optional<Ports> accept(const Site& site) {
  const ops::Conv* conv = tunable_conv(site);
  if (conv == nullptr) return std::nullopt;
  const Type& weights = site.operands[1].type;
  if (conv->groups == 1 || weights.shape[0] != conv->groups || weights.shape[1] != 1) return std::nullopt;
  const size_t bytes =
      packed_floats(single_vectors(conv->groups), weights.count() / conv->groups) * sizeof(float);
  Ports ports{{kChannelsLast, {{}, bytes}, Port::plain(1)}, {kChannelsLast}};
  add_extra_ports(site, 1, ports);
  return ports;
}

Tensor pack(const Site& site, size_t operand) {
  const Tensor& weights = site.operands[operand].constant;
  const simd::Panels panels = single_vectors(weights.shape()[0]);
  const int64_t taps = weights.count() / panels.columns;
  Tensor packed({Element::f32, {packed_floats(panels, taps)}});
  pack_columns(panels, even_offsets(taps, 1), weights.as<float>().data(), taps, packed.as<float>().data());
  return packed;
}

}  // namespace

const Kernel kDepthwiseKernel{"depthwise", accept,
                              [](const Command& command) -> Runner { return Depthwise(command); }, pack};

}  // namespace sluice::cpu
