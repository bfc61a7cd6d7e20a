#include "core/media/catalogue/resolve.hpp"
#include "elements/base/audio_feed.hpp"
#include "elements/base/video_inference.hpp"

namespace sluice::gst {
namespace {

CapsPtr audio_caps() { return mono_audio_caps("{F32LE,S16LE}"); }

/// Takes audio if its first model is for audio, and else video.
class Infer final : public VideoInference, private AudioFeed::Client {
 public:
  explicit Infer(GstElement* element) : VideoInference(element, Task::infer) {}

 private:
  enum class Medium : uint8_t { unknown, video, audio };

  [[nodiscard]] bool hears() const { return medium_ == Medium::audio; }

  Loaded load() override {
    const InferenceOptions given = options();
    const bool is_audio =
        !given.model.empty() && is_for_audio(Model(resolve_model(given.model)), given.description);
    require(medium_ == Medium::unknown || hears() == is_audio, Cause::bad_model, "{} is not a model for {}",
            given.model, hears() ? "audio" : "video");
    Loaded loaded = is_audio ? feed_.load(AudioTask::infer) : VideoInference::load();
    medium_ = is_audio ? Medium::audio : Medium::video;
    return loaded;
  }

  void unload() override {
    feed_.unload();
    VideoInference::unload();
    medium_ = Medium::unknown;
  }

  [[nodiscard]] CapsPtr transform_caps(GstPadDirection /*direction*/, GstCaps* caps) const override {
    if (medium_ == Medium::unknown) return CapsPtr(gst_caps_ref(caps));
    return hears() ? feed_.transform_caps(intersect(caps, audio_caps().get()).get())
                   : intersect(caps, raw_video_caps().get());
  }

  void observe(GstEvent* event) override { hears() ? feed_.observe(event) : VideoInference::observe(event); }
  bool wants(GstBuffer* buffer) override {
    return hears() ? feed_.wants(buffer) : VideoInference::wants(buffer);
  }
  [[nodiscard]] bool may_skip() const override { return !hears(); }
  std::unique_ptr<Job> plan(GstBuffer* buffer) override {
    return hears() ? feed_.take_planned() : VideoInference::plan(buffer);
  }
  std::unique_ptr<Job> plan_skip(GstBuffer* buffer) override {
    return hears() ? feed_.take_planned() : VideoInference::plan_skip(buffer);
  }
  void conclude() override { feed_.conclude(); }

  BufferPtr finish(BufferPtr buffer, std::unique_ptr<Job> job) override {
    if (!hears()) return VideoInference::finish(std::move(buffer), std::move(job));
    const AudioFeed::BufferJob& done = feed_.finish(*job);
    return AudioFeed::attach(std::move(buffer), done,
                             raw_results(*done.run->recipe, done, done.origin, done.speed));
  }

  std::atomic<Medium> medium_ = Medium::unknown;
  AudioFeed feed_{*this, *this};
};

}  // namespace

extern const ElementType kInfer{
    .name = "sluiceinfer",
    .type_name = "GstSluiceInfer",
    .title = "Sluice raw inference",
    .classification = "Filter/Analyzer/Video/Audio",
    .description =
        "Runs any model on each frame, its objects, or windows of audio, and attaches its outputs as they "
        "are",
    .caps = [] { return CapsPtr(gst_caps_merge(raw_video_caps().release(), audio_caps().release())); },
    .properties = Infer::properties<kInferElement>,
    .create = gst::create<Infer>,
};

}  // namespace sluice::gst
