// "Deep Residual Learning for Image Recognition" (He et al., 2015), under timm's names and transformers'.

#include <fnmatch.h>

#include <vector>

#include "core/base/error.hpp"
#include "core/graph/ops/spatial.hpp"
#include "core/import/safetensors/architectures.hpp"

namespace sluice::safetensors {
namespace {

constexpr int64_t kStemStride = 4;
constexpr int64_t kFullStride = 32;

/// A convolution and the batch norm after it.
struct Unit {
  Module conv;
  Module norm;
  ConvOptions options;

  Expr operator()(Expr x) const { return norm.batch_norm(conv.conv(x, options)); }
};

Expr stem(Unit unit, Expr pixels) {
  unit.options.stride = 2;
  const ops::Window window{{3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}};
  return ops::emit(ops::Pool{ops::PoolKind::max, window, {0, 0}}, {relu(unit(pixels))});
}

/// The shortcut has weights only where the block changes the shape.
Expr residual_block(const std::vector<Unit>& units, const Unit& shortcut, Expr x) {
  Expr y = units[0](x);
  for (size_t i = 1; i < units.size(); ++i) y = units[i](relu(y));
  return relu(y + (shortcut.conv.exists() ? shortcut(x) : x));
}

Expr pooled(Expr planes) { return ops::squeeze(reduce(ops::ReduceKind::mean, planes, {2, 3}), {2, 3}); }

/// `first` is the name of the first convolution's weights, and `head` that of the classifier's, if there is
/// one.
Signature ports(const Checkpoint& checkpoint, const std::string& first, const std::string& head) {
  return {.inputs = {batched("pixel_values", {checkpoint.size(first, 1), kDynamic, kDynamic})},
          .outputs = {checkpoint.has(head) ? batched("logits", {checkpoint.size(head, 0)})
                                           : batched("pooler_output", {kDynamic})}};
}

}  // namespace

bool is_plain_resnet(const std::string& name) {
  constexpr const char* kNames =
      "@(resnet+([0-9])|wide_resnet+([0-9])_2|resnext+([0-9])_+([0-9])x+([0-9])d)?(.*)";
  constexpr size_t kLongestName = 100;
  return name.size() <= kLongestName && fnmatch(kNames, name.c_str(), FNM_EXTMATCH) == 0;
}

Expr timm_resnet_features(const Module& network, Expr pixels, int64_t output_stride) {
  Expr x = stem({network["conv1"], network["bn1"]}, pixels);
  int64_t stride_so_far = kStemStride;
  int64_t dilation = 1;
  for (int stage = 1; stage <= 4; ++stage) {
    // A stage's first block halves the planes, or else keeps the old dilation while the others double it.
    ConvOptions first{.stride = stage > 1 && stride_so_far < output_stride ? 2 : 1, .dilation = dilation};
    if (stage > 1 && first.stride == 1) dilation *= 2;
    stride_so_far *= first.stride;
    for (const Module& block : network[fmt::format("layer{}", stage)].list()) {
      const auto unit = [&](int number, ConvOptions options) {
        return Unit{block[fmt::format("conv{}", number)], block[fmt::format("bn{}", number)], options};
      };
      const std::vector<Unit> units = block["conv3"].exists()
                                          ? std::vector{unit(1, {}), unit(2, first), unit(3, {})}
                                          : std::vector{unit(1, first), unit(2, {.dilation = dilation})};
      x = residual_block(units, {block["downsample.0"], block["downsample.1"], {first.stride}}, x);
      first = {.dilation = dilation};
    }
  }
  return x;
}

Expr resnet_features(const Module& network, const JsonConfig& config, Expr pixels) {
  if (config.text("hidden_act", "relu") != "relu") config.refuse("hidden_act", "must be \"relu\"");
  const auto unit = [](const Module& module) { return Unit{module["convolution"], module["normalization"]}; };
  Expr x = stem(unit(network["embedder.embedder"]), pixels);
  int64_t stride = config.flag("downsample_in_first_stage") ? 2 : 1;
  for (const Module& stage : network["encoder.stages"].list(std::ssize(config.counts("depths")))) {
    for (const Module& block : stage["layers"].list()) {
      std::vector<Unit> units;
      for (const Module& layer : block["layer"].list()) units.push_back(unit(layer));
      Unit shortcut = unit(block["shortcut"]);
      const size_t strided = units.size() == 3 && !config.flag("downsample_in_bottleneck") ? 1 : 0;
      units[strided].options.stride = shortcut.options.stride = stride;
      x = residual_block(units, shortcut, x);
      stride = 1;
    }
    stride = 2;
  }
  return x;
}

Architecture resnet() {
  return {.model_type = "resnet",
          .ports =
              [](const Checkpoint& checkpoint) {
                const std::string prefix = checkpoint.has("resnet") ? "resnet." : "";
                return ports(checkpoint, prefix + "embedder.embedder.convolution.weight",
                             "classifier.1.weight");
              },
          .build = [](const Module& root, const JsonConfig& config, const Exprs& inputs) -> Exprs {
            const Module network = root["resnet"].exists() ? root["resnet"] : root;
            const Expr features = pooled(resnet_features(network, config, inputs[0]));
            return {root["classifier.1.weight"].exists() ? root["classifier.1"].linear(features) : features};
          }};
}

Architecture timm_resnet() {
  return {.model_type = "timm_resnet",
          .ports =
              [](const Checkpoint& checkpoint) {
                const JsonConfig& config = checkpoint.config;
                if (config.text("global_pool", "avg") != "avg")
                  config.refuse("global_pool", "must be \"avg\"");
                if (!config.object("model_args").empty()) config.refuse("model_args", "change the network");
                return ports(checkpoint, "conv1.weight", "fc.weight");
              },
          .build = [](const Module& root, const JsonConfig& /*config*/, const Exprs& inputs) -> Exprs {
            const Expr features = pooled(timm_resnet_features(root, inputs[0], kFullStride));
            return {root["fc.weight"].exists() ? root["fc"].linear(features) : features};
          }};
}

}  // namespace sluice::safetensors
