#pragma once

#include <optional>

#include "core/media/video/video_model.hpp"
#include "elements/base/async_element.hpp"
#include "elements/base/video.hpp"

namespace sluice::gst {

/// A video inference element: loads the model, chooses frames and regions, and attaches the
/// results. One whose task is to transform attaches them to a new buffer.
class VideoInference : public AsyncElement {
 public:
  VideoInference(GstElement* element, Task task) : AsyncElement(element), task_(task) {}

  /// For the ElementType of an element that needs no subclass.
  template <Task kTask>
  static Element* create(GstElement* element) {
    return new VideoInference(element, kTask);
  }

  void get_property(const GParamSpec* spec, GValue* value) const override;

 protected:
  /// Whether a live frame that the device has no time for is dropped, and not passed on as skipped.
  [[nodiscard]] virtual bool drops_under_overload() const { return false; }
  /// May write to the buffer before it leaves with these results. Runs on the source pad's task.
  virtual void amend(GstBuffer* /*buffer*/, const VideoStream& /*video*/, FrameJob::Outcome& /*outcome*/,
                     bool /*ran*/) {}

  /// Called as a model takes over, while no buffer flows.
  virtual void on_model(const Analyser& /*analyser*/) {}

  Loaded load() override;
  void unload() override;
  void observe(GstEvent* event) override;
  bool wants(GstBuffer* buffer) override;
  std::unique_ptr<Job> plan(GstBuffer* buffer) override { return make_job(buffer, true); }
  std::unique_ptr<Job> plan_skip(GstBuffer* buffer) override { return make_job(buffer, false); }
  BufferPtr finish(BufferPtr buffer, std::unique_ptr<Job> job) override;

 private:
  void set_caps(GstCaps* incaps, GstCaps* outcaps) final;
  std::unique_ptr<Job> make_job(GstBuffer* buffer, bool run);
  [[nodiscard]] std::optional<ChangeStatistics> change_statistics() const;
  void warn_of_disagreement();
  void restart_clip();

  Task task_;
  VideoStream video_;
  VideoStream output_;  ///< of a transform
  std::optional<FramePlanner> planner_;
  uint64_t interval_ = 1;
  uint64_t position_ = 0;  ///< frames since the start, the last flush or the last change of model
  std::vector<std::string>
      unchecked_classes_;  ///< `object-class`, until the first frame shows what can be given
  std::atomic<bool> follows_geometry_ = false;
  bool is_due_ = false;  ///< what `wants` said of the buffer that is being planned
  bool afresh_ = false;  ///< the next job starts the stream's state anew

  mutable std::mutex changes_mutex_;
  std::shared_ptr<const ChangeWatch> changes_;
  std::optional<ChangeStatistics> last_changes_;  ///< outlasts the model, as the other statistics do
  std::atomic<bool> warned_of_changes_ = false;
};

/// What a video inference element gives, once it has started and while no buffer flows. Empty for any other.
std::optional<Stage> stage_of(GstElement* element);

}  // namespace sluice::gst
