// Vision transformers as transformers saves them, with a classifier or without: ViT (Dosovitskiy et al.,
// 2020), and DINOv2 (Oquab et al., 2023), which also scales what each step adds.

#include <cmath>

#include "core/base/error.hpp"
#include "core/import/formulas.hpp"
#include "core/import/safetensors/architectures.hpp"

namespace sluice::safetensors {
namespace {

/// What differs between the two. All but the last are the names of modules.
struct Variant {
  std::string_view body;  ///< which holds the rest, if there is a classifier
  std::string_view first_norm;
  std::string_view second_norm;
  std::string_view widen;
  std::string_view narrow;
  double epsilon;
};

constexpr Variant kVit{"vit", "layernorm_before", "layernorm_after", "intermediate.dense", "output.dense",
                       1e-12};
constexpr Variant kDinov2{"dinov2", "norm1", "norm2", "mlp.fc1", "mlp.fc2", 1e-6};

/// The class token's embedding, then those of a square of patches, which is resized to these planes.
Expr fitted_positions(Expr trained, Expr planes) {
  const int64_t patches = trained.size(1) - 1;
  const int64_t side = std::llround(std::sqrt(static_cast<double>(patches)));
  if (side == 0 || side * side != patches) return trained;
  const auto scaling = [&](int64_t axis) -> importing::AxisScaling {
    const int64_t size = planes.size(axis + 1);
    return {axis, side, size, static_cast<double>(size) / static_cast<double>(side)};
  };
  Expr square = ops::reshape(slice(trained, 1, 1, patches), {1, side, side, -1});
  square = importing::resample(square, {importing::Interpolation::cubic}, {scaling(1), scaling(2)});
  return ops::concat({slice(trained, 1, 0, 1), ops::reshape(square, {1, -1, trained.size(2)})}, 1);
}

Expr embed(const Module& embeddings, Expr pixels) {
  const Module projection = embeddings["patch_embeddings.projection"];
  const Expr window = projection.parameter("weight");
  require(window.size(2) == window.size(3), "the patches are not square");
  const Expr planes = projection.conv(pixels, {.stride = window.size(2), .pads = false});
  const Expr token = ops::broadcast(embeddings.parameter("cls_token"), {planes.size(0), 1, planes.size(1)});
  embeddings["mask_token"].ignore();
  const Expr tokens = ops::concat({token, as_tokens(planes)}, 1);
  return tokens + fitted_positions(embeddings.parameter("position_embeddings"), planes);
}

Expr scaled(const Module& scale, Expr x) { return scale.exists() ? x * scale.parameter("lambda1") : x; }

/// The last hidden state: [batch, 1 + patches, width].
Expr encode(const Variant& variant, const Module& root, const JsonConfig& config, Expr pixels) {
  const Module body = root[variant.body].exists() ? root[variant.body] : root;
  const double epsilon = config.number("layer_norm_eps", variant.epsilon);
  const Activation activate = activation_of(config, "hidden_act", "gelu");
  body["pooler"].ignore();
  Expr x = embed(body["embeddings"], pixels);
  for (const Module& layer : body["encoder.layer"].list(config.count("num_hidden_layers"))) {
    Expr y = layer[variant.first_norm].layer_norm(x, epsilon);
    const Expr query = layer["attention.attention.query"].linear(y);
    const Expr key = layer["attention.attention.key"].linear(y);
    const Expr value = layer["attention.attention.value"].linear(y);
    y = layer["attention.output.dense"].linear(
        attention(query, key, value, config.count("num_attention_heads", 12)));
    x = scaled(layer["layer_scale1"], y) + x;
    y = layer[variant.second_norm].layer_norm(x, epsilon);
    y = layer[variant.narrow].linear(activate(layer[variant.widen].linear(y)));
    x = scaled(layer["layer_scale2"], y) + x;
  }
  return body["layernorm"].layer_norm(x, epsilon);
}

Expr class_token(Expr tokens) { return ops::squeeze(slice(tokens, 1, 0, 1), {1}); }

/// The picture has `sides` as its height and width.
Signature ports(const Variant& variant, const Checkpoint& checkpoint, const Ints& sides) {
  const std::string body(variant.body);
  const std::string projection =
      (checkpoint.has(body) ? body + "." : "") + "embeddings.patch_embeddings.projection.weight";
  return {.inputs = {batched("pixel_values", {checkpoint.size(projection, 1), sides.front(), sides.back()})},
          .outputs = {checkpoint.has("classifier")
                          ? batched("logits", {checkpoint.size("classifier.weight", 0)})
                          : batched("last_hidden_state", {kDynamic, checkpoint.size(projection, 0)})}};
}

}  // namespace

Architecture vit() {
  return {.model_type = "vit",
          .ports =
              [](const Checkpoint& checkpoint) {
                const Ints sides = checkpoint.config.counts("image_size");
                return ports(kVit, checkpoint, sides.empty() ? Ints{224} : sides);
              },
          .build = [](const Module& root, const JsonConfig& config, const Exprs& inputs) -> Exprs {
            const Expr tokens = encode(kVit, root, config, inputs[0]);
            return {root["classifier"].exists() ? root["classifier"].linear(class_token(tokens)) : tokens};
          }};
}

Architecture dinov2() {
  return {
      .model_type = "dinov2",
      .ports = [](const Checkpoint& checkpoint) { return ports(kDinov2, checkpoint, {kDynamic}); },
      .build = [](const Module& root, const JsonConfig& config, const Exprs& inputs) -> Exprs {
        const Expr tokens = encode(kDinov2, root, config, inputs[0]);
        if (!root["classifier"].exists()) return {tokens};
        const Expr patches = reduce(ops::ReduceKind::mean, slice(tokens, 1, 1, tokens.size(1) - 1), {1});
        return {root["classifier"].linear(ops::concat({class_token(tokens), ops::squeeze(patches, {1})}, 1))};
      }};
}

}  // namespace sluice::safetensors
