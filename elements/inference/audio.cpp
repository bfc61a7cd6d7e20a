#include "elements/base/audio_inference.hpp"
#include "elements/base/event_message.hpp"

namespace sluice::gst {
namespace {

class AudioDetect final : public AudioInference {
 public:
  explicit AudioDetect(GstElement* element) : AudioInference(element, AudioTask::detect) {}

 private:
  struct ScoredRun final : Run {
    explicit ScoredRun(const std::shared_ptr<const AudioRecipe>& own) : scorer(own) {}
    Scorer scorer;
  };

  [[nodiscard]] std::shared_ptr<Run> begin_run(
      const std::shared_ptr<const AudioRecipe>& recipe) const override {
    return std::make_shared<ScoredRun>(recipe);
  }

  BufferPtr deliver(BufferPtr buffer, const BufferJob& job) override {
    AudioResults results = static_cast<ScoredRun&>(*job.run).scorer.read(job, job.origin, job.speed);
    for (const AudioWindow& window : results.windows) {
      for (const AudioEvent& event : window.events) post_event(sink_pad(), event, window.start);
    }
    return AudioFeed::attach(std::move(buffer), job, std::move(results));
  }
};

class AudioFilter final : public AudioInference {
 public:
  explicit AudioFilter(GstElement* element) : AudioInference(element, AudioTask::filter) {}

 private:
  struct FilteredRun final : Run {
    explicit FilteredRun(const std::shared_ptr<const AudioRecipe>& own) : overlapper(own) {}
    Overlapper overlapper;
    /// Like the buffers that came in, which are not held themselves: upstream may have few.
    std::deque<BufferPtr> unfilled;
  };

  [[nodiscard]] std::shared_ptr<Run> begin_run(
      const std::shared_ptr<const AudioRecipe>& recipe) const override {
    return std::make_shared<FilteredRun>(recipe);
  }

  /// What must follow a buffer's last sample comes in whole buffers too.
  [[nodiscard]] int64_t held_samples(const AudioRecipe& recipe, int64_t samples) const override {
    return samples == 0 ? 0 : (Overlapper::latency(recipe) + samples - 1) / samples * samples;
  }

  BufferPtr deliver(BufferPtr buffer, const BufferJob& job) override {
    auto& run = static_cast<FilteredRun&>(*job.run);
    if (buffer) {
      const BufferPtr& twin = run.unfilled.emplace_back(
          gst_buffer_new_allocate(nullptr, gst_buffer_get_size(buffer.get()), nullptr));
      gst_buffer_copy_into(twin.get(), buffer.get(),
                           static_cast<GstBufferCopyFlags>(GST_BUFFER_COPY_METADATA), 0, -1);
      GST_BUFFER_FLAG_UNSET(twin.get(), GST_BUFFER_FLAG_GAP);  // silence in need not be silence out
    }
    run.overlapper.read(job);
    for (; !run.unfilled.empty(); run.unfilled.pop_front()) {
      GstBuffer* next = run.unfilled.front().get();
      std::vector<float> samples(gst_buffer_get_size(next) / sizeof(float));
      if (samples.size() > run.overlapper.available()) break;
      run.overlapper.take(samples);
      gst_buffer_fill(next, 0, samples.data(), samples.size() * sizeof(float));
      filled_.push_back(std::move(run.unfilled.front()));
    }
    return next_finished();
  }

  BufferPtr next_finished() override {
    if (filled_.empty()) return nullptr;
    BufferPtr buffer = std::move(filled_.front());
    filled_.pop_front();
    return buffer;
  }

  std::deque<BufferPtr> filled_;
};

}  // namespace

extern const ElementType kAudioDetect{
    .name = "sluiceaudiodetect",
    .type_name = "GstSluiceAudioDetect",
    .title = "Sluice sound detector",
    .classification = "Filter/Analyzer/Audio",
    .description = "Scores audio with a neural network, and attaches the scores and timed events as metadata",
    .caps = [] { return mono_audio_caps("{F32LE,S16LE}"); },
    .properties = AudioDetect::properties<kAudioDetectElement>,
    .create = create<AudioDetect>,
};

extern const ElementType kAudioFilter{
    .name = "sluiceaudiofilter",
    .type_name = "GstSluiceAudioFilter",
    .title = "Sluice audio filter",
    .classification = "Filter/Effect/Audio",
    .description =
        "Passes audio through a neural network, such as a denoiser, and keeps its length and times",
    .caps = [] { return mono_audio_caps("F32LE"); },
    .properties = AudioFilter::properties<kAudioFilterElement>,
    .create = create<AudioFilter>,
};

}  // namespace sluice::gst
