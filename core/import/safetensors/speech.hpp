#pragma once

#include "core/graph/graph.hpp"
#include "core/import/safetensors/checkpoint.hpp"

// Networks that turn speech into text. They are not one graph with a model's usual ports, so they are no
// `Architecture`: core/media/speech compiles and runs their parts.

namespace sluice::safetensors {

/// Whether a config.json is that of one of these.
bool transcribes_speech(const JsonConfig& config);

/// Whisper's sizes, from its config.json.
struct WhisperShape {
  explicit WhisperShape(const JsonConfig& config);

  int64_t bands;
  int64_t width;
  int64_t layers;           ///< of the decoder
  int64_t audio_positions;  ///< each stands for two frames of features
  int64_t text_positions;
  int64_t vocabulary;

  /// The caches of the decoder's attention to the audio, and to the tokens so far.
  [[nodiscard]] Type audio_cache(Element element) const {
    return {element, {layers, 2, audio_positions, width}};
  }
  [[nodiscard]] Type text_cache() const { return {Element::f32, {layers, 2, text_positions, width}}; }
};

/// From log-mel features [1, bands, frames] to all of the audio cache.
Graph whisper_encoder(const Checkpoint& checkpoint, Element cache, bool in_integers);

/// One step of `batch` sequences. Each has four inputs: its token and its position, both i32 [1]; its text
/// cache; and its audio cache. The outputs have a row for each: the logits, and what its text cache gains.
Graph whisper_decoder(const Checkpoint& checkpoint, int64_t batch, Element cache, bool in_int8);

/// The frames that wav2vec2 makes of that many samples: after its first convolution, and in the end.
struct Wav2Vec2Frames {
  Wav2Vec2Frames(const JsonConfig& config, int64_t samples);

  int64_t first = 0;
  int64_t last = 0;
};

/// From samples [1, samples] to CTC logits [1, frames, tokens]. Two more inputs have a 1 for each first and
/// each last frame that the audio fills, and 0 for the others, whose samples then have no effect.
Graph wav2vec2(const Checkpoint& checkpoint, int64_t samples, bool in_integers);

}  // namespace sluice::safetensors
