#include "core/compiler/quantise/calibration.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "core/compiler/passes/fold_pads.hpp"
#include "core/compiler/quantise/channel_scales.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/quantize.hpp"

// The scale of each channel of a layer's operand moves into the weights. Networks of depthwise layers have
// channels of such different sizes that one scale for all would erase most of them.

namespace sluice {
namespace {

using ops::Expr;

Expr vector_of(Expr beside, const std::vector<float>& values) {
  return beside.with(Tensor::floats({std::ssize(values)}, values));
}

/// Rounds the weights of one channel's taps, and gives the sum of what they lose. Neighbouring pixels are
/// much alike, so that sum matters most: the weights that are nearest to a tie go the other way until it is
/// under half a level.
float round_taps(std::span<float> levels, std::vector<float>& losses) {
  losses.clear();
  float lost = 0;
  for (float& level : levels) {
    const float whole = std::rint(level);
    lost += losses.emplace_back(std::exchange(level, whole) - whole);
  }
  while (std::fabs(lost) > 0.5F) {
    const float way = std::copysign(1.0F, lost);
    const auto tap = std::ranges::max_element(losses, {}, [&](float loss) { return way * loss; });
    levels[tap - losses.begin()] += way;
    *tap -= way;
    lost -= way;
  }
  return lost;
}

/// `operands` are those of the float layer, but that the data is in bytes.
Expr quantised_layer(const ops::Conv& conv, const ops::Exprs& operands, const std::vector<float>& scales,
                     uint8_t zero, const std::vector<float>& means) {
  constexpr float kTopWeight = 127;
  const Shape shape = operands[1].shape();
  const int64_t filter = element_count(shape) / shape[0];
  const int64_t taps = filter / shape[1];
  std::vector<float> weights = operands[1].constant().to_floats();
  std::vector<float> bias = operands[2].constant().to_floats();
  std::vector<float> steps;
  std::vector<float> losses;
  for (int64_t out = 0; out < shape[0]; ++out) {
    const std::span<float> own = std::span(weights).subspan(out * filter, filter);
    const int64_t first = out / (shape[0] / conv.groups) * shape[1];
    const auto scale_of = [&](int64_t channel) { return scales[scales.size() == 1 ? 0 : first + channel]; };
    float largest = 1e-30F;
    for (int64_t channel = 0; channel < shape[1]; ++channel) {
      for (float& weight : own.subspan(channel * taps, taps))
        largest = std::max(largest, std::fabs(weight *= scale_of(channel)));
    }
    const float step = steps.emplace_back(largest / kTopWeight);
    // The bias takes what rounding the weights costs on average.
    double shift = 0;
    for (int64_t channel = 0; channel < shape[1]; ++channel) {
      for (float& weight : own.subspan(channel * taps, taps))
        weight = std::clamp(weight / step, -kTopWeight, kTopWeight);
      shift += round_taps(own.subspan(channel * taps, taps), losses) * step * means[first + channel] /
               scale_of(channel);
    }
    bias[out] += static_cast<float>(shift);
  }

  const Expr bytes = operands[0];
  const Expr integers = bytes.with(Tensor::floats(shape, weights).cast(Element::i8));
  return ops::emit(conv, {ops::dequantize(bytes, operands[2].scalar(1), bytes.scalar(zero)),
                          ops::dequantize(integers, vector_of(bytes, steps), {}, 0), vector_of(bytes, bias)});
}

/// A layer and its data, with any Pad before it taken in.
std::pair<ops::Conv, ValueId> unpadded(const Graph& graph, const Node& layer) {
  const ops::Conv& conv = *layer.op.as<ops::Conv>();
  const ValueId data = layer.inputs[0];
  const std::optional<ops::Conv> padded = passes::with_padding_of(graph, data, conv);
  if (!padded || graph.type(graph.producer(data)->inputs[0]).count() == 0) return {conv, data};
  return {*padded, graph.producer(data)->inputs[0]};
}

class Quantiser {
 public:
  Quantiser(const Graph& imported, const ValueMap<const LayerRanges*>& observed)
      : imported_(imported), scales_(imported, observed), copier_(imported, result_), bytes_(imported) {}

