#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "pipelines/run/elements.hpp"

namespace sluice::run {

/// A line of GStreamer elements that the caller pushes buffers through, on its own thread. Every call fails
/// with the error of an element that has failed.
class PushPipeline {
 public:
  struct Output {
    gst::BufferPtr buffer;
    gst::CapsPtr caps;
  };

  /// `elements` is written as for gst-launch, so it must hold no user's text.
  PushPipeline(const std::string& elements, GstCaps* caps);

  void send(gst::EventPtr event);
  void push(gst::BufferPtr buffer);
  /// Ends the stream, and waits until the elements have given all that they hold.
  void finish();
  /// What has come out since the last call.
  std::vector<Output> take();

 private:
  void await_end(std::chrono::seconds limit);

  std::string media_;
  GstPad* input_ = nullptr;
  std::mutex mutex_;  ///< an element may give its output on a thread of its own
  std::vector<Output> outputs_;
  PipelineHost host_;  ///< last, since its elements use the rest
};

}  // namespace sluice::run
