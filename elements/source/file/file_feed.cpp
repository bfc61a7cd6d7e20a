#include "elements/source/file/file_feed.hpp"

#include <unistd.h>

#include <utility>

#include "core/base/errno_cause.hpp"
#include "core/base/error.hpp"
#include "elements/base/outage_event.hpp"
#include "elements/source/arrival.hpp"

namespace sluice::gst {

FileFeed::FileFeed(GstBaseSrc* source, const Settings& settings, Counts& counts)
    : Feed(source, settings, counts), rate_limit_(settings.max_rate) {
  const Address& address = access_.address;
  if (address.scheme != "file") return;
  const std::string path = take_string(g_filename_from_uri(address.uri.c_str(), nullptr, nullptr));
  const int number = access(path.c_str(), R_OK) == 0 ? 0 : errno;
  require(number == 0, cause_of_errno(number, Cause::cannot_read), "cannot read {}: {}", address.shown,
          g_strerror(number));
}

void FileFeed::set_flushing(bool flushing) {
  const std::scoped_lock lock(mutex_);
  flushing_ = flushing;
  changed_.notify_all();
}

void FileFeed::wake() {
  const std::scoped_lock lock(mutex_);
  woken_ = true;
  changed_.notify_all();
}

GstFlowReturn FileFeed::next(GstBuffer*& buffer) {
  constexpr double kYear = 365 * 24 * 3600;  // a slow disk must not cut a file short
  const auto patience = std::chrono::round<Clock::duration>(
      std::chrono::duration<double>(access_.address.scheme == "file" ? kYear : settings_.timeout));
  Clock::time_point deadline = Clock::now() + patience;
  if (!reader_) open();
  while (true) {
    // First, or a last sample could slip in between.
    const bool over = reader_->has_ended() || reader_->has_failed();
    if (const SamplePtr sample = reader_->next()) {
      if (audio_ || rate_limit_.keeps(gst_sample_get_buffer(sample.get())->pts))
        return deliver(sample.get(), buffer);
      deadline = Clock::now() + patience;
      continue;
    }
    if (over) return end(reader_->error());
    if (Clock::now() >= deadline)
      return end(reader_->error().value_or(Error(fmt::format("Nothing came for {} s.", settings_.timeout))));
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, deadline, [&] { return flushing_ || std::exchange(woken_, false); });
    if (flushing_) return GST_FLOW_FLUSHING;
  }
}

void FileFeed::open() {
  audio_ = wants_audio();
  reader_ = std::make_unique<Reader>(
      access_,
      Reader::Options{.audio = audio_,
                      .set_up_decoder = [this](GstElement* decoder) { set_threads(decoder); },
                      .packet = [this](GstBuffer* packet, GstCaps* caps,
                                       bool transformed) { announce_packet(packet, caps, 0, transformed); },
                      .wake = [this] { wake(); },
                      .decoded = [this] { ++counts_->decoded; }});
}

GstFlowReturn FileFeed::end(std::optional<Error> error) {
  // What a demuxer makes of a cut file, if it says anything, does not name the cause.
  if (const std::optional<std::string> cut = reader_->truncation()) error.emplace(*cut);
  if (!error) return GST_FLOW_EOS;
  const Cause cause = error->cause() != Cause::unknown ? error->cause() : Cause::cannot_read;
  require(!fresh_, cause, "cannot play {}: {}", access_.address.shown, error->what());
  ++counts_->outages;
  final_error_.emplace(GST_ELEMENT(source_),
                       fmt::format("cannot play all of {}: {}", access_.address.shown, error->what()));
  if (final_error_->waits_for_others()) report("down", error->what(), cause);
  return GST_FLOW_EOS;
}

GstFlowReturn FileFeed::deliver(GstSample* sample, GstBuffer*& buffer) {
  if (!set_caps(gst_sample_get_caps(sample))) return GST_FLOW_NOT_NEGOTIATED;
  // Or a tracker would take the long steps for gaps in the video.
  if (!fresh_ && !audio_ && settings_.max_rate > 0 && settings_.max_rate < 1) push_event(shed_event());
  buffer = gst_buffer_copy(gst_sample_get_buffer(sample));
  buffer->dts = GST_CLOCK_TIME_NONE;
  buffer->pts = gst_segment_to_running_time(gst_sample_get_segment(sample), GST_FORMAT_TIME, buffer->pts);
  if (arrival_meta(buffer) == nullptr) set_arrival(buffer, gst_util_get_timestamp());
  if (std::exchange(fresh_, false)) GST_BUFFER_FLAG_SET(buffer, GST_BUFFER_FLAG_DISCONT);
  ++counts_->frames;
  return GST_FLOW_OK;
}

}  // namespace sluice::gst
