#include "core/compiler/quantise/channel_scales.hpp"

#include <cmath>

#include "core/compiler/quantise/narrowing.hpp"
#include "core/graph/ops/movement.hpp"

namespace sluice {
namespace {

constexpr float kHeadroom = 1.15F;  // for values beyond those seen in calibration
constexpr float kMinShare = 0.03F;  // of the widest channel's range, for those that hardly fired
constexpr float kTopLevel = 255;
constexpr int64_t kMaxChannels = 1 << 16;

bool varies_by_channel_only(const Tensor& channels) {
  return channels.count() == 1 || (channels.shape().size() >= 2 && channels.shape()[1] == channels.count());
}

Tensor run(const Op& op, Tensors inputs) { return op.run(inputs).front(); }

Tensor joined_channels(const Graph& graph, const Node& node, std::vector<Tensor> parts) {
  const int64_t axis = node.op.as<ops::Concat>()->axis;
  Shape common = parts[0].shape();
  for (const Tensor& part : parts)
    std::ranges::transform(common, part.shape(), common.begin(), std::ranges::max);
  common[axis] = graph.shape(node.outputs[0])[axis];
  if (element_count(common) > kMaxChannels) return {};
  for (size_t i = 0; i < parts.size(); ++i) {
    common[axis] = graph.shape(node.inputs[i])[axis];
    parts[i] = run(ops::Broadcast{common}, {&parts[i], 1});
  }
  return run(node.op, parts);
}

/// Runs an op that only picks elements on the numbers of their channels. Empty if those would not broadcast.
Tensor picked_channels(const Graph& graph, const Node& node, std::vector<Tensor> parts) {
  const Shape& own = parts[0].shape();
  if (node.op.as<ops::Concat>() != nullptr) return joined_channels(graph, node, std::move(parts));
  if (node.op.as<ops::Transpose>() != nullptr) return run(node.op, parts);
  if (node.op.as<ops::Reshape>() != nullptr) {
    const auto shape = reshaped_broadcast(own, graph.shape(node.inputs[0]), graph.shape(node.outputs[0]));
    return shape ? parts[0].reshaped(*shape) : Tensor();
  }
  if (const auto* slice = node.op.as<ops::Slice>()) {
    ops::Slice part = *slice;
    for (size_t axis = 0; axis < own.size(); ++axis) {
      if (own[axis] == 1)
        std::tie(part.starts[axis], part.steps[axis], part.sizes[axis]) = std::tuple(0, 1, 1);
    }
    return run(part, parts);
  }
  return varies_by_channel_only(parts[0]) ? parts[0] : Tensor();
}

/// Whether each channel of the result has all the elements of the channel that it comes from.
bool keeps_channels_whole(const Graph& graph, const Node& node, const Tensor& before, const Tensor& after) {
  if (node.op.as<ops::Slice>() == nullptr) return node.op.as<ops::Pool>() == nullptr;
  return graph.type(node.inputs[0]).count() / before.count() ==
         graph.type(node.outputs[0]).count() / after.count();
}

}  // namespace

ChannelScales::ChannelScales(const Graph& graph, const ValueMap<const LayerRanges*>& observed)
    : channels_(graph), is_source_(graph), is_observed_(graph) {
  for (const ValueId value : values_of(graph)) is_observed_[value] = observed[value] != nullptr;
  ValueMap<bool> wanted = is_observed_;
  passes::mark_picked_from(graph, wanted);
  const ValueMap<bool> is_deep = after_layers(graph);
  ValueMap<bool> is_whole(graph, true);
  for (const ValueId value : values_of(graph)) {
    if (!wanted[value]) continue;
    const Node* node = graph.producer(value);
    if (node != nullptr && passes::only_picks(*node)) {
      std::vector<Tensor> parts;
      for (const ValueId input : node->inputs) parts.push_back(channels_[input]);
      if (std::ranges::all_of(node->inputs, [&](ValueId input) { return has(input); }))
        channels_[value] = picked_channels(graph, *node, parts);
      if (has(value) && is_observed_[value] && !varies_by_channel_only(channels_[value]))
        channels_[value] = {};
      for (size_t i = 0; has(value) && i < parts.size(); ++i) {
        sources_[root_of(node->inputs[i])].joined = root_of(node->inputs[0]);
        is_whole[value] &=
            is_whole[node->inputs[i]] && keeps_channels_whole(graph, *node, parts[i], channels_[value]);
      }
    }
    if (!has(value)) add_source(value, graph.shape(value), !is_deep[value]);
    if (is_observed_[value]) observe(value, *observed[value], is_whole[value]);
  }
  choose_scales();
}

void ChannelScales::add_source(ValueId value, const Shape& shape, bool is_picture) {
  Shape own(shape.size(), 1);
  // A picture may be in any layout, and its channels have much the same range.
  if (shape.size() >= 2 && !is_picture) own[1] = shape[1];
  const Interval numbers{std::ssize(all_), std::ssize(all_) + element_count(own)};
  channels_[value] = Tensor::ints(ops::counting(numbers.begin, numbers.end)).cast(Element::i32).reshaped(own);
  is_source_[value] = true;
  all_.resize(numbers.end, {sources_.size()});
  sources_.push_back({numbers, sources_.size(), is_picture});
}

void ChannelScales::observe(ValueId value, const LayerRanges& ranges, bool covers) {
  const std::span<const int32_t> numbers = channels_[value].as<int32_t>();
  for (size_t c = 0; c < ranges.low.size(); ++c) {
    Channel& channel = all_[numbers[c % numbers.size()]];
    channel.low = std::min(channel.low, ranges.low[c]);
    channel.high = std::max(channel.high, ranges.high[c]);
    channel.is_covered |= covers && !sources_[channel.source].is_picture;
  }
}

size_t ChannelScales::root_of(size_t source) const {
  while (sources_[source].joined != source) source = sources_[source].joined;
  return source;
}

size_t ChannelScales::root_of(ValueId value) const {
  return root_of(all_[channels_[value].as<int32_t>()[0]].source);
}

void ChannelScales::choose_scales() {
  // Each channel votes for the share of the levels that it needs below zero.
  std::vector<std::pair<double, double>> votes(sources_.size());
  for (size_t index = 0; index < sources_.size(); ++index) {
    const Source& source = sources_[index];
    const auto channels =
        std::span(all_).subspan(source.channels.begin, source.channels.end - source.channels.begin);
    float widest = 1e-20F;
    for (Channel& channel : channels) {
      channel.low *= source.is_picture ? 1 : kHeadroom;
      channel.high *= source.is_picture ? 1 : kHeadroom;
      widest = std::max(widest, channel.high - channel.low);
    }
    auto& [below, all] = votes[root_of(index)];
    for (Channel& channel : channels) {
      const float lack = std::max(kMinShare * widest - (channel.high - channel.low), 0.0F);
      channel.high += lack;
      below -= channel.low / (channel.high - channel.low);
      all += 1;
    }
  }
  for (size_t index = 0; index < sources_.size(); ++index) {
    const auto [below, all] = votes[root_of(index)];
    sources_[index].zero = static_cast<uint8_t>(
        below == 0 ? 0 : std::clamp(std::round(kTopLevel * below / all), 1.0, kTopLevel - 1.0));
  }
  for (Channel& channel : all_) {
    const float zero = sources_[channel.source].zero;
    channel.scale = std::max(channel.high / (kTopLevel - zero), zero == 0 ? 0 : -channel.low / zero);
  }
}

bool ChannelScales::is_covered(ValueId value) const {
  const auto was_seen = [&](int32_t number) {
    const Channel& channel = all_[number];
    return channel.is_covered || (is_observed_[value] && !sources_[channel.source].is_picture);
  };
  return varies_by_channel_only(channels_[value]) &&
         std::ranges::all_of(channels_[value].as<int32_t>(), was_seen);
}

std::vector<float> ChannelScales::scales(ValueId value) const {
  std::vector<float> found;
  for (const int32_t number : channels_[value].as<int32_t>()) found.push_back(all_[number].scale);
  return found;
}

uint8_t ChannelScales::zero(ValueId value) const { return sources_[root_of(value)].zero; }

}  // namespace sluice
