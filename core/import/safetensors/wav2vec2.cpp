// wav2vec 2.0 (Baevski et al., 2020) with a CTC head, as transformers saves it.

#include "core/base/error.hpp"
#include "core/graph/ops/spatial.hpp"
#include "core/import/safetensors/builder.hpp"
#include "core/import/safetensors/speech.hpp"

namespace sluice::safetensors {
namespace {

using ops::ReduceKind;
using ops::UnaryKind;

/// A convolution along time, of [1, channels, time].
Expr convolve(Expr x, Expr weights, Expr bias, int64_t stride, int64_t before = 0, int64_t after = 0) {
  const ops::Conv conv{.window = {{weights.size(2)}, {stride}, {1}, {before}, {after}},
                       .groups = x.size(1) / weights.size(1)};
  return ops::emit(conv, {x, weights, bias});
}

Expr as_channels(Expr tokens) { return ops::swap_axes(tokens, 1, 2); }

/// The first convolution, with each channel normalised over the frames that `mask` has. The convolution is
/// linear, so the channels' statistics follow from those of its few taps, and its large result is written
/// once.
Expr normalised_first_layer(const Module& layer, Expr samples, Expr mask, int64_t stride) {
  constexpr double kEpsilon = 1e-5;
  const Expr weights = ops::squeeze(layer.parameter("conv.weight"), {1});
  layer["conv.bias"].ignore();  // it goes with the mean
  Exprs taps;
  for (int64_t tap = 0; tap < weights.size(1); ++tap)
    taps.push_back(slice(samples, 1, tap, mask.size(1), stride));
  const Expr shares = mask / reduce(ReduceKind::sum, mask, {1});
  Expr patches = ops::concat(taps, 0);
  patches = patches - reduce(ReduceKind::sum, patches * shares, {1});
  const Expr covariance = matmul(patches * shares, ops::swap_axes(patches, 0, 1));
  const Expr variance = ops::relu(reduce(ReduceKind::sum, matmul(weights, covariance) * weights, {1}));
  const Expr gains =
      ops::unsqueeze(layer.parameter("layer_norm.weight"), {1}) / unary(UnaryKind::sqrt, variance + kEpsilon);
  const Expr frames =
      matmul(ops::unsqueeze(ops::swap_axes(patches, 0, 1), {0}), ops::swap_axes(weights * gains, 0, 1));
  return frames + layer.parameter("layer_norm.bias");
}

/// [1, frames, channels]
Expr extract_features(const Module& extractor, const JsonConfig& config, Expr samples, Expr mask) {
  const Activation activate = activation_of(config, "feat_extract_activation", "gelu");
  const Ints strides = config.counts("conv_stride");
  const bool by_layer = config.text("feat_extract_norm", "group") == "layer";
  Expr x = ops::unsqueeze(samples, {2});
  for (size_t index = 0; const Module& layer : extractor["conv_layers"].list(std::ssize(strides))) {
    const int64_t stride = strides[index++];
    if (index == 1 && !by_layer) {
      x = activate(normalised_first_layer(layer, samples, mask, stride));
      continue;
    }
    const Expr planes = layer["conv"].conv(as_channels(x), {.stride = stride, .pads = false});
    x = by_layer ? activate(layer["layer_norm"].layer_norm(as_tokens(planes))) : as_tokens(activate(planes));
  }
  return x;
}

/// Its weights are stored as directions, with a length for each tap. PyTorch has had two names for each.
Expr position_embeddings(const Module& conv, Expr x, Activation activate) {
  const bool is_newer = conv["parametrizations"].exists();
  const Expr lengths = conv.parameter(is_newer ? "parametrizations.weight.original0" : "weight_g");
  const Expr directions = conv.parameter(is_newer ? "parametrizations.weight.original1" : "weight_v");
  const Expr weights =
      directions *
      (lengths / unary(UnaryKind::sqrt, reduce(ReduceKind::sum, directions * directions, {0, 1})));
  const int64_t taps = weights.size(2);
  return as_tokens(
      activate(convolve(as_channels(x), weights, conv.parameter("bias"), 1, taps / 2, (taps - 1) / 2)));
}

}  // namespace

Wav2Vec2Frames::Wav2Vec2Frames(const JsonConfig& config, int64_t samples) : last(samples) {
  const Ints taps = config.counts("conv_kernel");
  const Ints strides = config.counts("conv_stride");
  if (taps.empty() || taps.size() != strides.size())
    config.refuse("conv_kernel", "must be as long as conv_stride");
  for (size_t layer = 0; layer < taps.size(); ++layer) {
    last = last < taps[layer] ? 0 : (last - taps[layer]) / strides[layer] + 1;
    if (layer == 0) first = last;
  }
}

Graph wav2vec2(const Checkpoint& checkpoint, int64_t samples, bool in_integers) {
  constexpr double kHidden = 1e30;
  const JsonConfig& config = checkpoint.config;
  const Wav2Vec2Frames frames(config, samples);
  Graph graph;
  Builder builder{graph, checkpoint, {}, in_integers};
  const Module root(builder);
  const Module body = root["wav2vec2"];
  const auto input = [&](const char* name, int64_t count) {
    return Expr(graph, graph.add_input(name, {Element::f32, {1, count}}));
  };
  const Expr audio = input("input_values", samples);
  const Expr first_mask = input("first_mask", frames.first);
  const Expr mask = input("mask", frames.last);
  const double epsilon = config.number("layer_norm_eps", 1e-5);
  const bool normalises_first = config.flag("do_stable_layer_norm");
  const Activation activate = activation_of(config, "hidden_act", "gelu");

  Expr x = extract_features(body["feature_extractor"], config, audio, first_mask);
  x = body["feature_projection.projection"].linear(
      body["feature_projection.layer_norm"].layer_norm(x, epsilon));
  x = x * ops::unsqueeze(mask, {2});
  x = x + position_embeddings(body["encoder.pos_conv_embed.conv"], x,
                              activation_of(config, "feat_extract_activation", "gelu"));
  if (!normalises_first) x = body["encoder.layer_norm"].layer_norm(x, epsilon);
  const Expr bias = ops::unsqueeze((mask - 1) * kHidden, {1, 2});
  for (const Module& layer : body["encoder.layers"].list(config.count("num_hidden_layers"))) {
    const auto add = [&](std::string_view norm, const auto& branch) {
      x = normalises_first ? branch(layer[norm].layer_norm(x, epsilon)) + x
                           : layer[norm].layer_norm(branch(x) + x, epsilon);
    };
    add("layer_norm", [&](Expr y) {
      const Expr query = layer["attention.q_proj"].linear(y);
      const Expr key = layer["attention.k_proj"].linear(y);
      const Expr value = layer["attention.v_proj"].linear(y);
      return layer["attention.out_proj"].linear(
          attention(query, key, value, config.count("num_attention_heads", 12), bias));
    });
    add("final_layer_norm", [&](Expr y) {
      return layer["feed_forward.output_dense"].linear(
          activate(layer["feed_forward.intermediate_dense"].linear(y)));
    });
  }
  if (normalises_first) x = body["encoder.layer_norm"].layer_norm(x, epsilon);
  graph.add_output("logits", root["lm_head"].linear(x).id());
  body["masked_spec_embed"].ignore();
  builder.require_all_used();
  return graph;
}

}  // namespace sluice::safetensors
