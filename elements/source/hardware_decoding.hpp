#pragma once

#include <gst/app/gstappsink.h>
#include <gst/base/gstbasesrc.h>

#include <atomic>
#include <mutex>
#include <string>

#include "elements/base/handles.hpp"

namespace sluice::gst {

/// Lets a hardware decoder in one of sluicesrc's inner pipelines see the pipeline around it: the memory that
/// downstream takes, its answer to the allocation query, and its contexts. It outlives those pipelines, of
/// which there is one at a time. Thread-safe.
class HardwareDecoding {
 public:
  /// `name` is the stream's, for messages.
  HardwareDecoding(GstBaseSrc* source, std::string name) : source_(source), name_(std::move(name)) {}

  /// Call it before the pipeline starts. `decodebin` may be a uridecodebin, and `sink` already has its caps.
  /// Unless `allowed`, only software decodes.
  void attach(GstElement* pipeline, GstElement* decodebin, GstAppSink* sink, bool allowed);
  /// For each of that pipeline's messages, on the thread that posts it.
  void share_contexts(GstMessage* message) const;

  /// Whether that pipeline's video decoder is hardware.
  [[nodiscard]] bool is_in_use() const;
  /// Tells the user, once until `note_success`, that the decoder has failed and software takes over.
  void report_fallback(const std::string& error);
  void note_success() { reported_ = false; }

 private:
  [[nodiscard]] CapsPtr device_caps() const;
  void note_decoder(GstElement* decoder);
  void answer_allocation(GstQuery* query) const;

  GstBaseSrc* const source_;
  const std::string name_;
  mutable std::mutex mutex_;
  std::string decoder_;  ///< the factory's name, if it is hardware
  std::atomic<bool> reported_ = false;
};

}  // namespace sluice::gst