  /// `layers` has the ranges of each layer that is to be quantised, by its result.
  Graph run(const ValueMap<const LayerRanges*>& layers) {
    ValueMap<bool> is_output(imported_);
    for (const Terminal& output : imported_.outputs()) is_output[output.value] = true;
    copier_.copy_inputs();
    for (const Node& node : imported_.nodes()) {
      const ValueId value = node.outputs[0];
      layers[value] != nullptr ? add_layer(node, *layers[value]) : copier_.copy_node(node);
      if (!scales_.has(value)) continue;
      const Expr bytes = bytes_of(value);
      // All its users read the bytes, so that nothing else of it need be stored.
      if (scales_.is_covered(value) && !is_output[value]) {
        const Expr real = ops::dequantize(bytes, vector_of(bytes, scales_.scales(value)),
                                          bytes.scalar(scales_.zero(value)));
        copier_.set(value, real.id());
      }
    }
    copier_.copy_outputs();
    return canonical(result_);
  }

 private:
  /// Those of a node's operands are there before its own are asked for.
  Expr bytes_of(ValueId value) {
    if (bytes_[value]) return bytes_[value];
    if (scales_.is_source(value)) {
      const Expr real(result_, copier_.lookup(value));
      return bytes_[value] = ops::quantize(real, vector_of(real, scales_.scales(value)),
                                           real.with(Tensor::scalar(Element::u8, scales_.zero(value))));
    }
    const Node& node = *imported_.producer(value);
    ops::Exprs parts;
    for (const ValueId input : node.inputs) parts.push_back(bytes_of(input));
    return bytes_[value] = ops::emit(node.op, parts);
  }

  void add_layer(const Node& node, const LayerRanges& ranges) {
    result_.set_label(node.label);
    const auto [conv, data] = unpadded(imported_, node);
    ops::Exprs operands = ops::exprs(result_, copier_.lookup(node.inputs));
    operands[0] = bytes_of(data);
    const Expr layer = quantised_layer(conv, operands, scales_.scales(data), scales_.zero(data), ranges.mean);
    copier_.set(node.outputs[0], layer.id());
  }

  const Graph& imported_;
  ChannelScales scales_;
  Graph result_;
  Copier copier_;
  ValueMap<Expr> bytes_;
};

}  // namespace

ValueMap<bool> after_layers(const Graph& graph) {
  ValueMap<bool> found(graph);
  for (const Node& node : graph.nodes()) {
    const bool follows = std::ranges::any_of(node.inputs, [&](ValueId input) { return found[input]; });
    for (const ValueId output : node.outputs)
      found[output] = follows || is_one_of<ops::Conv, ops::MatMul>(node.op);
  }
  return found;
}

std::vector<CalibratedLayer> layers_to_calibrate(const Graph& graph) {
  constexpr int64_t kLeastChannels = 8;
  std::vector<CalibratedLayer> layers;
  std::map<std::string_view, uint32_t> seen;
  const ValueMap<bool> is_deep = after_layers(graph);
  for (const Node& node : graph.nodes()) {
    if (node.op.as<ops::Conv>() == nullptr) continue;
    const uint32_t occurrence = seen[node.label]++;
    const Type& data = graph.type(node.inputs[0]);
    const bool is_first = !is_deep[node.inputs[0]];
    if (data.element == Element::f32 && data.is_static() && data.count() > 0 && data.rank() <= 4 &&
        graph.constant(node.inputs[1]) && graph.constant(node.inputs[2]) &&
        graph.type(node.inputs[1]).count() > 0 && (is_first || data.shape[1] >= kLeastChannels)) {
      layers.push_back({&node, occurrence, is_first});
    }
  }
  return layers;
}

bool LayerRanges::fits(int64_t channels) const {
  return std::ranges::all_of(std::array{&low, &high, &mean}, [&](const std::vector<float>* list) {
    return std::ssize(*list) == channels &&
           std::ranges::all_of(*list, [](float value) { return std::isfinite(value); });
  });
}

Graph apply_calibration(const Graph& imported, const Calibration& calibration) {
  std::map<std::pair<std::string_view, uint32_t>, const LayerRanges*> by_name;
  for (const LayerRanges& ranges : calibration) by_name[{ranges.label, ranges.occurrence}] = &ranges;
  ValueMap<const LayerRanges*> layers(imported);
  ValueMap<const LayerRanges*> observed(imported);
  for (const CalibratedLayer& layer : layers_to_calibrate(imported)) {
    const Node& node = *layer.node;
    const auto found = by_name.find({node.label, layer.occurrence});
    if (found != by_name.end() && found->second->fits(imported.shape(node.inputs[0])[1]))
      layers[node.outputs[0]] = observed[unpadded(imported, node).second] = found->second;
  }
  return Quantiser(imported, observed).run(layers);
}

}  // namespace sluice
