#pragma once

#include <gmock/gmock.h>
#include <gst/check/gstharness.h>
#include <gst/video/video.h>
#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "core/frame/frame.hpp"
#include "elements/base/handles.hpp"
#include "elements/meta/results_meta.hpp"

namespace sluice::gst {

inline constexpr GstClockTime kFrameTime = 40 * GST_MSECOND;

/// Of a model that marker_model.py writes.
std::string model_path(const std::string& model);

/// "sluicedetect model=..." with the marker model, which sees 64x64 pixels. The one called "nan" gives
/// NaN when it sees blue.
std::string detect(const std::string& properties = "", const std::string& model = "marker");

/// Polls until the condition holds; false after 20 seconds.
bool eventually(const std::function<bool()>& condition);

/// One field of the element's `stats`.
uint64_t statistic(GstElement* element, const char* name);

/// The texts of the messages of one type that have come since the last call. Drops all others.
std::vector<std::string> take_messages(GstBus* bus, GstMessageType type);

enum class Ink : uint32_t { red = 0xff0000, green = 0x00ff00, blue = 0x0000ff, white = 0xffffff };

struct Mark {
  Ink ink;
  Rect rect;
};

struct Video {
  Video(int width, int height, GstVideoFormat format = GST_VIDEO_FORMAT_RGB);

  [[nodiscard]] std::string caps() const;
  /// Marks on black, converted by GStreamer, and timed as frame `number`.
  [[nodiscard]] BufferPtr frame(const std::vector<Mark>& marks, uint64_t number = 0) const;
  /// The picture as 0xRRGGBB, row by row, converted by GStreamer.
  [[nodiscard]] std::vector<uint32_t> colours(GstBuffer* buffer) const;

  GstVideoInfo info{};
};

/// Elements between two test pads, with a bus.
class Harness {
 public:
  explicit Harness(const std::string& launch, bool live = false);
  ~Harness();

  [[nodiscard]] GstHarness* get() const { return harness_; }
  /// The first element that the named factory made.
  [[nodiscard]] GstElement* element(const char* factory) const;
  void set_video(const Video& video) const;
  GstFlowReturn push(BufferPtr buffer) const { return gst_harness_push(harness_, buffer.release()); }
  bool push(GstEvent* event) const { return gst_harness_push_event(harness_, event) != FALSE; }
  /// Waits for the next buffer, and throws if none comes.
  [[nodiscard]] BufferPtr pull() const;
  [[nodiscard]] BufferPtr process(BufferPtr buffer) const;
  void flush() const;
  [[nodiscard]] std::vector<std::string> messages(GstMessageType type) const {
    return take_messages(bus_, type);
  }

 private:
  GstHarness* harness_;
  GstBus* bus_;
};

class Pipeline {
 public:
  explicit Pipeline(const std::string& launch);
  ~Pipeline();

  [[nodiscard]] GstElement* get() const { return pipeline_; }
  [[nodiscard]] GstElement* named(const char* name) const;
  /// Waits for the change to end.
  [[nodiscard]] bool set_state(GstState state) const;
  /// Waits for the end of the stream, and gives "", or for an error, and gives its text.
  [[nodiscard]] std::string finish() const;

 private:
  GstElement* pipeline_;
};

/// Calls `watch` on the streaming thread with each buffer or event that is about to pass a pad.
void spy(GstElement* element, const char* pad, std::function<void(GstMiniObject*)> watch);

/// Throws if the buffer has no results.
const FrameResults& results_of(const BufferPtr& buffer);

MATCHER_P3(IsObject, label, rect, tolerance, "") {
  const Box& box = arg.box;
  *result_listener << arg.label << " at " << box.x << "," << box.y << " " << box.w << "x" << box.h;
  const auto near = [&](float edge, int expected) { return std::abs(edge - expected) <= tolerance; };
  return arg.label == label && near(box.x, rect.x) && near(box.y, rect.y) &&
         near(box.x + box.w, rect.x + rect.width) && near(box.y + box.h, rect.y + rect.height);
}

}  // namespace sluice::gst
