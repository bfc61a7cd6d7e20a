#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/media/speech/part_compiler.hpp"
#include "core/runtime/scheduler.hpp"

namespace sluice {

/// What a user asks of a speech model. A model refuses what it cannot do.
struct SpeechSettings {
  std::string language;  ///< a code such as "de"; empty to detect it
  bool translates = false;
  bool has_timestamps = true;  ///< else a window's text is one segment
};

/// A window of audio to turn into text.
struct SpeechWindow {
  std::vector<float> samples;
  bool is_partial = false;    ///< the utterance goes on: all the text so far is wanted, and quickly
  std::string last_language;  ///< that of the stream's window before, if it was detected
  int64_t due = 0;  ///< the samples that must be accounted for, since no later window will have them
};

/// A stretch of text. Positions are samples.
struct Segment {
  int64_t start = 0;
  int64_t end = 0;
  std::string text;  ///< valid UTF-8 on one line; it may be empty
  std::string language;
  float confidence = 0;
  Ints tokens;
};

/// The job that recognises one window.
class Recognition : public Job {
 public:
  std::vector<Segment> segments;  ///< in order, and counted from the window's start
  int64_t consumed =
      0;  ///< the samples that they account for, at least one; the rest belong to the next window
};

/// A speech model, compiled and loaded. Shared by all its streams, and thread-safe. It must outlive its jobs.
class Recogniser {
 public:
  virtual ~Recogniser() = default;

  /// Fails on settings that this model cannot follow.
  virtual void check(const SpeechSettings& settings) const = 0;
  /// Whether it can be given a window that ends within a word, and leaves that part for the next.
  [[nodiscard]] virtual bool finds_own_end(const SpeechSettings& settings) const = 0;
  /// For a scheduler's stream with `workload`. The window has from 1 to `longest` samples.
  [[nodiscard]] virtual std::unique_ptr<Recognition> recognise(SpeechWindow window,
                                                               const SpeechSettings& settings) const = 0;

  int rate = 0;
  int64_t longest = 0;
  Workload workload;
  std::string digest;              ///< of the files that its results depend on
  std::vector<std::string> notes;  ///< sentences for the user
};

/// Whether `path` is the folder of a model that turns speech into text, or one of its files of weights.
bool is_speech_model(const std::string& path);

/// Gives the one that this process already has, or else loads it.
std::shared_ptr<const Recogniser> open_recogniser(const std::string& path,
                                                  const std::shared_ptr<Device>& device, Precision precision);

// Each kind of model has a file in this folder, and a function here.
std::shared_ptr<Recogniser> load_ctc(const PartCompiler& compiler);
std::shared_ptr<Recogniser> load_whisper(const PartCompiler& compiler);

}  // namespace sluice
