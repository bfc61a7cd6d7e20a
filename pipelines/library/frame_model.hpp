#pragma once

#include "core/media/video/video_model.hpp"
#include "pipelines/library/call.hpp"

namespace sluice::library {

/// What is behind a v1::Analyser. Thread-safe.
class FrameModel {
 public:
  explicit FrameModel(const InferenceOptions& options);

  [[nodiscard]] const Analyser& analyser() const { return *model_.analyser; }
  [[nodiscard]] bool is_temporal() const { return analyser().is_temporal() || awaited_.watch; }
  void reset();

  /// `earlier` may be null.
  Call<v1::Results> awaited(const v1::Frame& frame, const Report* earlier) {
    return call(frame, earlier, awaited_);
  }
  Call<v1::Results> queued(const v1::Frame& frame) { return call(frame, nullptr, queued_); }

 private:
  /// The frames that callers wait for are one video, and those that they queue are another. Neither waits for
  /// the other, so each has its own memory.
  struct Video {
    explicit Video(const VideoModel& model)
        : watch(model.new_watch()), planner(model.analyser, model.subjects, watch) {}

    std::shared_ptr<ChangeWatch> watch;
    std::mutex mutex;
    FramePlanner planner;
    Rect last;            ///< its last frame's size
    bool afresh = false;  ///< the next run starts its state anew
  };

  Call<v1::Results> call(const v1::Frame& frame, const Report* earlier, Video& video);
  [[nodiscard]] FrameResults checked(const Frame& frame, const Report* earlier) const;

  std::shared_ptr<Device> device_;
  VideoModel model_;
  std::string tolerance_;
  std::shared_ptr<ModelRunner> runner_ = std::make_shared<ModelRunner>(*device_, model_.workload);
  Video awaited_{model_};
  Video queued_{model_};
  std::atomic<bool> warned_ = false;
  std::atomic<uint64_t> runs_ = 0;
};

}  // namespace sluice::library
