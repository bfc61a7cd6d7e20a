#include "core/media/speech/transcriber.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace sluice {
namespace {

// In seconds.
constexpr double kShortestSpeech = 0.15;
/// What the model hears before and after the speech. A detector misses the soft ends of words.
constexpr double kMargin = 0.8;
/// How far from any voice a model's times may put text that was really spoken.
constexpr double kTimingError = 1;
/// What a text's times keep around the voice.
constexpr double kPadding = 0.1;

/// A guess at text says nothing of the language that follows.
constexpr float kLeastForLanguage = 0.4F;

}  // namespace

Transcriber::Transcriber(const Recogniser& model, Scheduler::Stream& stream,
                         std::unique_ptr<VoiceDetector> detector, SpeechSettings settings,
                         const Pacing& pacing)
    : model_(model),
      stream_(stream),
      detector_(std::move(detector)),
      settings_(std::move(settings)),
      pacing_(pacing) {}

int64_t Transcriber::samples_in(double seconds) const { return std::llround(seconds * model_.rate); }

Transcriber::Text Transcriber::push(std::span<const float> samples, bool ends) {
  // In steps that are counted from the run's start, so that a file's text does not depend on its buffers.
  const int64_t step = samples_in(0.02) + 1;
  Text text;
  do {
    const std::span<const float> piece = samples.first(std::min(std::ssize(samples), step - heard() % step));
    samples = samples.subspan(piece.size());
    samples_.insert(samples_.end(), piece.begin(), piece.end());
    detector_->push(piece, [this](Interval stretch, bool is_voiced) { note(stretch, is_voiced); });
    const bool is_last = ends && samples.empty();
    while (is_last || heard() % step == 0) {
      if (pending_ == Pending::partial && is_final_due(is_last)) {
        stream_.flush();
        pending_ = Pending::nothing;
      }
      if (pending_ != Pending::nothing) {
        const bool waits = !pacing_.is_live || is_last || std::ssize(samples_) > 2 * model_.longest;
        if (!waits && stream_.load().unfinished != 0) break;
        collect(text);
      }
      skip_silence();
      if (is_final_due(is_last)) {
        submit(Pending::final);
        continue;
      }
      if (pacing_.is_live && pacing_.partial_interval > 0 && onset_ && !speech_.empty() &&
          heard() >= std::max(next_partial_, speech_[0].begin + samples_in(pacing_.partial_interval)))
        submit(Pending::partial);
      break;
    }
  } while (!samples.empty());
  return text;
}

void Transcriber::note(Interval stretch, bool is_voiced) {
  judged_ = stretch.end;
  if (!is_voiced) return onset_.reset();
  const int64_t onset = onset_.emplace(std::max(onset_.value_or(stretch.begin), first_));
  if (!speech_.empty() && onset - speech_.back().end < samples_in(pacing_.pause)) {
    speech_.back().end = stretch.end;
  } else if (stretch.end - onset >= samples_in(kShortestSpeech)) {
    speech_.push_back({onset, stretch.end});
  }
}

void Transcriber::discard_until(int64_t position) {
  if (position <= first_) return;
  samples_.erase(samples_.begin(), samples_.begin() + (position - first_));
  first_ = position;
  while (!speech_.empty() && speech_[0].end - first_ < samples_in(kShortestSpeech)) speech_.pop_front();
  if (!speech_.empty()) speech_[0].begin = std::max(speech_[0].begin, first_);
}

void Transcriber::skip_silence() {
  discard_until((speech_.empty() ? onset_.value_or(judged_) : speech_[0].begin) - samples_in(kMargin));
}

bool Transcriber::is_final_due(bool ends) const {
  if (speech_.empty()) return false;
  const bool has_paused = speech_.size() > 1 || judged_ - speech_[0].end >= samples_in(pacing_.pause);
  return ends || std::ssize(samples_) > model_.longest || (pacing_.is_live && has_paused);
}

