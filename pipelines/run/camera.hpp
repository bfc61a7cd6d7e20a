#pragma once

#include <atomic>
#include <chrono>
#include <list>

#include "core/media/results/audio_results.hpp"
#include "elements/base/capture_time.hpp"
#include "pipelines/run/backlog.hpp"
#include "pipelines/run/elements.hpp"
#include "pipelines/run/recording/recorder.hpp"
#include "pipelines/run/status.hpp"

namespace sluice::run {

/// One camera's pipeline, which shares nothing with the others but models, devices and outputs.
///
/// One thread at a time calls `tick` and `stop`; any may call the rest.
class Camera {
 public:
  using Clock = std::chrono::steady_clock;

  /// Builds the pipeline, and fails if its stages do not fit together. The first `tick` starts it.
  Camera(CameraConfig config, Archive& archive);

  [[nodiscard]] const CameraConfig& config() const { return config_; }
  [[nodiscard]] Recorder& recorder() { return recorder_; }

  /// Call it several times a second. It starts a live pipeline again after an error.
  void tick();
  /// Finishes the frames in flight and the open clip. It blocks for as long as an element does.
  void stop();

  /// Whether it was a file, and will give nothing more.
  [[nodiscard]] bool is_finished() const { return finished_; }
  /// How long the oldest frame in the pipeline has been there.
  [[nodiscard]] Clock::duration lag() const;
  /// "up" if its video or its sound is, else the state of the first of them. It asks no element.
  [[nodiscard]] std::string state() const;
  [[nodiscard]] CameraStatus status() const;
  /// The last frame, or null.
  [[nodiscard]] std::shared_ptr<const Picture> picture() const;

 private:
  /// When a buffer came from the camera.
  struct Moment {
    GstClockTime arrival = 0;  ///< see elements/source/arrival.hpp
    gst::UtcTime utc;          ///< the present if the buffer is from a file
  };

  /// A sound that is under way, and whose recording has begun.
  struct Sound {
    Recorder::Paths paths;
    double recorded_at = 0;  ///< stream time
  };

  /// From a source to a sink.
  struct Branch {
    Camera* camera = nullptr;
    bool audio = false;
    GstElement* source = nullptr;
    StreamStatus status;
    std::optional<Backlog> in_flight;
    /// Only these may hold the decoder back: another kind of stage may keep a frame until the next one comes.
    std::list<Backlog> at_models;
    uint64_t rated_results = 0;

    // The last streaming thread's.
    Moment last;
    std::map<std::string, Sound> sounds;  ///< by label

    [[nodiscard]] bool is_live() const;
    /// An event that happened `ago` seconds before the last buffer.
    [[nodiscard]] Recorder::Event event(const std::string& type, double ago, double length = 0) const;
  };

  void add_branch(bool audio);
  GstElement* append(GstElement* last, const ElementConfig& config);
  void start();
  void halt();
  void update_rates();

  // On streaming threads.
  void on_message(GstMessage* message);
  void on_result(Branch& branch, GstPad* pad, GstBuffer* buffer);
  void on_frame(Branch& branch, GstPad* pad, GstBuffer* buffer);
  void on_closing(const Branch& branch, const FrameResults& results);
  void on_zone_event(const Branch& branch, const ZoneEvent& event);
  void on_window(Branch& branch, const AudioWindow& window);
  void list_event(const std::string& utc, const ZoneEvent& event, const Recorder::Paths& paths);
  static gboolean on_packet(GstElement* source, GstSample* packet, Branch* branch);

  CameraConfig config_;
  bool blurs_;
  bool has_events_;  ///< if no stage can raise one, no video is kept for clips
  Recorder recorder_;
  std::map<std::string, GstElement*> stages_;
  std::vector<GstElement*> outputs_;
  Clock::duration max_lag_{};
  std::atomic<bool> starting_ = false;
  std::atomic<bool> finished_ = false;
  std::atomic<bool> warned_of_lag_ = false;

  // The ticking thread's.
  bool running_ = false;
  Clock::time_point next_start_;
  Clock::time_point started_;
  Clock::time_point rated_ = Clock::now();
  unsigned retries_ = 0;  ///< since the pipeline last ran for long

  mutable std::mutex mutex_;
  std::list<Branch> branches_;
  CameraStatus status_;
  std::shared_ptr<const Picture> picture_;

  PipelineHost host_;  ///< last, since its threads use the rest
};

}  // namespace sluice::run
