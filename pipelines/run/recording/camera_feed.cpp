#include "pipelines/run/recording/camera_feed.hpp"

#include <utility>

#include "elements/source/signal.hpp"

namespace sluice::run {
namespace {

/// Both streams may stall together, and one return a little sooner.
constexpr GstClockTime kLongestAlone = 3 * GST_SECOND;

}  // namespace

void CameraFeed::set_recorded_source(GstElement* source) {
  sound_source_ = source;
  has_two_streams_ = true;
  recorder_->expect_second_stream();
  gst::connect_signal(source, "packet", [this](GstSample* packet) -> gboolean {
    alone_since_ = 0;
    recorder_->add_packet(packet, true, Recorder::Stream::recorded);
    return FALSE;
  });
}

void CameraFeed::add_analysed_packet(GstSample* packet, bool live) {
  if (has_two_streams_) {
    const GstClockTime now = gst_util_get_timestamp();
    GstClockTime since = 0;
    if (alone_since_.compare_exchange_strong(since, now) || now < since + kLongestAlone) return;
  }
  recorder_->add_packet(packet, live, Recorder::Stream::analysed);
}

void CameraFeed::want_sound(bool wanted) {
  if (sound_source_ == nullptr || wanted == (sound_handler_ != 0)) return;
  if (!wanted) return g_signal_handler_disconnect(sound_source_, std::exchange(sound_handler_, 0));
  const auto take = +[](GstElement* source, GstSample* packet, Recorder* recorder) {
    gst::guarded(source, [&] { recorder->add_sound(packet); });
  };
  sound_handler_ = g_signal_connect(sound_source_, "sound", G_CALLBACK(take), recorder_);
}

}  // namespace sluice::run
