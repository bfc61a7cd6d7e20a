#pragma once

#include <gst/app/app.h>

#include <functional>
#include <mutex>
#include <optional>

#include "elements/source/access.hpp"
#include "elements/source/file/playback.hpp"
#include "elements/source/plumbing.hpp"

namespace sluice::gst {

/// Decodes a file in a pipeline of its own, where a failure reaches nobody else.
class Reader {
 public:
  struct Options {
    bool audio = false;
    std::function<void(GstElement*)> set_up_decoder;
    /// Sees each encoded video packet on its way to the decoder, and Playback's `transformed`.
    std::function<void(GstBuffer*, GstCaps*, bool transformed)> packet;
    /// Called on any thread when there may be a sample, an end or an error.
    std::function<void()> wake;
    /// Called on a streaming thread for each buffer from the decoder.
    std::function<void()> decoded;
  };

  Reader(const Access& access, Options options);
  ~Reader();
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  /// Null if none is waiting.
  [[nodiscard]] SamplePtr next() const;
  /// Whether the stream has ended, and all its samples have been taken.
  [[nodiscard]] bool has_ended() const;
  /// Whether an error has stopped the decoding. One that only ends a download has not.
  [[nodiscard]] bool has_failed() const;
  /// The first error, without secrets.
  [[nodiscard]] std::optional<Error> error() const;
  /// A sentence that says so, if the file lacks its end. Ask once it has ended or failed.
  [[nodiscard]] std::optional<std::string> truncation() const { return playback_->truncation(); }

 private:
  static void set_up_source(GstElement* decoder, GstElement* source, Reader* self);
  static void set_up_element(GstBin* pipeline, GstBin* parent, GstElement* element, Reader* self);
  static GstPadProbeReturn on_packet(GstPad* pad, GstPadProbeInfo* info, gpointer self);
  static int choose_decoder(GstElement* decoder, GstPad* pad, GstCaps* caps, GstElementFactory* factory,
                            Reader* self);
  static void check_linked(GstElement* decoder, Reader* self);
  static void link(GstElement* decoder, GstPad* pad, Reader* self);
  void on_message(GstMessage* message);

  const Access* access_;
  Options options_;
  std::optional<Playback> playback_;
  ObjectPtr<GstElement> pipeline_;
  GstAppSink* sink_ = nullptr;
  mutable std::mutex mutex_;
  std::optional<Error> error_;
  bool failed_ = false;
};

}  // namespace sluice::gst
