#pragma once

#include <deque>
#include <optional>

#include "core/media/speech/recogniser.hpp"
#include "core/media/speech/voice.hpp"

namespace sluice {

/// When a stream's audio is given to the model.
struct Pacing {
  /// A live stream is recognised at each pause, while its audio goes on. A file waits for a whole window.
  bool is_live = false;
  double pause = 0.5;           ///< seconds without a voice that end an utterance
  double partial_interval = 0;  ///< of a live stream, in seconds; 0 for no partial text
};

/// Turns one unbroken run of audio into text: finds the speech, cuts it into windows, and has those
/// recognised one after another. It holds at most two windows of audio. Positions are samples from the run's
/// start.
class Transcriber {
 public:
  struct Text {
    std::vector<Segment> finals;     ///< in order, apart, and each with some text
    std::optional<Segment> partial;  ///< the utterance so far
  };

  /// `stream` has the model's workload, and no other user while this lives. Both outlive it.
  Transcriber(const Recogniser& model, Scheduler::Stream& stream, std::unique_ptr<VoiceDetector> detector,
              SpeechSettings settings, const Pacing& pacing);
  Transcriber(const Transcriber&) = delete;
  Transcriber& operator=(const Transcriber&) = delete;
  ~Transcriber() { stream_.flush(); }

  /// Gives the text that has become known. It waits for the model, on a live stream only if that is a window
  /// behind. It obeys `Cancellable`, and fails if the scheduler's stream is flushed meanwhile.
  Text push(std::span<const float> samples, bool ends = false);

  /// No later final text starts before this.
  [[nodiscard]] int64_t settled() const { return first_; }

 private:
  enum class Pending : uint8_t { nothing, partial, final };

  [[nodiscard]] int64_t samples_in(double seconds) const;
  [[nodiscard]] int64_t heard() const { return first_ + std::ssize(samples_); }
  void note(Interval stretch, bool is_voiced);
  void discard_until(int64_t position);
  void skip_silence();
  [[nodiscard]] bool is_final_due(bool ends) const;
  [[nodiscard]] int64_t window_length() const;
  [[nodiscard]] int64_t quietest_place(int64_t length) const;
  void submit(Pending kind);
  void collect(Text& text);
  [[nodiscard]] bool fit_to_speech(Segment& segment) const;

  const Recogniser& model_;
  Scheduler::Stream& stream_;
  std::unique_ptr<VoiceDetector> detector_;
  SpeechSettings settings_;
  Pacing pacing_;

  std::deque<float> samples_;
  int64_t first_ = 0;             // the position of the first of those
  int64_t judged_ = 0;            // how far the detector has come
  std::optional<int64_t> onset_;  // of the voice that it hears now
  std::deque<Interval> speech_;   // among the samples, with pauses between
  Pending pending_ = Pending::nothing;
  int64_t next_partial_ = 0;
  int64_t last_end_ = 0;  // of the final text
  std::string language_;
};

}  // namespace sluice