/// As much as the model takes, less the silence at the end. A live utterance that is under way is left for
/// later.
int64_t Transcriber::window_length() const {
  const int64_t limit = first_ + std::min(std::ssize(samples_), model_.longest);
  auto next = std::ranges::find_if(speech_.begin() + 1, speech_.end(),
                                   [&](Interval one) { return one.begin >= limit; });
  const auto goes_on = [&](Interval one) {
    return pacing_.is_live ? judged_ - one.end < samples_in(pacing_.pause)
                           : one.end > limit && !model_.finds_own_end(settings_);
  };
  if (next - 1 != speech_.begin() && goes_on(next[-1])) --next;
  const int64_t end = next[-1].end;
  if (end > limit && !model_.finds_own_end(settings_)) return quietest_place(limit - first_);
  return std::min(
             {limit, end + samples_in(kMargin), next != speech_.end() ? (end + next->begin) / 2 : limit}) -
         first_;
}

/// The middle of the quietest moment in the last third of that many samples.
int64_t Transcriber::quietest_place(int64_t length) const {
  const int64_t half = samples_in(0.05) + 1;
  std::pair<double, int64_t> best{INFINITY, length};
  for (int64_t place = length - half; place > length * 2 / 3 && place >= half; place -= half) {
    const auto first = samples_.begin() + (place - half);
    best = std::min(best, {std::inner_product(first, first + 2 * half, first, 0.0), place});
  }
  return best.second;
}

void Transcriber::submit(Pending kind) {
  SpeechWindow window{
      {samples_.begin(), samples_.begin() + window_length()}, kind == Pending::partial, language_};
  // Where the last speech so far lies wholly in the window, no later audio would help with it.
  const int64_t spoken = speech_.back().end - first_;
  if (kind == Pending::final && spoken <= std::ssize(window.samples) &&
      std::ssize(samples_) <= model_.longest)
    window.due = spoken - samples_in(kShortestSpeech);
  stream_.submit(model_.recognise(std::move(window), settings_));
  pending_ = kind;
  next_partial_ = heard() + samples_in(pacing_.partial_interval);
}

void Transcriber::collect(Text& text) {
  std::optional<JobResult> result = stream_.next();
  if (!result) fail("the transcription was flushed");
  if (result->error) fail(result->cause, "inference failed: {}", *result->error);
  auto& done = static_cast<Recognition&>(*result->job);
  const bool is_partial = std::exchange(pending_, Pending::nothing) == Pending::partial;
  text.partial.reset();
  for (Segment& segment : done.segments) {
    if (!fit_to_speech(segment)) continue;
    if (!is_partial) {
      last_end_ = segment.end;
      if (segment.confidence >= kLeastForLanguage) language_ = segment.language;
      text.finals.push_back(std::move(segment));
    } else if (text.partial) {
      text.partial->text += " " + segment.text;
      text.partial->end = segment.end;
    } else {
      text.partial = std::move(segment);
    }
  }
  if (!is_partial) return discard_until(first_ + done.consumed);
  // Partial text keeps the device busy for at most half of the time.
  next_partial_ =
      std::max(next_partial_, heard() + samples_in(std::chrono::duration<double>(result->took).count()));
}

/// Counts a segment's times from the run's start, and draws them in to the voice. False if it has no text, or
/// if nobody spoke then: the model has invented it.
bool Transcriber::fit_to_speech(Segment& segment) const {
  const Interval said{std::max(first_ + segment.start, last_end_), first_ + segment.end};
  Interval voiced{INT64_MAX, 0};
  bool is_near = false;
  for (const auto& [begin, end] : speech_) {
    const int64_t overlap = std::min(end, said.end) - std::max(begin, said.begin);
    is_near |= overlap > -samples_in(kTimingError);
    if (overlap > samples_in(kShortestSpeech)) voiced = {std::min(voiced.begin, begin), end};
  }
  if (voiced.end == 0) voiced = said;
  segment.start = std::max(said.begin, voiced.begin - samples_in(kPadding));
  segment.end =
      std::max(std::min(said.end, voiced.end + samples_in(kPadding)), segment.start + samples_in(0.01));
  return is_near && !segment.text.empty();
}

}  // namespace sluice
