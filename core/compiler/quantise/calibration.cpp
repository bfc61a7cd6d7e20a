#include "core/compiler/quantise/calibration.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "core/base/error.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/quantize.hpp"
#include "core/graph/ops/spatial.hpp"

// Each channel of a layer's operand gets a scale of its own, which then moves into the weights; networks of
// depthwise layers have channels of such different sizes that one scale for all would erase most of them.

namespace sluice {
namespace {

using ops::Expr;

constexpr float kHeadroom = 1.15F;  // for values beyond those seen in calibration
constexpr float kMinShare = 0.1F;   // of the widest channel's range, for those that hardly fired
constexpr float kTopLevel = 255;
constexpr float kTopWeight = 127;

struct Layer {
  const Node* node;
  uint32_t occurrence;
};

std::vector<Layer> layers_of(const Graph& graph) {
  std::vector<Layer> layers;
  std::map<std::string_view, uint32_t> seen;
  ValueMap<bool> is_deep(graph);
  for (const Node& node : graph.nodes()) {
    const auto* conv = node.op.as<ops::Conv>();
    const bool deep = std::ranges::any_of(node.inputs, [&](ValueId input) { return is_deep[input]; });
    for (const ValueId output : node.outputs) is_deep[output] = deep || conv != nullptr;
    if (conv == nullptr) continue;
    const uint32_t occurrence = seen[node.label]++;
    const Type& data = graph.type(node.inputs[0]);
    if (deep && conv->groups == 1 && data.element == Element::f32 && data.is_static() && data.count() > 0 &&
        graph.constant(node.inputs[1]) && graph.constant(node.inputs[2]) && data.shape[1] >= 8) {
      layers.push_back({&node, occurrence});
    }
  }
  return layers;
}

/// `value = (level - zero) * scale`, for each channel.
struct QuantParams {
  std::vector<float> scales;
  std::vector<float> zeros;
};

/// A layer pads all its channels with the same byte, so in a padded layer they share one zero point.
QuantParams choose_params(const LayerRanges& ranges, bool one_zero) {
  const size_t channels = ranges.low.size();
  std::vector<float> below(channels);
  std::vector<float> above(channels);
  float widest = 1e-20F;
  for (size_t c = 0; c < channels; ++c) {
    below[c] = kHeadroom * std::max(-ranges.low[c], 0.0F);
    above[c] = kHeadroom * std::max(ranges.high[c], 0.0F);
    widest = std::max(widest, below[c] + above[c]);
  }
  for (size_t c = 0; c < channels; ++c) above[c] = std::max(above[c], kMinShare * widest - below[c]);
  const auto zero_for = [](float down, float up) {
    return down == 0 ? 0 : std::clamp(std::round(kTopLevel * down / (down + up)), 1.0F, kTopLevel - 1);
  };
  const float common =
      zero_for(std::reduce(below.begin(), below.end()), std::reduce(above.begin(), above.end()));
  QuantParams params;
  for (size_t c = 0; c < channels; ++c) {
    const float zero = params.zeros.emplace_back(one_zero ? common : zero_for(below[c], above[c]));
    params.scales.push_back(std::max(above[c] / (kTopLevel - zero), zero == 0 ? 0 : below[c] / zero));
  }
  return params;
}

Expr quantised_layer(const ops::Conv& conv, const ops::Exprs& operands, const LayerRanges& ranges) {
  const bool padded = is_padded(conv.window);
  const QuantParams params = choose_params(ranges, padded);
  const float zero = padded ? params.zeros[0] : 0;

  const Shape shape = operands[1].shape();
  const int64_t filter = element_count(shape) / std::max<int64_t>(shape[0], 1);
  const int64_t taps = filter / shape[1];
  std::vector<float> weights = operands[1].constant().to_floats();
  std::vector<float> bias = operands[2].constant().to_floats();
  std::vector<float> steps;
  for (int64_t out = 0; out < shape[0]; ++out) {
    const std::span<float> own = std::span(weights).subspan(out * filter, filter);
    float largest = 1e-30F;
    for (int64_t i = 0; i < filter; ++i)
      largest = std::max(largest, std::fabs(own[i] *= params.scales[i / taps]));
    const float step = steps.emplace_back(largest / kTopWeight);
    // The bias takes each channel's own zero point, and what rounding the weights costs on average.
    double shift = 0;
    for (int64_t i = 0; i < filter; ++i) {
      const int64_t c = i / taps;
      const float level = std::round(own[i] / step);
      shift += (own[i] - level * step) * ranges.mean[c] / params.scales[c] -
               level * step * (params.zeros[c] - zero);
      own[i] = level;
    }
    bias[out] += static_cast<float>(shift);
  }

  const Expr x = operands[0];
  const auto vector = [&](const std::vector<float>& values, Element element = Element::f32) {
    return x.with(Tensor::floats({std::ssize(values)}, values).cast(element));
  };
  const Expr bytes = ops::quantize(x, vector(params.scales), vector(params.zeros, Element::u8));
  const Expr integers = x.with(Tensor::floats(shape, weights).cast(Element::i8));
  return ops::emit(conv, {ops::dequantize(bytes, x.scalar(1), bytes.scalar(zero)),
                          ops::dequantize(integers, vector(steps), {}, 0), vector(bias)});
}

bool fits(const LayerRanges& ranges, int64_t channels) {
  return std::ranges::all_of(
      std::array{&ranges.low, &ranges.high, &ranges.mean}, [&](const std::vector<float>* list) {
        return std::ssize(*list) == channels &&
               std::ranges::all_of(*list, [](float value) { return std::isfinite(value); });
      });
}

}  // namespace

Calibrator::Calibrator(const Graph& imported) {
  using enum ops::ReduceKind;
  Copier copier(imported, probe_);
  copier.copy_inputs();
  for (const Node& node : imported.nodes()) copier.copy_node(node);
  for (const auto& [node, occurrence] : layers_of(imported)) {
    const Expr data(probe_, copier.lookup(node->inputs[0]));
    const auto channels = static_cast<size_t>(data.size(1));
    layers_.push_back({node->label, occurrence, std::vector(channels, INFINITY),
                       std::vector(channels, -INFINITY), std::vector(channels, 0.0F)});
    // Only the first picture of a batch is given.
    const Expr picture = ops::slice(data, 0, 0, 1);
    const Ints axes = ops::counting(2, data.rank());
    probe_.add_output({}, ops::reduce(max, ops::unary(ops::UnaryKind::neg, picture), axes).id());
    probe_.add_output({}, ops::reduce(max, picture, axes).id());
    probe_.add_output({}, ops::reduce(mean, picture, axes).id());
  }
  require(!layers_.empty(), "the model has no float convolution to quantise");
}

void Calibrator::observe(Tensors outputs) {
  ++runs_;
  for (LayerRanges& layer : layers_) {
    for (size_t c = 0; c < layer.low.size(); ++c) {
      layer.low[c] = std::min(layer.low[c], -outputs[0].as<float>()[c]);
      layer.high[c] = std::max(layer.high[c], outputs[1].as<float>()[c]);
      layer.mean[c] += (outputs[2].as<float>()[c] - layer.mean[c]) / static_cast<float>(runs_);
    }
    outputs = outputs.subspan(3);
  }
}

Calibration Calibrator::finish() const {
  for (const LayerRanges& layer : layers_)
    require(fits(layer, std::ssize(layer.low)), "layer '{}' was given a value that is not finite",
            layer.label);
  return layers_;
}

Graph apply_calibration(const Graph& imported, const Calibration& calibration) {
  std::map<std::pair<std::string_view, uint32_t>, const LayerRanges*> by_name;
  for (const LayerRanges& ranges : calibration) by_name[{ranges.label, ranges.occurrence}] = &ranges;
  ValueMap<const LayerRanges*> ranges_of(imported);
  for (const auto& [node, occurrence] : layers_of(imported)) {
    const auto found = by_name.find({node->label, occurrence});
    if (found != by_name.end() && fits(*found->second, imported.shape(node->inputs[0])[1]))
      ranges_of[node->outputs[0]] = found->second;
  }

  Graph result;
  Copier copier(imported, result);
  copier.copy_inputs();
  for (const Node& node : imported.nodes()) {
    const LayerRanges* ranges = ranges_of[node.outputs[0]];
    if (ranges == nullptr) {
      copier.copy_node(node);
      continue;
    }
    result.set_label(node.label);
    const ops::Exprs operands = ops::exprs(result, copier.lookup(node.inputs));
    copier.set(node.outputs[0], quantised_layer(*node.op.as<ops::Conv>(), operands, *ranges).id());
  }
  copier.copy_outputs();
  return result;
}

}  // namespace sluice
