#pragma once

#include "core/media/audio/audio_job.hpp"
#include "elements/base/async_element.hpp"

namespace sluice::gst {

/// Mono audio at any rate. `formats` is one name, or a list in braces.
CapsPtr mono_audio_caps(const char* formats);

/// The audio side of an inference element, whose hooks of the same names call it: loads the model, settles
/// the rate, and cuts the stream into runs of unbroken audio. The model's state starts afresh with each run.
class AudioFeed {
 public:
  /// What the element keeps for one run. Used on the source pad's task.
  struct Run {
    virtual ~Run() = default;
    std::shared_ptr<const AudioRecipe> recipe;
    std::atomic<bool> spoilt = false;  ///< the model gave NaN or infinity, which its state may now hold
  };

  struct BufferJob final : AudioJob {
    std::shared_ptr<Run> run;
    double origin = 0;           ///< the stream time of the run's first sample
    double speed = 1;            ///< the segment's applied rate
    int64_t heard = 0;           ///< the run's samples so far
    GstClockTime until = 0;      ///< the timestamp just after the latest
    std::vector<float> samples;  ///< the buffer's, where the recipe has no model to give them to
  };

  /// What an element may decide.
  class Client {
   public:
    virtual ~Client() = default;
    [[nodiscard]] virtual std::shared_ptr<Run> begin_run(
        const std::shared_ptr<const AudioRecipe>& /*recipe*/) const {
      return std::make_shared<Run>();
    }
    /// The samples by which a buffer of that many may leave late, however fast the model is.
    [[nodiscard]] virtual int64_t held_samples(const AudioRecipe& /*recipe*/, int64_t /*samples*/) const {
      return 0;
    }
  };

  AudioFeed(AsyncElement& element, const Client& client) : element_(element), client_(client) {}

  AsyncElement::Loaded load(AudioTask task);
  /// In place of `load`, for an element that runs its model itself: it gets the samples, at this rate. The
  /// result is for `Loaded::adopt`.
  [[nodiscard]] std::function<void()> load_without_model(int rate);
  void unload();
  void observe(GstEvent* event);
  bool wants(GstBuffer* buffer);
  /// For `plan` and `plan_skip`.
  std::unique_ptr<Job> take_planned() { return std::move(planned_); }
  void conclude();
  /// The first step of `finish`.
  const BufferJob& finish(const Job& job);
  /// Narrows the caps to the rates that the model has.
  [[nodiscard]] CapsPtr transform_caps(GstCaps* caps) const;

  /// Adds results to those that a buffer has. What is found only as a run ends, without a buffer, leaves on
  /// one without samples.
  static BufferPtr attach(BufferPtr buffer, const BufferJob& job, AudioResults results);

 private:
  [[nodiscard]] std::function<void()> adoption(std::shared_ptr<const AudioRecipe> recipe,
                                               const std::string& model);
  void set_format(GstEvent* event);
  [[nodiscard]] std::vector<float> samples_of(GstBuffer* buffer);
  [[nodiscard]] std::span<const float> features_of(GstBuffer* buffer, int64_t samples);
  void place(GstBuffer* buffer);
  [[nodiscard]] int64_t nanoseconds(int64_t samples) const;
  [[nodiscard]] std::unique_ptr<BufferJob> stamped(std::unique_ptr<BufferJob> job);

  AsyncElement& element_;
  const Client& client_;
  mutable std::mutex rates_mutex_;
  std::vector<int> rates_;     ///< those that the model can run at; empty for any
  std::atomic<int> rate_ = 0;  ///< of the caps; 0 before there are any

  // The upstream thread's.
  std::shared_ptr<const AudioRecipe> recipe_;
  int64_t tolerance_ = 0;
  bool integers_ = false;
  bool warned_ = false;
  GstSegment segment_{};
  std::shared_ptr<Run> run_;  ///< null between runs
  std::optional<Windower> windower_;
  int run_rate_ = 1;
  int64_t heard_ = 0;
  std::optional<double> first_lag_;  ///< of a chain's features behind the audio, in seconds
  int64_t origin_ = 0;               ///< the timestamp of the run's first sample
  int64_t expected_ = 0;             ///< that of the next buffer, going by the one before
  std::unique_ptr<BufferJob> planned_;
};

}  // namespace sluice::gst
