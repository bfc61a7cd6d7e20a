#include "core/compiler/quantise/calibrator.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/error.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/expr.hpp"

namespace sluice {
namespace {

using ops::Expr;

constexpr size_t kOutputsALayer = 3;

void widen(LayerRanges& layer, Tensors outputs) {
  for (size_t c = 0; c < layer.low.size(); ++c) {
    layer.low[c] = std::min(layer.low[c], -outputs[0].as<float>()[c]);
    layer.high[c] = std::max(layer.high[c], outputs[1].as<float>()[c]);
  }
}

}  // namespace

Calibrator::Calibrator(const Graph& imported) {
  using enum ops::ReduceKind;
  Copier copier(imported, probe_);
  copier.copy_inputs();
  for (const Node& node : imported.nodes()) copier.copy_node(node);
  for (const auto& [node, occurrence, is_first] : layers_to_calibrate(imported)) {
    is_first_.push_back(is_first);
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
  require(std::ranges::count(is_first_, false) > 0,
          "the model has no float convolution to quantise, past its first");
}

void Calibrator::observe(Tensors outputs) {
  ++runs_;
  for (LayerRanges& layer : layers_) {
    widen(layer, outputs);
    for (size_t c = 0; c < layer.mean.size(); ++c)
      layer.mean[c] += (outputs[2].as<float>()[c] - layer.mean[c]) / static_cast<float>(runs_);
    outputs = outputs.subspan(kOutputsALayer);
  }
}

void Calibrator::observe_extreme(Tensors outputs) {
  for (size_t index = 0; index < layers_.size(); ++index) {
    const Tensors own = outputs.subspan(kOutputsALayer * index, kOutputsALayer);
    // A model that divides a picture by its own contrast makes nothing of a plain one.
    if (is_first_[index] &&
        std::ranges::all_of(own.back().as<float>(), [](float mean) { return std::isfinite(mean); }))
      widen(layers_[index], own);
  }
}

Calibration Calibrator::finish() const {
  for (const LayerRanges& layer : layers_)
    require(layer.fits(std::ssize(layer.low)), "layer '{}' was given a value that is not finite",
            layer.label);
  return layers_;
}

}  // namespace sluice
