#include "pipelines/run/backlog.hpp"

#include "elements/base/probe.hpp"

namespace sluice::run {

Backlog::Backlog(GstPad* entrance, GstPad* exit) {
  gst::add_pad_probe(entrance, GST_PAD_PROBE_TYPE_BUFFER, [this](GstPad* /*pad*/, GstPadProbeInfo* info) {
    enter(GST_PAD_PROBE_INFO_BUFFER(info)->pts);
    return GST_PAD_PROBE_OK;
  });
  gst::add_pad_probe(exit, GST_PAD_PROBE_TYPE_BUFFER, [this](GstPad* /*pad*/, GstPadProbeInfo* info) {
    leave(GST_PAD_PROBE_INFO_BUFFER(info)->pts);
    return GST_PAD_PROBE_OK;
  });
}

void Backlog::enter(GstClockTime timestamp) {
  constexpr size_t kMostEntries = 1000;  // only a stage that swallows every frame gets near it
  const std::scoped_lock lock(mutex_);
  if (entries_.size() < kMostEntries) entries_.push_back({timestamp, Clock::now(), entries_.empty()});
}

/// Frames keep their order, so the earlier ones have been dropped.
void Backlog::leave(GstClockTime timestamp) {
  const std::scoped_lock lock(mutex_);
  for (bool first = true; !entries_.empty() && (first || entries_.front().timestamp <= timestamp);
       first = false) {
    if (entries_.front().alone) lone_wait_ = Clock::now() - entries_.front().since;
    entries_.pop_front();
  }
}

Backlog::Clock::duration Backlog::lag() const {
  const std::scoped_lock lock(mutex_);
  return entries_.empty() ? Clock::duration::zero() : Clock::now() - entries_.front().since;
}

bool Backlog::is_over(Clock::duration limit) const {
  const std::scoped_lock lock(mutex_);
  return !entries_.empty() && (Clock::now() - entries_.front().since > limit || 2 * lone_wait_ > limit);
}

void Backlog::clear() {
  const std::scoped_lock lock(mutex_);
  entries_.clear();
  lone_wait_ = {};
}

}  // namespace sluice::run
