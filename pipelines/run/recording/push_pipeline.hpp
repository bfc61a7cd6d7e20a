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
    uint64_t position = 0;  ///< in the file that a muxer writes; it goes back to fill in sizes and its index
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
  GstPadProbeReturn on_output(GstPad* pad, GstPadProbeInfo* info);
  void await_end(std::chrono::seconds limit);

  std::string media_;
  GstPad* input_ = nullptr;
  /// From GStreamer 1.26, matroskamux gives its output on a thread of its own.
  std::mutex mutex_;
  std::vector<Output> outputs_;
  uint64_t position_ = 0;
  PipelineHost host_;  ///< last, since its elements use the rest
};

}  // namespace sluice::run
