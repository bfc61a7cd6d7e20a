// An AsyncElement's sink side: it takes buffers, events and queries, and starts, flushes and stops.

#include "elements/base/async_element.hpp"

#include <algorithm>
#include <utility>

#include "core/media/catalogue/resolve.hpp"
#include "elements/base/cuda_memory.hpp"
#include "elements/base/model_download.hpp"
#include "elements/base/surroundings.hpp"

namespace sluice::gst {
namespace {

/// The most buffers and events held at once, unless two batches are more.
constexpr size_t kMaxItems = 64;
/// A live stream whose frames wait longer than this for a runner is overloaded, not just in a burst.
constexpr std::chrono::milliseconds kOverloadWait{30};
/// Nothing can interrupt a change of state, so that waits only this long for a model's download. It is enough
/// for the usual failures, such as having no network, to fail the change as a missing file does.
constexpr std::chrono::seconds kDownloadWait{1};

gboolean copy_sticky_event(GstPad* /*from*/, GstEvent** event, gpointer to) {
  // Only a pad that works in place has its caps from the other.
  if (GST_EVENT_TYPE(*event) != GST_EVENT_CAPS || GST_PAD_IS_PROXY_CAPS(to))
    gst_pad_store_sticky_event(static_cast<GstPad*>(to), *event);
  return TRUE;
}

}  // namespace

void AsyncElement::start() {
  const std::scoped_lock loading(loading_mutex_);
  frames_ = inferred_ = skipped_ = non_finite_ = 0;
  {
    const std::scoped_lock lock(counters_mutex_);
    counters_ = {};
  }
  latency_ = held_back_ = 0;
  live_ = false;
  starter_ = std::this_thread::get_id();
  if (needs_pull(text("model"))) download_ = std::make_shared<ModelDownload>(element(), text("model"));
  awaits_model_ = download_ && !download_->wait_for(kDownloadWait);
  if (!awaits_model_) {
    if (download_) download_->check();
    adopt(load());
  }
  started_ = true;
}

/// Holds upstream until the model is downloaded, and loads it. False after a flush, a stop or a failure.
bool AsyncElement::await_model() {
  while (awaits_model_) {
    std::unique_lock loading(loading_mutex_);
    if (!awaits_model_) break;
    if (!download_ || source_is_flushing()) return false;
    if (!download_->wait_for({})) {
      loading.unlock();
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      continue;
    }
    std::exchange(download_, nullptr)->check();
    adopt(load());
    awaits_model_ = false;
    post_latency();
  }
  return true;
}

void AsyncElement::stop() {
  std::shared_ptr<ModelDownload> download;  // outlives the lock, which its messages' handlers may want
  const std::scoped_lock loading(loading_mutex_);
  download.swap(download_);
  started_ = false;
  discard_items();
  std::shared_ptr<Scheduler::Stream> stream;
  std::optional<Loaded> replacement;
  {
    const Lock lock(mutex_);
    stream.swap(stream_);
    replacement.swap(replacement_);
  }
  stream.reset();
  watch_.reset();
  unload();
}

void AsyncElement::adopt(const Loaded& loaded) {
  const Workload& workload = loaded.workload;
  const auto batch = static_cast<size_t>(workload.batched.value_or(workload.single).capacity);
  // A batch for each runner, one ready for whichever ends first, and one on its way downstream.
  // A ladder's streams have their share of its batches besides.
  const size_t busy = batch * ((workload.ladder ? 2 : static_cast<size_t>(loaded.scheduler->runners())) + 2);
  auto stream =
      std::make_shared<Scheduler::Stream>(loaded.scheduler, workload, [this] { changed_.notify_all(); });
  {
    const Lock lock(mutex_);
    window_ = std::min(busy, std::max(kMaxItems, 2 * batch));
    stream_.swap(stream);
  }
  stream.reset();
  watch_ = loaded.watch;
  latency_ = std::max<GstClockTime>(latency_, loaded.allowance.count());
  if (workload.batched) latency_ = std::max<GstClockTime>(latency_, workload.batch_timeout.count());
  if (loaded.adopt) loaded.adopt();
  reconfigure_ = true;
  GST_INFO_OBJECT(element(), "the model is in use, with batches of %zu and up to %zu jobs", batch, window_);
}

/// The old model first finishes the buffers that it has.
void AsyncElement::adopt_replacement() {
  Lock lock(mutex_);
  if (!replacement_) return;
  lock.unlock();
  conclude();
  if (!drain()) return;
  lock.lock();
  const std::optional<Loaded> loaded = std::exchange(replacement_, std::nullopt);
  lock.unlock();
  const GstClockTime latency = latency_;
  adopt(*loaded);
  if (latency_ != latency) post_latency();
}

void AsyncElement::set_active(bool active) {
  const Lock lock(activity_mutex_);
  active_ = active && started_;
  if (active_) {
    resume();
    return;
  }
  halt();
  gst_pad_stop_task(source_pad());
}

/// Wakes every thread that waits here, and refuses all data until `resume`.
void AsyncElement::halt() {
  Lock lock(mutex_);
  flushing_ = true;
  const std::shared_ptr<Scheduler::Stream> stream = stream_;
  lock.unlock();
  changed_.notify_all();
  replace_pool(nullptr);
  if (stream) stream->flush();
}

void AsyncElement::pause() {
  const Lock lock(activity_mutex_);
  if (!active_) return;
  halt();
  gst_pad_pause_task(source_pad());
}

void AsyncElement::discard_items() {
  std::deque<Item> discarded;  // outlives the lock: releasing a buffer runs its owner's code
  const Lock lock(mutex_);
  if (!items_.empty()) GST_DEBUG_OBJECT(element(), "flushing %zu buffers and events", items_.size());
  discarded.swap(items_);
  jobs_ = 0;
}

/// The task must not be running.
void AsyncElement::resume() {
  discard_items();
  gst_segment_init(&segment_, GST_FORMAT_UNDEFINED);
  liveness_known_ = false;
  reconfigure_ = true;
  {
    const Lock lock(mutex_);
    flushing_ = false;
    flow_ = GST_FLOW_OK;
    flow_reported_ = false;
    late_before_ = 0;
  }
  const auto turn = [](gpointer self) { static_cast<AsyncElement*>(self)->send_next(); };
  require(gst_pad_start_task(source_pad(), turn, this, nullptr) != FALSE, "cannot start a streaming thread");
}

bool AsyncElement::upstream_is_live() {
  if (!liveness_known_) {
    const std::optional<bool> live = is_fed_live(sink_pad());
    liveness_known_ = live.has_value();
    live_ = live.value_or(false);
  }
  return live_;
}

bool AsyncElement::has_room_after(size_t jobs) const {
  return jobs < window_ || jobs < stream_->share_of_batches();
}

/// For a live stream; null if there is none. One with nothing in flight never skips, so each keeps its turn
/// on the device.
const char* AsyncElement::reason_to_skip(GstBuffer* buffer, Lock& lock) {
  const Scheduler::Stream::Load load = stream_->load();
  if (load.unfinished == 0) return nullptr;
  if (load.overdue > kOverloadWait) return "earlier frames still wait for the device";
  if (segment_.format == GST_FORMAT_TIME &&
      gst_segment_to_running_time(&segment_, GST_FORMAT_TIME, buffer->pts) < late_before_)
    return "it is already late downstream";
  const auto has_room = [&] { return flushing_ || has_room_after(stream_->load().unfinished); };
  return changed_.wait_for(lock, kOverloadWait, has_room) ? nullptr : "too many frames are in flight";
}

GstFlowReturn AsyncElement::chain(BufferPtr buffer) {
  if (!await_model()) return source_is_flushing() ? GST_FLOW_FLUSHING : GST_FLOW_ERROR;
  adopt_replacement();
  if (!is_in_place() && (reconfigure_ || !negotiated_) &&
      !negotiate(CapsPtr(gst_pad_get_current_caps(sink_pad())).get()))
    return source_is_flushing() ? GST_FLOW_FLUSHING : GST_FLOW_NOT_NEGOTIATED;
  const bool live = upstream_is_live();
  bool infer = wants(buffer.get());
  if (!infer) GST_DEBUG_OBJECT(element(), "%" GST_TIME_FORMAT " is not due", GST_TIME_ARGS(buffer->pts));

  Lock lock(mutex_);
  const auto refusing = [&] { return flushing_ || flow_ == GST_FLOW_ERROR; };
  // A GPU's pool never shrinks, so what gathers here during one stall would stay taken for good.
  const size_t most = is_in_cuda_memory(buffer.get()) ? std::max(2 * window_, stream_->share_of_batches())
                                                      : std::max(kMaxItems, window_);
  changed_.wait(lock, [&] {
    return refusing() || (items_.size() < most && (live || !infer || has_room_after(jobs_)));
  });
  const bool may_be_skipped = !refusing() && infer && live && may_skip();
  if (const char* reason = may_be_skipped ? reason_to_skip(buffer.get(), lock) : nullptr) {
    GST_DEBUG_OBJECT(element(), "%" GST_TIME_FORMAT " is skipped: %s", GST_TIME_ARGS(buffer->pts), reason);
    infer = false;
    ++skipped_;
  }
  std::unique_ptr<Job> job;
  if (!refusing()) {
    lock.unlock();
    job = infer ? plan(buffer.get()) : plan_skip(buffer.get());
    lock.lock();
  }
  if (refusing() || (infer && !job)) {
    const GstFlowReturn flow = !flushing_ && flow_ == GST_FLOW_ERROR ? GST_FLOW_ERROR : GST_FLOW_FLUSHING;
    lock.unlock();
    return flow;
  }
  if (infer) {
    stream_->submit(std::exchange(job, nullptr));
    ++jobs_;
  }
  items_.push_back(
      {.buffer = std::move(buffer), .has_job = infer, .segment = segments_, .skip = std::move(job)});
  const GstFlowReturn flow = flow_;
  flow_reported_ = is_unreported_failure(flow);
  lock.unlock();
  // A job wakes the task when it is done. Woken now, the task would only go back to sleep.
  if (!infer) changed_.notify_all();
  return flow;
}

void AsyncElement::submit_alone(std::unique_ptr<Job> job) {
  const Lock lock(mutex_);
  if (flushing_) return;
  stream_->submit(std::move(job));
  ++jobs_;
  items_.push_back({.has_job = true, .segment = segments_});
  changed_.notify_all();
}

bool AsyncElement::sink_event(EventPtr event) {
  const GstEventType type = GST_EVENT_TYPE(event.get());
  if (type == GST_EVENT_FLUSH_START) {
    const bool sent = Element::sink_event(std::move(event));  // frees the task if it is blocked downstream
    pause();
    return sent;
  }
  if (!GST_EVENT_IS_SERIALIZED(event.get())) return Element::sink_event(std::move(event));
  if (type != GST_EVENT_FLUSH_STOP && !await_model()) return false;
  observe(event.get());
  if (type == GST_EVENT_CAPS && !is_in_place()) return negotiate(caps_in(event.get()));
  if (type != GST_EVENT_FLUSH_STOP) return enqueue(std::move(event));

  pause();
  const bool sent = Element::sink_event(std::move(event));
  // Caps and tags outlast a flush, and upstream will not repeat those that were still waiting here.
  gst_pad_sticky_events_foreach(sink_pad(), copy_sticky_event, source_pad());
  const Lock lock(activity_mutex_);
  if (active_) resume();
  return sent;
}

bool AsyncElement::enqueue(EventPtr event) {
  const GstEventType type = GST_EVENT_TYPE(event.get());
  if (type == GST_EVENT_SEGMENT) gst_event_copy_segment(event.get(), &segment_);
  if (type == GST_EVENT_STREAM_START) liveness_known_ = false;
  if (type == GST_EVENT_EOS || type == GST_EVENT_SEGMENT_DONE) stream_->hurry();

  Lock lock(mutex_);
  changed_.wait(lock, [&] { return flushing_ || items_.size() <= std::max(kMaxItems, window_); });
  if (flushing_) return false;
  if (type == GST_EVENT_SEGMENT || type == GST_EVENT_STREAM_START) {
    ++segments_;
    late_before_ = 0;
    if (flow_ == GST_FLOW_EOS) flow_ = GST_FLOW_OK;
  }
  items_.push_back({.event = std::move(event)});
  changed_.notify_all();
  return true;
}

bool AsyncElement::source_event(EventPtr event) {
  if (GST_EVENT_TYPE(event.get()) == GST_EVENT_RECONFIGURE) {
    reconfigure_ = true;
    const Lock lock(mutex_);
    if (flow_ != GST_FLOW_ERROR) flow_ = GST_FLOW_OK;  // the old answer came from the old peer
  }
  if (GST_EVENT_TYPE(event.get()) != GST_EVENT_QOS) return Element::source_event(std::move(event));
  // QoS ends here: a decoder would answer it by dropping frames, which would then have no result at all.
  GstClockTimeDiff lateness = 0;
  GstClockTime time = GST_CLOCK_TIME_NONE;
  gst_event_parse_qos(event.get(), nullptr, nullptr, &lateness, &time);
  const Lock lock(mutex_);
  late_before_ =
      lateness > 0 && GST_CLOCK_TIME_IS_VALID(time) ? time + static_cast<GstClockTime>(lateness) : 0;
  return true;
}

/// Waits until everything held has gone downstream. False if a flush came first.
bool AsyncElement::drain() {
  Lock lock(mutex_);
  if (flushing_) return false;  // a query, unlike data, also comes when the element has stopped
  GST_DEBUG_OBJECT(element(), "draining %zu buffers and events", items_.size());
  stream_->hurry();
  changed_.wait(lock, [&] { return flushing_ || (items_.empty() && !sending_); });
  return !flushing_;
}

bool AsyncElement::sink_query(GstQuery* query) {
  // The model may narrow the caps. The application's thread must stay free to stop the element.
  const bool is_negotiating =
      GST_QUERY_TYPE(query) == GST_QUERY_CAPS && starter_ != std::this_thread::get_id();
  if (is_negotiating) await_model();
  if (GST_QUERY_IS_SERIALIZED(query) && !(await_model() && drain())) return false;
  return GST_QUERY_TYPE(query) == GST_QUERY_ALLOCATION ? propose_allocation(query)
                                                       : Element::sink_query(query);
}

}  // namespace sluice::gst
