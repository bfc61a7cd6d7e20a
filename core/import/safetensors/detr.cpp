// "End-to-End Object Detection with Transformers" (Carion et al., 2020), as transformers saves it. Depths and
// widths come from the weights.

#include <cmath>
#include <numbers>
#include <vector>

#include "core/base/error.hpp"
#include "core/import/safetensors/architectures.hpp"

namespace sluice::safetensors {
namespace {

constexpr int64_t kUsualHeads = 8;

Expr backbone(const Module& network, const JsonConfig& config, Expr pixels) {
  const JsonConfig own = config.object("backbone_config");
  if (network["embedder"].exists()) return resnet_features(network, own, pixels);
  const JsonConfig settings = own.over(config.object("backbone_kwargs")).over(config);
  if (!is_plain_resnet(settings.text("backbone", "resnet50")))
    settings.refuse("backbone", "is not a plain ResNet");
  return timm_resnet_features(network, pixels,
                              settings.count("output_stride", config.flag("dilation") ? 16 : 32));
}

/// [count, width]: sines and cosines, in turn, of the positions along one side scaled to a full circle.
Tensor waves(int64_t count, int64_t width) {
  constexpr double kTemperature = 10000;
  std::vector<float> values;
  for (int64_t position = 1; position <= count; ++position) {
    const double turn =
        2 * std::numbers::pi * static_cast<double>(position) / (static_cast<double>(count) + 1e-6);
    for (int64_t channel = 0; channel < width; ++channel) {
      const double exponent = static_cast<double>(channel - channel % 2) / static_cast<double>(width);
      const double angle = turn / std::pow(kTemperature, exponent);
      values.push_back(static_cast<float>(channel % 2 == 0 ? std::sin(angle) : std::cos(angle)));
    }
  }
  return Tensor::floats({count, width}, values);
}

/// [1, rows * columns, width] for the cells of the planes: half of it tells the row, and half the column.
Expr position_embedding(const JsonConfig& config, Expr planes) {
  if (config.text("position_embedding_type", "sine") != "sine")
    config.refuse("position_embedding_type", "must be \"sine\"");
  const Shape half{planes.size(2), planes.size(3), planes.size(1) / 2};
  const Expr rows = ops::broadcast(ops::unsqueeze(planes.with(waves(half[0], half[2])), {1}), half);
  const Expr columns = ops::broadcast(planes.with(waves(half[1], half[2])), half);
  return ops::reshape(ops::concat({rows, columns}, 2), {1, half[0] * half[1], -1});
}

/// The steps of a layer of the encoder or the decoder. Each adds its result to `x`, and normalises the sum.
struct Layer {
  Module module;
  int64_t heads;
  Activation activate;

  [[nodiscard]] Expr attend(const std::string& name, Expr x, Expr query, Expr key, Expr value) const {
    const Module part = module[name];
    query = part["q_proj"].linear(query);
    key = part["k_proj"].linear(key);
    value = part["v_proj"].linear(value);
    return module[name + "_layer_norm"].layer_norm(
        part["out_proj"].linear(attention(query, key, value, heads)) + x);
  }

  [[nodiscard]] Expr attend_to_self(Expr x, Expr positions) const {
    const Expr placed = x + positions;
    return attend("self_attn", x, placed, placed, x);
  }

  [[nodiscard]] Expr feed_forward(Expr x) const {
    return module["final_layer_norm"].layer_norm(module["fc2"].linear(activate(module["fc1"].linear(x))) + x);
  }
};

/// `stack` is "encoder" or "decoder".
std::vector<Layer> layers_of(const Module& model, const JsonConfig& config, const std::string& stack) {
  std::vector<Layer> layers;
  for (const Module& module : model[stack]["layers"].list(config.count(stack + "_layers"))) {
    layers.push_back({module, config.count(stack + "_attention_heads", kUsualHeads),
                      activation_of(config, "activation_function", "relu")});
  }
  return layers;
}

Exprs build(const Module& root, const JsonConfig& config, const Exprs& inputs) {
  const Module model = root["model"];
  const Expr planes =
      model["input_projection"].conv(backbone(model["backbone.conv_encoder.model"], config, inputs[0]));
  const Expr positions = position_embedding(config, planes);
  Expr memory = as_tokens(planes);
  for (const Layer& layer : layers_of(model, config, "encoder"))
    memory = layer.feed_forward(layer.attend_to_self(memory, positions));

  const Expr keys = memory + positions;
  const Expr queries = ops::unsqueeze(model.parameter("query_position_embeddings.weight"), {0});
  Expr x = queries.with(Tensor(queries.type()));
  for (const Layer& layer : layers_of(model, config, "decoder")) {
    x = layer.attend_to_self(x, queries);
    x = layer.feed_forward(layer.attend("encoder_attn", x, x + queries, keys, memory));
  }
  x = model["decoder.layernorm"].layer_norm(x);

  const Expr logits = root["class_labels_classifier"].linear(x);
  const std::vector<Module> box_layers = root["bbox_predictor.layers"].list();
  for (size_t i = 0; i + 1 < box_layers.size(); ++i) x = relu(box_layers[i].linear(x));
  return {logits, unary(ops::UnaryKind::sigmoid, box_layers.back().linear(x))};
}

Signature ports(const Checkpoint& checkpoint) {
  const int64_t queries = checkpoint.size("model.query_position_embeddings.weight", 0);
  Signature signature{
      .inputs = {batched("pixel_values", {checkpoint.config.count("num_channels", 3), kDynamic, kDynamic})},
      .outputs = {batched("logits", {queries, checkpoint.size("class_labels_classifier.weight", 0)}),
                  batched("pred_boxes", {queries, 4})}};
  if (checkpoint.config.empty()) {
    signature.warnings.push_back(
        fmt::format("there is no config.json beside these weights, so they are taken for a DETR with {} "
                    "heads and no dilation",
                    kUsualHeads));
  }
  return signature;
}

}  // namespace

Architecture detr() { return {.model_type = "detr", .ports = ports, .build = build}; }

}  // namespace sluice::safetensors
