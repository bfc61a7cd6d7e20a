#pragma once

#include "core/media/audio/audio_job.hpp"
#include "elements/base/async_element.hpp"

namespace sluice::gst {

/// Mono audio at any rate. `formats` is one name, or a list in braces.
CapsPtr mono_audio_caps(const char* formats);

/// The base of audio inference elements: loads the model, settles the rate, and cuts the stream into runs of
/// unbroken audio. The model's state, and a subclass's, start afresh with each run.
class AudioInference : public AsyncElement {
 public:
  AudioInference(GstElement* element, AudioTask task) : AsyncElement(element), task_(task) {}

 protected:
  /// What a subclass keeps for one run. Used on the source pad's task.
  struct Run {
    virtual ~Run() = default;
    std::atomic<bool> spoilt = false;  ///< the model gave NaN or infinity, which its state may now hold
  };

  struct BufferJob final : AudioJob {
    std::shared_ptr<Run> run;
    double origin = 0;       ///< the stream time of the run's first sample
    double speed = 1;        ///< the segment's applied rate
    GstClockTime until = 0;  ///< the timestamp just after its latest
  };

  [[nodiscard]] virtual std::shared_ptr<Run> begin_run(
      const std::shared_ptr<const AudioRecipe>& recipe) const = 0;
  /// The samples by which a buffer of that many may leave late, however fast the model is.
  [[nodiscard]] virtual int64_t held_samples(const AudioRecipe& /*recipe*/, int64_t /*samples*/) const {
    return 0;
  }
  /// As AsyncElement's `finish`. The job that ends a run has no buffer.
  virtual BufferPtr deliver(BufferPtr buffer, const BufferJob& job) = 0;

 private:
  Loaded load() final;
  void unload() final;
  void observe(GstEvent* event) final;
  bool wants(GstBuffer* buffer) final;
  [[nodiscard]] bool may_skip() const final { return false; }
  std::unique_ptr<Job> plan(GstBuffer* /*buffer*/) final { return std::move(planned_); }
  std::unique_ptr<Job> plan_skip(GstBuffer* /*buffer*/) final { return std::move(planned_); }
  void conclude() final;
  BufferPtr finish(BufferPtr buffer, std::unique_ptr<Job> job) final;
  [[nodiscard]] CapsPtr transform_caps(GstPadDirection direction, GstCaps* caps) const final;

  void set_format(GstEvent* event);
  [[nodiscard]] std::vector<float> samples_of(GstBuffer* buffer);
  void place(GstBuffer* buffer);
  [[nodiscard]] int64_t nanoseconds(int64_t samples) const;
  [[nodiscard]] std::unique_ptr<BufferJob> stamped(std::unique_ptr<BufferJob> job);

  AudioTask task_;
  mutable std::mutex rates_mutex_;
  std::vector<int> rates_;     ///< those that the model can run at; empty while none is loaded
  std::atomic<int> rate_ = 0;  ///< of the caps; 0 before there are any

  // The upstream thread's.
  std::shared_ptr<const AudioRecipe> recipe_;
  int64_t tolerance_ = 0;
  bool integers_ = false;
  bool warned_ = false;
  GstSegment segment_{};
  std::shared_ptr<Run> run_;  ///< null between runs
  std::optional<Windower> windower_;
  int64_t origin_ = 0;    ///< the timestamp of the run's first sample
  int64_t expected_ = 0;  ///< that of the next buffer, going by the one before
  std::unique_ptr<BufferJob> planned_;
};

}  // namespace sluice::gst
