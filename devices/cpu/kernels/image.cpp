#include "devices/cpu/kernels/image.hpp"

#include <algorithm>

namespace sluice::cpu {

ImageResult::ImageResult(const Command& command, bool adds)
    : size(Axes::sizes(command.outputs[0].shape())),
      strides(Axes::strides(command.outputs[0].strides())),
      formats{command.inputs[0].type.element, command.outputs[0].type.element},
      epilogue_(ops::conv_of(command.op)->epilogue, command, command.op.as<ops::Conv>() != nullptr ? 3 : 4) {
  if (const auto* narrow = command.op.as<ops::NarrowConv>()) {
    formats.zero = narrow->zero;
    formats.result_zero = narrow->result_zero.value_or(0);
  }
  if (const auto taken = adds ? epilogue_.take_addend(1) : std::nullopt) {
    addend = taken->operand;
    addend_strides = Axes::strides(taken->strides);
  }
  clamp = epilogue_.take_clamp();
  for (const Ints& extra : epilogue_.extra_strides()) extra_strides_.push_back(Axes::strides(extra));
  const auto joins = [&](const Axes& of) { return of.y == size.x * of.x; };
  rows_join_ = joins(strides) && std::ranges::all_of(extra_strides_, joins);
}

void ImageResult::finish(const Call& call, int64_t image, Interval channels, Interval pixels) const {
  BoundEpilogue::Extras extras;
  while (pixels.begin < pixels.end) {
    const Axes at = rows_join_ ? Axes{image, channels.begin, 0, pixels.begin}
                               : Axes{image, channels.begin, pixels.begin / size.x, pixels.begin % size.x};
    const int64_t count = std::min(pixels.end - pixels.begin, rows_join_ ? INT64_MAX : size.x - at.x);
    for (size_t i = 0; i < extra_strides_.size(); ++i) {
      const Axes& of = extra_strides_[i];
      extras[i] = {epilogue_.extra(call, i) + of.offset(at), of.x, of.c};
    }
    epilogue_.apply({call.output() + strides.offset(at), strides.x}, extras,
                    {count, channels.end - channels.begin});
    pixels.begin += count;
  }
}

void ImageResult::finish_spans(const Call& call, int64_t count) const {
  BoundEpilogue::Extras extras;
  float* next = call.output();
  if (extra_strides_.empty()) return epilogue_.apply({next, size.c}, extras, {count, size.c});
  for (const host::Span& span : call.spans) {
    for (size_t i = 0; i < extra_strides_.size(); ++i) {
      const Axes& of = extra_strides_[i];
      extras[i] = {epilogue_.extra(call, i) + of.offset({0, 0, span.y, span.x}), of.x, of.c};
    }
    epilogue_.apply({next, size.c}, extras, {span.count, size.c});
    next += span.count * size.c;
  }
}

const ops::Conv* tunable_conv(const Site& site) {
  const ops::Conv* conv = ops::conv_of(site.op);
  if (conv == nullptr || !is_image(site.results[0]) || !site.operands[1].constant ||
      !BoundEpilogue::supports(conv->epilogue))
    return nullptr;
  const auto* narrow = site.op.as<ops::NarrowConv>();
  if (narrow == nullptr) return is_plain_f32(site) ? conv : nullptr;
  const bool fits = site.operands[0].type.count() > 0 && site.results[0].count() > 0 &&
                    (!narrow->result_zero || BoundEpilogue::is_clamp(conv->epilogue));
  return fits ? conv : nullptr;
}

Columns conv_columns(const Site& site, int64_t first, std::span<const int32_t> offsets) {
  const Tensor& weights = site.operands[1].constant;
  const int64_t filters = weights.shape()[0];
  Columns columns{weights.data() + weights.type().bytes() / filters * first, offsets,
                  weights.count() / filters};
  if (const auto* narrow = site.op.as<ops::NarrowConv>()) {
    columns.zero = narrow->zero;
    if (const Tensor& scales = site.operands[3].constant) columns.scales = &scales.as<float>()[first];
  }
  return columns;
}

Ports conv_ports(const Site& site, Port data, int64_t packed_floats) {
  Ports ports{{std::move(data), {{}, packed_floats * sizeof(float)}, Port::plain(1)}, {kChannelsLast}};
  if (site.op.as<ops::NarrowConv>() != nullptr) ports.inputs.push_back(Port::plain(1));
  add_extra_ports(site, 1, ports);
  return ports;
}

}  // namespace sluice::cpu
