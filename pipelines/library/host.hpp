#pragma once

#include <gst/app/gstappsink.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>

#include "elements/source/plumbing.hpp"

namespace sluice::library {

using ElementPtr = gst::ObjectPtr<GstElement>;
using MiniObjectPtr = std::unique_ptr<GstMiniObject, gst::Unref>;

/// `launch` is written as for gst-launch-1.0. Fails on any mistake in it.
ElementPtr parse_launch(const std::string& launch);

/// The sentence in an error, warning or info message.
std::string text_of(GstMessage* message);

/// Runs a GStreamer pipeline, and keeps how its latest run ended. It needs no main loop. Thread-safe.
///
/// Declare it after the members that the pipeline's threads use: it stops them as it goes.
class PipelineHost {
 public:
  /// Sees each message on the thread that posts it, before the host takes note of it. Of a run's errors it
  /// sees only the first, from which the others follow. It must not throw.
  using Listener = std::function<void(GstMessage*)>;

  explicit PipelineHost(ElementPtr pipeline, Listener listener = {});
  ~PipelineHost();
  PipelineHost(const PipelineHost&) = delete;
  PipelineHost& operator=(const PipelineHost&) = delete;

  [[nodiscard]] GstElement* pipeline() const { return pipeline_.get(); }
  /// The element of that name, which the pipeline must have and keeps alive.
  [[nodiscard]] GstElement* element(const char* name) const;

  /// Begins a run. If that is refused, the run has failed.
  bool start(GstState state = GST_STATE_PLAYING);
  /// Drops what is under way, and waits for the pipeline's threads. None of those may be the caller.
  void stop();

  /// Waits for the sink's next sample or event. Null at the end of its stream, or once the run has failed.
  [[nodiscard]] MiniObjectPtr pull(GstAppSink* sink) const;
  /// Waits until the run has ended or failed. False if it has not by then.
  bool await_end(std::chrono::nanoseconds limit = {}) const;
  [[nodiscard]] bool has_failed() const;
  /// Throws the run's error, if it has one.
  void check() const;

 private:
  void on_message(GstMessage* message);

  Listener listener_;
  std::atomic<bool> error_seen_ = false;
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  bool ended_ = false;
  std::optional<Error> error_;
  ElementPtr pipeline_;
};

}  // namespace sluice::library
