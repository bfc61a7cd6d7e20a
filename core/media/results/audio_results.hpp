#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/media/results/results.hpp"

// Times are seconds of stream time, as `pts` is in records, and are exact to the sample.

namespace sluice {

/// The types of the events of speech: its final text, and the text so far of a live utterance.
inline constexpr const char* kTranscript = "transcript";
inline constexpr const char* kPartialTranscript = "partial-transcript";

/// A sound that has ended, or something that was said.
struct AudioEvent {
  std::string type;  ///< the label of its class, such as "speech"
  int label_id = 0;
  double start = 0;
  double end = 0;
  float confidence = 0;  ///< its highest score; of a text, the geometric mean of its tokens' probabilities
  std::string text;      ///< of speech: valid UTF-8 on one line, and never empty
  std::string language;  ///< of speech, where the model tells it: "en"
  EventLinks links;
};

/// What a model made of one window. Events that the end of the audio or a gap cuts off come in a window of
/// their own, which has no length and no scores.
struct AudioWindow {
  double start = 0;
  double end = 0;
  std::vector<Guess> scores;        ///< in the order of the model's classes
  std::vector<std::string> active;  ///< the labels of events that are under way, and already long enough
  std::vector<AudioEvent> events;   ///< those known by now to have ended
  bool unsettled = false;           ///< the end of the audio might now close an event
  std::vector<RawTensor> tensors;   ///< the model's outputs as they came, from sluiceinfer
};

/// The windows that an audio buffer completes: any number, often none.
struct AudioResults {
  std::vector<AudioWindow> windows;
  double next = 0;  ///< no later window of this segment starts before it
  /// What the last sluiceinfer made of those windows, one after another, for the next model of a chain.
  std::optional<std::vector<float>> features;
};

}  // namespace sluice
