#include "devices/cpu/image.hpp"

#include <algorithm>

#include "devices/host/loop_nest.hpp"

namespace sluice::cpu {

Slide Slide::along(const ops::Window& window, size_t axis) {
  return {window.size[axis], window.strides[axis], window.dilations[axis], window.pad_before[axis],
          window.pad_after[axis]};
}

Interval Slide::taps(int64_t output, Interval within) const {
  const auto first_from = [&](int64_t position) {
    return std::min(size, host::divide_up(std::max<int64_t>(position - origin(output), 0), dilation));
  };
  return {first_from(within.begin), first_from(within.end)};
}

ImageResult::ImageResult(const Command& command)
    : size(Axes::sizes(command.outputs[0].shape())),
      strides(Axes::strides(command.outputs[0].strides())),
      epilogue_(command.op.as<ops::Conv>()->epilogue, command, 3) {
  clamp = epilogue_.take_clamp();
  for (const Ints& extra : epilogue_.extra_strides()) extra_strides_.push_back(Axes::strides(extra));
  const auto joins = [&](const Axes& of) { return of.y == size.x * of.x; };
  rows_join_ = joins(strides) && std::all_of(extra_strides_.begin(), extra_strides_.end(), joins);
}

void ImageResult::finish(const Call& call, const Tile& tile) const {
  if (epilogue_.empty()) return;
  const int64_t width = tile.x.end - tile.x.begin;
  const int64_t rows_at_once = rows_join_ && width == size.x ? tile.y.end - tile.y.begin : 1;
  BoundEpilogue::Extras extras;
  for (int64_t y = tile.y.begin; y < tile.y.end; y += rows_at_once) {
    const Axes at{tile.n, tile.c.begin, y, tile.x.begin};
    for (size_t i = 0; i < extra_strides_.size(); ++i) {
      const Axes& of = extra_strides_[i];
      extras[i] = {epilogue_.extra(call, i) + of.offset(at), of.x, of.c};
    }
    epilogue_.apply({call.output() + strides.offset(at), strides.x}, extras,
                    {rows_at_once * width, tile.c.end - tile.c.begin});
  }
}

const ops::Conv* tunable_conv(const Site& site) {
  const auto* conv = site.op.as<ops::Conv>();
  const bool fits = conv != nullptr && is_plain_f32(site) && is_image(site.results[0]) &&
                    site.operands[1].constant && BoundEpilogue::supports(conv->epilogue);
  return fits ? conv : nullptr;
}

}  // namespace sluice::cpu
