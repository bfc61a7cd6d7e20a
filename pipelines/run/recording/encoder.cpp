#include "pipelines/run/recording/encoder.hpp"

#include <gst/video/video.h>
#include <malloc.h>

#include <algorithm>

#include "core/base/error.hpp"
#include "elements/base/memory_kinds.hpp"

namespace sluice::run {
namespace {

constexpr int kLongestSide = 1920;
constexpr int kShortestSide = 16;
constexpr int kHighestRate = 30;
/// Frames may come this much too early, so that jitter costs a camera of `kHighestRate` none.
constexpr GstClockTimeDiff kJitter = 200 * GST_MSECOND;
/// A clip can start only at a key frame. They are asked for by time, since a camera's rate may be anything.
constexpr GstClockTimeDiff kKeyInterval = 2 * GST_SECOND;

/// Constant quality (CRF 25), up to 8 Mbit/s.
constexpr const char* kX264 =
    "x264enc speed-preset=ultrafast tune=zerolatency threads=1 pass=qual quantizer=25 bitrate=8000"
    " vbv-buf-capacity=1000 key-int-max=300 ! video/x-h264,stream-format=avc,alignment=au";

}  // namespace

Encoder::Encoder(const Picture& first, bool draws) : caps_(gst_caps_ref(first.caps.get())) {
  GstVideoInfo info;
  require(gst_video_info_from_caps(&info, caps_.get()) != FALSE, "its frames are not raw video");
  const gst::CapsPtr input = gst::as_system_memory(caps_.get());
  gst_caps_set_simple(input.get(), "interlace-mode", G_TYPE_STRING, "progressive", nullptr);
  // With no rate, x264 would hold each frame until the next has come.
  rate_is_known_ = info.fps_n >= info.fps_d && info.fps_n <= int64_t{kHighestRate} * info.fps_d;
  if (!rate_is_known_)
    gst_caps_set_simple(input.get(), "framerate", GST_TYPE_FRACTION, kHighestRate, 1, nullptr);

  const int longest = std::max({info.width, info.height, kLongestSide});
  const auto fitted = [&](int side) {
    return std::max(side * kLongestSide / longest / 2 * 2, kShortestSide);
  };
  pipeline_ = std::make_unique<PushPipeline>(
      fmt::format("{}videoconvertscale add-borders=false ! video/x-raw,format=I420,width={},height={} ! {}",
                  draws ? "sluiceoverlay ! " : "", fitted(info.width), fitted(info.height), kX264),
      input.get());
}

/// The allocator would keep x264's large tables, which an encoder of another size cannot reuse.
Encoder::~Encoder() {
  pipeline_.reset();
  malloc_trim(0);
}

bool Encoder::takes(const Picture& picture) const {
  return gst_caps_is_equal(picture.caps.get(), caps_.get()) != FALSE;
}

std::vector<PushPipeline::Output> Encoder::encode(const Picture& picture, GstClockTimeDiff time) {
  if (time < next_frame_) return {};
  next_frame_ = std::max(next_frame_, time - kJitter) + GST_SECOND / (kHighestRate + 1);
  if (time >= next_key_) {
    next_key_ = time + kKeyInterval;
    pipeline_->send(gst::EventPtr(gst_video_event_new_downstream_force_key_unit(
        GST_CLOCK_TIME_NONE, GST_CLOCK_TIME_NONE, GST_CLOCK_TIME_NONE, FALSE, 0)));
  }
  gst::BufferPtr frame = on_host(picture).frame;
  frame->pts = static_cast<GstClockTime>(time);
  frame->dts = frame->duration = GST_CLOCK_TIME_NONE;
  pipeline_->push(std::move(frame));

  std::vector<PushPipeline::Output> outputs = pipeline_->take();
  for (PushPipeline::Output& output : outputs) {
    if (rate_is_known_) continue;
    output.caps.reset(gst_caps_copy(output.caps.get()));
    gst_caps_set_simple(output.caps.get(), "framerate", GST_TYPE_FRACTION, 0, 1, nullptr);
  }
  return outputs;
}

}  // namespace sluice::run
