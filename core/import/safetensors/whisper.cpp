// Whisper (Radford et al., 2022) as transformers saves it.

#include <algorithm>

#include "core/base/error.hpp"
#include "core/graph/ops/token.hpp"
#include "core/import/safetensors/builder.hpp"
#include "core/import/safetensors/narrow_weights.hpp"
#include "core/import/safetensors/speech.hpp"

namespace sluice::safetensors {
namespace {

constexpr std::string_view kDecoderLayers = "model.decoder.layers";

int64_t size_in(const JsonConfig& config, std::string_view key) {
  if (!config.has(key)) config.refuse(key, "is missing");
  return config.count(key);
}

Expr input(Graph& graph, std::string name, Type type) {
  return {graph, graph.add_input(std::move(name), std::move(type))};
}

/// The inputs of one sequence in a step.
struct Sequence {
  Expr token;
  Expr position;
  Expr text_cache;
  Expr audio_cache;
};

}  // namespace

bool transcribes_speech(const JsonConfig& config) {
  const std::vector<std::string> names = config.texts("architectures");
  return names.empty() ? config.text("model_type") == "whisper"
                       : names[0] == "WhisperForConditionalGeneration" || names[0] == "Wav2Vec2ForCTC";
}

WhisperShape::WhisperShape(const JsonConfig& config)
    : bands(size_in(config, "num_mel_bins")),
      width(size_in(config, "d_model")),
      layers(size_in(config, "decoder_layers")),
      audio_positions(size_in(config, "max_source_positions")),
      text_positions(size_in(config, "max_target_positions")),
      vocabulary(size_in(config, "vocab_size")) {}

Graph whisper_encoder(const Checkpoint& checkpoint, Element cache, bool in_integers) {
  const JsonConfig& config = checkpoint.config;
  const WhisperShape shape(config);
  Graph graph;
  Builder builder{graph, checkpoint, {}, in_integers};
  const Module root(builder);
  const Module encoder = root["model.encoder"];
  const Activation activate = activation_of(config, "activation_function", "gelu");

  Expr x = input(graph, "input_features", {Element::f32, {1, shape.bands, 2 * shape.audio_positions}});
  x = unary(ops::UnaryKind::gelu, encoder["conv1"].conv(x));
  x = unary(ops::UnaryKind::gelu, encoder["conv2"].conv(x, {.stride = 2}));
  x = as_tokens(x) + encoder.parameter("embed_positions.weight");
  for (const Module& layer : encoder["layers"].list(config.count("encoder_layers"))) {
    Expr y = layer["self_attn_layer_norm"].layer_norm(x);
    const Expr query = layer["self_attn.q_proj"].linear(y);
    const Expr key = layer["self_attn.k_proj"].linear(y);
    const Expr value = layer["self_attn.v_proj"].linear(y);
    y = attention(query, key, value, size_in(config, "encoder_attention_heads"));
    x = layer["self_attn.out_proj"].linear(y) + x;
    y = layer["final_layer_norm"].layer_norm(x);
    x = layer["fc2"].linear(activate(layer["fc1"].linear(y))) + x;
  }
  x = encoder["layer_norm"].layer_norm(x);

  Exprs planes;
  for (const Module& layer : root[kDecoderLayers].list(shape.layers)) {
    for (const char* name : {"encoder_attn.k_proj", "encoder_attn.v_proj"})
      planes.push_back(ops::cast(layer[name].linear(x), cache));
  }
  for (const char* other : {"model.decoder", "proj_out"}) root[other].ignore();
  builder.require_all_used();
  graph.add_output("audio_cache", ops::reshape(ops::concat(planes, 0), shape.audio_cache(cache).shape).id());
  return graph;
}

Graph whisper_decoder(const Checkpoint& checkpoint, int64_t batch, Element cache, bool in_int8) {
  const JsonConfig& config = checkpoint.config;
  const WhisperShape shape(config);
  if (config.flag("scale_embedding")) config.refuse("scale_embedding", "must be false");
  Graph graph;
  Builder builder{graph, checkpoint};
  const Module root(builder);
  const Module decoder = root["model.decoder"];
  const Activation activate = activation_of(config, "activation_function", "gelu");

  std::vector<Sequence> sequences;
  for (int64_t row = 0; row < batch; ++row) {
    sequences.push_back({input(graph, "token", {Element::i32, {1}}),
                         input(graph, "position", {Element::i32, {1}}),
                         input(graph, "text_cache", shape.text_cache()),
                         input(graph, "audio_cache", shape.audio_cache(cache))});
  }
  const auto stacked = [&](const auto& row_of) {
    Exprs rows;
    for (const Sequence& sequence : sequences) rows.push_back(row_of(sequence, std::ssize(rows)));
    return ops::concat(rows, 0);
  };

  const StepMatrix embeddings(decoder.parameter("embed_tokens.weight"), in_int8);
  const StepMatrix positions(decoder.parameter("embed_positions.weight"), false);
  Expr x = embeddings.look_up(stacked([](const Sequence& one, int64_t /*row*/) { return one.token; })) +
           positions.look_up(stacked([](const Sequence& one, int64_t /*row*/) { return one.position; }));
  const Expr all_audio = x.with(Tensor::ints({shape.audio_positions}).cast(Element::i32));
  Exprs entries;
  for (const Module& layer : root[kDecoderLayers].list(shape.layers)) {
    const ops::CachedAttention attend{std::ssize(entries) / 2, size_in(config, "decoder_attention_heads")};
    const auto linear = [&](std::string_view name, Expr data) {
      return layer[name].step_linear(data, in_int8);
    };
    Expr y = layer["self_attn_layer_norm"].layer_norm(x);
    Expr query = linear("self_attn.q_proj", y);
    const Expr key = entries.emplace_back(linear("self_attn.k_proj", y));
    const Expr value = entries.emplace_back(linear("self_attn.v_proj", y));
    y = stacked([&](const Sequence& one, int64_t row) {
      return ops::emit(attend, {slice(query, 0, row, 1), one.text_cache, one.position, slice(key, 0, row, 1),
                                slice(value, 0, row, 1)});
    });
    x = linear("self_attn.out_proj", y) + x;

    query = linear("encoder_attn.q_proj", layer["encoder_attn_layer_norm"].layer_norm(x));
    y = stacked([&](const Sequence& one, int64_t row) {
      return ops::emit(attend, {slice(query, 0, row, 1), one.audio_cache, all_audio});
    });
    x = linear("encoder_attn.out_proj", y) + x;
    x = linear("fc2", activate(linear("fc1", layer["final_layer_norm"].layer_norm(x)))) + x;
    for (const char* of_encoder : {"encoder_attn.k_proj", "encoder_attn.v_proj"}) layer[of_encoder].ignore();
  }
  x = decoder["layer_norm"].layer_norm(x);
  const Expr logits =
      root["proj_out"].exists() ? root["proj_out"].step_linear(x, in_int8) : embeddings.times(x);
  require(logits.size(1) == shape.vocabulary, "the model has {} tokens, and config.json says {}",
          logits.size(1), shape.vocabulary);
  root["model.encoder"].ignore();
  builder.require_all_used();
  graph.add_output("logits", logits.id());
  graph.add_output("entries", ops::concat(entries, 1).id());
  return graph;
}

}  // namespace sluice::safetensors
