#pragma once

#include <atomic>
#include <chrono>
#include <list>

#include "pipelines/run/backlog.hpp"
#include "pipelines/run/camera_events.hpp"
#include "pipelines/run/elements.hpp"
#include "pipelines/run/home_assistant.hpp"
#include "pipelines/run/restreamer.hpp"

namespace sluice::run {

/// What a worker's cameras hand their work to.
struct Services {
  Archive archive;
  History history;
  Restreamer restreamer;
};

/// One camera's pipeline, which shares nothing with the others but models, devices and outputs.
///
/// One thread at a time calls `tick` and `stop`; any may call the rest.
class Camera {
 public:
  using Clock = std::chrono::steady_clock;

  /// Builds the pipeline, and fails if its stages do not fit together. The first `tick` starts it.
  Camera(CameraConfig config, Services& services);

  [[nodiscard]] const CameraConfig& config() const { return config_; }
  /// Takes effect while it runs.
  void configure(const Recording& recording);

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
  /// It asks no element. The zones' counts are left at 0.
  [[nodiscard]] CameraSummary summary() const;

 private:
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

    Arrival last;  ///< of the buffer that left the stages last, and only for that thread

    [[nodiscard]] bool is_live() const;
  };

  void add_branch(bool audio);
  GstElement* add_stages(Branch& branch);
  void add_recorded_stream();
  GstElement* append(GstElement* last, const ElementConfig& config);
  [[nodiscard]] bool is_file() const;
  void announce_outages();
  /// Needs the mutex.
  void set_state(Branch& branch, const char* state);
  /// Likewise. `cause` is empty if it is up.
  void set_recorded_state(const std::string& cause);
  void start();
  void halt();
  void update_rates();

  // On streaming threads.
  void on_message(GstMessage* message);
  void on_analysed(Branch& branch, GstPad* pad, GstPadProbeInfo* info);
  void on_frame(const Branch& branch, GstPad* pad, GstPadProbeInfo* info);
  void on_closing(const Branch& branch, GstPadProbeInfo* info, GstBuffer* carrier);
  void on_sound(const Branch& branch, GstPadProbeInfo* info);
  void on_published(Branch& branch, GstBuffer* buffer);
  void note_event_picture();
  static gboolean on_packet(GstElement* source, GstSample* packet, Branch* branch);

  CameraConfig config_;
  std::vector<ElementConfig> stage_configs_;
  std::vector<ZoneCount> zones_;  ///< their names and kinds, which are known before any frame
  Restreamer* restreamer_;
  bool blurs_;
  bool has_events_;  ///< if no stage can raise one, no video is kept for clips
  Recorder recorder_;
  CameraEvents events_;
  GstElement* recorded_source_ = nullptr;
  gulong sound_handler_ = 0;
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
  bool failing_ = false;  ///< this run has had an error, whatever frames still come
  std::shared_ptr<const Picture> picture_;
  std::shared_ptr<const Picture> event_picture_;
  std::vector<CameraEvents::StateChange> state_changes_;  ///< yet to be announced

  PipelineHost host_;  ///< last, since its threads use the rest
};

}  // namespace sluice::run
