#include "core/media/speech/voice.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>

#include "core/base/cancel.hpp"
#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/media/audio/audio_job.hpp"
#include "core/media/catalogue/resolve.hpp"
#include "core/runtime/compile_cache.hpp"

namespace sluice {
namespace {

/// Takes all for speech.
class NoDetector final : public VoiceDetector {
 public:
  void push(std::span<const float> samples, const Listener& listener) override {
    const int64_t first = std::exchange(heard_, heard_ + std::ssize(samples));
    listener({first, heard_}, true);
  }

 private:
  int64_t heard_ = 0;
};

/// Needs no model. Speech begins where the sound has a voice's pitch and is well above its floor, both before
/// and after, and lasts while it stays above. So steady noise and steady tones are not speech, but music is.
class SignalDetector final : public VoiceDetector {
 public:
  explicit SignalDetector(int rate)
      : decimation_(std::max(rate / kRate, 1)),
        framing_{rate, kWindow * decimation_, kWindow * decimation_, (kLongestPeriod + 1) * decimation_},
        windower_(framing_) {}

  void push(std::span<const float> samples, const Listener& listener) override {
    const Excerpt excerpt = windower_.push(samples);
    for (int64_t index = 0; index < excerpt.windows; ++index) {
      windows_.push_back(measure(excerpt.span_of(index, framing_)));
      if (std::ssize(windows_) > kBefore + 1 + kAfter) windows_.pop_front();
      const int64_t start = (excerpt.first + index - kAfter) * framing_.hop;
      if (start >= 0) listener({start, start + framing_.hop}, judge());
    }
  }

 private:
  static constexpr int kRate = 4000;  // at which it listens; the next three are in its samples
  static constexpr int64_t kWindow = 128;
  static constexpr int64_t kShortestPeriod = 10;
  static constexpr int64_t kLongestPeriod = 60;
  static constexpr int64_t kBefore = 48;  // this and the next two are in windows
  static constexpr int64_t kAfter = 12;
  static constexpr int kLongestUnvoiced = 8;
  static constexpr double kAboveFloor = 4;
  static constexpr double kLeastPower = 1e-7;
  static constexpr double kLeastCorrelation = 0.55;

  struct Measure {
    double energy = 0;
    bool has_pitch = false;
  };

  [[nodiscard]] Measure measure(std::span<const float> samples) const {
    // Differences take out hum and rumble, which are like themselves at any lag.
    std::vector<double> low;
    for (; !samples.empty(); samples = samples.subspan(decimation_))
      low.push_back(std::accumulate(samples.begin(), samples.begin() + decimation_, 0.0) /
                    static_cast<double>(decimation_));
    std::adjacent_difference(low.begin(), low.end(), low.begin());
    const auto product = [&](int64_t lag, int64_t other) {
      return std::inner_product(low.end() - kWindow - lag, low.end() - lag, low.end() - kWindow - other, 0.0);
    };
    Measure found{product(0, 0)};
    for (int64_t lag = kShortestPeriod; !found.has_pitch && lag <= kLongestPeriod; ++lag)
      found.has_pitch = product(0, lag) > kLeastCorrelation * std::sqrt(found.energy * product(lag, lag));
    return found;
  }

  /// Of the window that has kAfter after it.
  bool judge() {
    const auto own = windows_.end() - kAfter - 1;
    const auto is_far_below = [&](const Measure& other) { return kAboveFloor * other.energy < own->energy; };
    const bool is_loud = own->energy > kLeastPower * kWindow &&
                         std::any_of(windows_.begin(), own, is_far_below) &&
                         std::any_of(own, windows_.end(), is_far_below);
    unvoiced_ = !is_loud ? kLongestUnvoiced : own->has_pitch ? 0 : std::min(unvoiced_ + 1, kLongestUnvoiced);
    return unvoiced_ < kLongestUnvoiced;
  }

