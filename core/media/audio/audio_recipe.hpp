#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/media/audio/events.hpp"
#include "core/media/audio/features.hpp"
#include "core/media/audio/windows.hpp"
#include "core/runtime/model.hpp"

// To run a model on a recording, as the elements do:
//
//   const AudioRecipe recipe = find_audio_recipe(model, {});
//   const auto request = model.compile(recipe.inputs, device)->create_request();
//   const Excerpt excerpt = Windower(recipe.framing).push(samples);
//   StreamState state;
//   for (int64_t i = 0; i < excerpt.windows; ++i)
//     use(request->run(recipe.feed(excerpt, i), {}, {.state = &state})[recipe.output]);

namespace sluice {

enum class AudioTask : uint8_t { detect, filter, infer };

/// How a user wants an audio model read. What is set here outranks its description.
struct AudioReading {
  std::optional<AudioTask> task;  ///< if empty, whichever the model is for
  std::string description;        ///< a TOML file; empty to find one
  std::string labels_file;
  std::optional<float> threshold;
  std::vector<std::string> classes;  ///< labels or numbers of those to report; empty reports all
  int rate = 0;                      ///< preferred, where the model can run at several
};

/// How a detector's output becomes scores and events.
struct Scoring {
  enum class Activation : uint8_t { none, sigmoid, softmax };

  int64_t rows = 1;  ///< of scores in one output; each is for its share of the window
  Activation activation{};
  std::vector<std::string> labels;
  std::vector<bool> reported;    ///< by class
  std::vector<bool> has_events;  ///< by class
  EventRules rules;
  bool pads_tail = true;  ///< the last samples get a window even if they do not fill it
};

/// An audio model's description, complete and checked against the model. Thread-safe.
struct AudioRecipe {
  AudioTask task{};
  /// The model follows a sluiceinfer, and takes the values of that one's output in place of samples. The
  /// framing counts those.
  bool is_chained = false;
  Framing framing;
  Features features;
  Specialisation inputs;  ///< with the state and the constants
  size_t input = 0;       ///< the one that takes the features
  Type input_type;
  size_t output = 0;  ///< the one with the scores or the filtered audio
  Type output_type;
  std::vector<std::pair<size_t, std::string>>
      raw_outputs;         ///< to infer: the numbers and names of all but state
  Scoring scoring;         ///< of a detector
  int64_t delay = 0;       ///< the samples by which a filter model's output lags its input
  std::vector<int> rates;  ///< all that the model has descriptions for, highest first
  std::string toml;
  std::vector<std::string> assumptions;

  /// A request's inputs for one window of an excerpt. Those that are state or constant are empty.
  [[nodiscard]] std::vector<Tensor> feed(const Excerpt& excerpt, int64_t index) const;
};

/// Whether the user's description, or else a shipped one that fits, is for audio.
bool is_for_audio(const Model& model, const std::string& description_path);

/// Takes each setting from the first of: `reading`; the description that it names, or else the one beside the
/// model; the shipped description that fits.
AudioRecipe find_audio_recipe(const Model& model, const AudioReading& reading);

}  // namespace sluice
