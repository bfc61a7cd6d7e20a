#include "devices/cpu/kernels/image.hpp"

#include <algorithm>

#include "devices/cpu/kernels/chain_program.hpp"

namespace sluice::cpu {

ImageResult::ImageResult(const Command& command, bool adds, Element sums)
    : size(Axes::sizes(command.outputs[0].shape())),
      strides(Axes::strides(command.outputs[0].strides())),
      bytes(simd::bytes_of(command.outputs[0].type.element)),
      epilogue_(ops::conv_of(command.op)->epilogue, command,
                command.op.as<ops::Conv>() != nullptr ? 3 : command.inputs.size()) {
  if (const auto* narrow = command.op.as<ops::NarrowConv>()) {
    std::vector<simd::ChainProgram::Extra> kinds;
    for (size_t operand = ops::NarrowConv::kFirstExtra; operand < command.inputs.size(); ++operand) {
      const View& view = command.inputs[operand];
      const Axes of =
          Axes::strides(broadcast_strides(view.shape(), view.strides(), command.outputs[0].shape()));
      extras.push_back({operand, of.times(simd::bytes_of(view.type.element))});
      kinds.push_back({view.type.element, of.c == 0 && size.c > 1,
                       view.type.count() == size.c && of.y == 0 && of.x == 0});
    }
    chain = compile_chain(narrow->chain, sums, std::move(kinds));
  }
  if (const auto taken = adds ? epilogue_.take_addend(1) : std::nullopt)
    extras.push_back({taken->operand, Axes::strides(taken->strides).times(sizeof(float))});
  clamp = epilogue_.take_clamp();
  for (const Ints& extra : epilogue_.extra_strides()) extra_strides_.push_back(Axes::strides(extra));
  const auto joins = [&](const Axes& of) { return of.y == size.x * of.x; };
  rows_join_ = joins(strides) && std::ranges::all_of(extra_strides_, joins);
}

void ImageResult::finish(const Call& call, int64_t image, Interval channels, Interval pixels) const {
  BoundEpilogue::Extras rest;
  while (pixels.begin < pixels.end) {
    const Axes at = rows_join_ ? Axes{image, channels.begin, 0, pixels.begin}
                               : Axes{image, channels.begin, pixels.begin / size.x, pixels.begin % size.x};
    const int64_t count = std::min(pixels.end - pixels.begin, rows_join_ ? INT64_MAX : size.x - at.x);
    for (size_t i = 0; i < extra_strides_.size(); ++i) {
      const Axes& of = extra_strides_[i];
      rest[i] = {epilogue_.extra(call, i) + of.offset(at), of.x, of.c};
    }
    epilogue_.apply({call.output() + strides.offset(at), strides.x}, rest,
                    {count, channels.end - channels.begin});
    pixels.begin += count;
  }
}

void ImageResult::finish_spans(const Call& call, int64_t count) const {
  BoundEpilogue::Extras rest;
  float* next = call.output();
  if (extra_strides_.empty()) return epilogue_.apply({next, size.c}, rest, {count, size.c});
  for (const host::Span& span : call.spans) {
    for (size_t i = 0; i < extra_strides_.size(); ++i) {
      const Axes& of = extra_strides_[i];
      rest[i] = {epilogue_.extra(call, i) + of.offset({0, 0, span.y, span.x}), of.x, of.c};
    }
    epilogue_.apply({next, size.c}, rest, {span.count, size.c});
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
  const Type& result = site.results[0];
  const Operands extras = site.operands.subspan(ops::NarrowConv::kFirstExtra);
  // Only an f32 can be repeated along the channels.
  const auto is_readable = [&](const Operand& extra) {
    const Shape& shape = extra.type.shape;
    const size_t from_end = result.rank() - 1;
    return extra.type.element == Element::f32 ||
           (shape.size() >= from_end && shape[shape.size() - from_end] == result.shape[1]);
  };
  const bool fits = site.operands[0].type.count() > 0 && result.count() > 0 &&
                    can_compile(narrow->chain, extras) && std::ranges::all_of(extras, is_readable);
  return fits ? conv : nullptr;
}

Columns conv_columns(const Tensor& weights, int64_t first, std::span<const int32_t> offsets) {
  const int64_t filters = weights.shape()[0];
  return {weights.data() + weights.type().bytes() / filters * first, offsets, weights.count() / filters};
}

Ports conv_ports(const Site& site, Port data, int64_t packed_floats) {
  Ports ports{{std::move(data), {{}, packed_floats * sizeof(float)}, Port::plain(1)}, {kChannelsLast}};
  if (site.op.as<ops::NarrowConv>() != nullptr) ports.inputs.insert(ports.inputs.end(), {Port::plain(1), {}});
  add_extra_ports(site, 1, ports);
  return ports;
}

}  // namespace sluice::cpu