  int64_t decimation_;
  Framing framing_;
  Windower windower_;
  std::deque<Measure> windows_;
  int unvoiced_ = kLongestUnvoiced;  // windows since the last with a pitch
};

/// A sound detector's score for speech, with its own threshold and hysteresis.
class ModelDetector final : public VoiceDetector {
 public:
  ModelDetector(std::shared_ptr<const AudioRecipe> recipe, const Executable& executable)
      : recipe_(std::move(recipe)),
        request_(executable.create_request()),
        windower_(recipe_->framing),
        scorer_(recipe_) {}

  void push(std::span<const float> samples, const Listener& listener) override {
    AudioJob job;
    job.plan(recipe_, windower_, samples);
    for (std::vector<ModelRun> runs; !(runs = job.next_runs({}, state_)).empty();) {
      Cancellable::check();
      job.decode(runs[0], request_->run(runs[0].inputs, {}, {.threads = 1, .state = &state_}), 0);
    }
    if (job.non_finite) state_.reset();
    const EventRules& rules = recipe_->scoring.rules;
    const auto sample_at = [&](double seconds) { return std::llround(seconds * recipe_->framing.rate); };
    for (const AudioWindow& window : scorer_.read(job, 0).windows) {
      is_voiced_ = !window.scores.empty() &&
                   window.scores[0].confidence >= (is_voiced_ ? rules.release : rules.threshold);
      listener({sample_at(window.start), sample_at(window.end)}, is_voiced_);
    }
  }

 private:
  std::shared_ptr<const AudioRecipe> recipe_;
  std::unique_ptr<Request> request_;
  StreamState state_;
  Windower windower_;
  Scorer scorer_;
  bool is_voiced_ = false;
};

VoiceDetection load_model(const std::string& path, int rate, const std::shared_ptr<Device>& device) {
  const Model model(path);
  AudioReading reading{.task = AudioTask::detect, .rate = rate};
  if (find_audio_recipe(model, reading).scoring.labels.size() > 1) reading.classes = {"speech"};
  const auto recipe = std::make_shared<const AudioRecipe>(find_audio_recipe(model, reading));
  require(recipe->framing.rate == rate && !recipe->is_chained, Cause::bad_setting,
          "{} does not take audio at the speech model's {} Hz", path, rate);
  return {[recipe, executable = model.compile(recipe->inputs, device)] {
            return std::make_unique<ModelDetector>(recipe, *executable);
          },
          "voices are detected by " + path, model.source_digest() + recipe->toml};
}

}  // namespace

VadChoice choose_vad(const std::string& setting) {
  const auto is_setting = [&](std::string_view word) { return equal_ignoring_case(setting, word); };
  if (std::ranges::any_of(std::array{"off", "false", "no", "none", "0"}, is_setting)) return {"off"};
  if (is_setting("signal")) return {"signal"};
  if (std::ranges::none_of(std::array{"", "auto", "on", "true", "yes", "1"}, is_setting))
    return {in_context("vad", [&] { return resolve_model(setting); })};
  try {
    require(can_write_cache() || !needs_pull("silero-vad"), "silero-vad is not downloaded yet");
    return {resolve_model("silero-vad")};
  } catch (const Error& error) {
    Cancellable::check();
    return {"signal",
            fmt::format("Voices are detected by loudness and pitch, which takes music for speech, since the "
                        "better detector is not here ({}). vad=signal chooses that without this warning.",
                        error.what())};
  }
}

VoiceDetection load_voice_detection(const std::string& vad, int rate, const std::shared_ptr<Device>& device) {
  if (vad == "off")
    return {[] { return std::make_unique<NoDetector>(); }, "all audio is taken for speech", vad};
  if (vad == "signal")
    return {[rate] { return std::make_unique<SignalDetector>(rate); },
            "voices are detected by loudness and pitch", vad};
  return in_context("vad", [&] { return load_model(vad, rate, device); });
}

}  // namespace sluice
