#pragma once

#include <gst/app/gstappsink.h>
#include <gst/base/gstbasesrc.h>

#include <atomic>

#include "elements/base/probe.hpp"
#include "elements/source/file/file_bytes.hpp"

namespace sluice::gst {

/// Of a GstElementFactoryListType: for video or still pictures.
inline constexpr GstElementFactoryListType kPictures =
    GST_ELEMENT_FACTORY_TYPE_MEDIA_VIDEO | GST_ELEMENT_FACTORY_TYPE_MEDIA_IMAGE;

/// Makes a pipeline that decodes with decodebin or uridecodebin into an appsink give what a player or a
/// viewer shows, and tells whether its file is cut. It must outlive the pipeline's streaming.
class Playback {
 public:
  /// Call it before the pipeline starts. `video_sink` already has its caps, and is null if only sound is
  /// wanted. A live stream, which has no end that could be missing, is given no `uri`.
  Playback(GstElement* pipeline, GstAppSink* video_sink, const std::optional<std::string>& uri);
  Playback(const Playback&) = delete;
  Playback& operator=(const Playback&) = delete;

  /// A sentence that says so, if the file lacks its end. Ask once the pipeline has ended or failed.
  [[nodiscard]] std::optional<std::string> truncation() const;
  /// In nanoseconds, once the sink has had data.
  [[nodiscard]] std::optional<gint64> duration(GstAppSink* sink) const;
  /// Takes note of an error from the pipeline. True if it is that of a download which broke off, so that what
  /// has come is still being decoded and the end of the stream will follow. Called on any thread.
  bool note_error(GstMessage* error);
  /// Whether frames differ from what their packets decode to in a plain decoder: turned, or made of fields.
  /// Called on any thread.
  [[nodiscard]] bool transformed() const { return will_convert_ || converts_; }

 private:
  void set_up(GstElement* element);
  void watch_download(GstBaseSrc* source);
  void drop_cut_frame(GstElement* parser);
  void tag_orientation(GstElement* decoder);
  [[nodiscard]] std::optional<FileBytes> bytes() const;

  bool video_;
  bool live_;
  std::string path_;                         ///< empty unless the file is local
  std::atomic<bool> will_convert_ = false;   ///< going by what has reached the decoder
  std::atomic<bool> converts_ = false;       ///< going by what has left it
  std::atomic<gint64> stated_duration_ = 0;  ///< of an MP4
  DownloadEnds download_;
  std::atomic<GstObject*> downloader_ = nullptr;  ///< the source, once it has given data
  std::atomic<bool> broken_off_ = false;
  std::atomic<uint64_t> download_size_ = 0;  ///< 0 until the server has said
};

}  // namespace sluice::gst
