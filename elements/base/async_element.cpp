#include "elements/base/async_element.hpp"

#include <algorithm>
#include <utility>

#include "core/base/error.hpp"
#include "elements/base/surroundings.hpp"

namespace sluice::gst {
namespace {

/// The most buffers and events held at once, unless two batches are more.
constexpr size_t kMaxItems = 64;
/// A live stream whose frames wait longer than this for a runner is overloaded, not just in a burst.
constexpr std::chrono::milliseconds kPatience{30};
/// One stall must not delay a live pipeline by more than this for ever after.
constexpr GstClockTime kMaxLatency = 2 * GST_SECOND;

/// Whether a source that gets this answer stops with an error of its own, nobody having posted one.
bool is_unreported_failure(GstFlowReturn flow) {
  return flow == GST_FLOW_NOT_LINKED || (flow < GST_FLOW_EOS && flow != GST_FLOW_ERROR);
}

gboolean copy_sticky_event(GstPad* /*from*/, GstEvent** event, gpointer to) {
  gst_pad_store_sticky_event(static_cast<GstPad*>(to), *event);
  return TRUE;
}

/// Set on a pipeline from a latency message until the query that answers it. That query visits every branch,
/// so one message does for all elements, and one from each of hundreds would keep a core busy for seconds.
GQuark latency_pending() { return g_quark_from_static_string("sluice-latency-pending"); }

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
  adopt(load());
  started_ = true;
}

void AsyncElement::stop() {
  const std::scoped_lock loading(loading_mutex_);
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
  const size_t busy = batch * (static_cast<size_t>(loaded.scheduler->runners()) + 2);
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
  discarded.swap(items_);
  jobs_ = 0;
}

/// The task must not be running.
void AsyncElement::resume() {
  discard_items();
  gst_segment_init(&segment_, GST_FORMAT_UNDEFINED);
  liveness_known_ = false;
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

/// For a live stream. One with nothing in flight never skips, so each keeps its turn on the device.
bool AsyncElement::should_skip(GstBuffer* buffer, Lock& lock) {
  const Scheduler::Stream::Load load = stream_->load();
  if (load.unfinished == 0) return false;
  if (load.overdue > kPatience) return true;
  const bool late = segment_.format == GST_FORMAT_TIME &&
                    gst_segment_to_running_time(&segment_, GST_FORMAT_TIME, buffer->pts) < late_before_;
  return late || !changed_.wait_for(lock, kPatience,
                                    [&] { return flushing_ || stream_->load().unfinished < window_; });
}

GstFlowReturn AsyncElement::chain(BufferPtr buffer) {
  adopt_replacement();
  const bool live = upstream_is_live();
  bool infer = wants(buffer.get());

  Lock lock(mutex_);
  const auto refusing = [&] { return flushing_ || flow_ == GST_FLOW_ERROR; };
  changed_.wait(lock, [&] {
    return refusing() ||
           (items_.size() < std::max(kMaxItems, window_) && (live || !infer || jobs_ < window_));
  });
  if (!refusing() && infer && live && may_skip() && should_skip(buffer.get(), lock)) {
    infer = false;
    ++skipped_;
  }
  std::unique_ptr<Job> job;
  if (!refusing()) {
    lock.unlock();
    job = infer ? plan(buffer.get()) : plan_skip(buffer.get());
    lock.lock();
  }
  if (refusing()) {
    const GstFlowReturn flow = flushing_ ? GST_FLOW_FLUSHING : GST_FLOW_ERROR;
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
  observe(event.get());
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
  stream_->hurry();
  changed_.wait(lock, [&] { return flushing_ || (items_.empty() && !sending_); });
  return !flushing_;
}

bool AsyncElement::sink_query(GstQuery* query) {
  if (GST_QUERY_IS_SERIALIZED(query) && !drain()) return false;
  const bool answered = Element::sink_query(query);
  if (GST_QUERY_TYPE(query) != GST_QUERY_ALLOCATION) return answered;
  // Buffers go on as they came, so which metas they may carry is for downstream alone to say.
  reserve_buffers(query);
  return answered || !source_is_flushing();
}

/// Asks for the buffers held here on top of downstream's. Getting fewer costs only speed.
void AsyncElement::reserve_buffers(GstQuery* allocation) const {
  const auto held = static_cast<guint>(window_);
  const guint pools = gst_query_get_n_allocation_pools(allocation);
  for (guint index = 0; index < pools; ++index) {
    GstBufferPool* pool = nullptr;
    guint size = 0;
    guint least = 0;
    guint most = 0;
    gst_query_parse_nth_allocation_pool(allocation, index, &pool, &size, &least, &most);
    least = most == 0 ? least + held : std::min(least + held, most);
    gst_query_set_nth_allocation_pool(allocation, index, pool, size, least, most);
    if (pool != nullptr) gst_object_unref(pool);
  }
  GstCaps* caps = nullptr;
  gst_query_parse_allocation(allocation, &caps, nullptr);
  if (const size_t size = pools == 0 && caps != nullptr ? buffer_size(caps) : 0)
    gst_query_add_allocation_pool(allocation, nullptr, static_cast<guint>(size), held, 0);
}

bool AsyncElement::source_query(GstQuery* query) {
  if (!Element::source_query(query)) return false;
  if (GST_QUERY_TYPE(query) == GST_QUERY_LATENCY) {
    g_object_set_qdata(G_OBJECT(top_of(element()).get()), latency_pending(), nullptr);
    gboolean live = FALSE;
    GstClockTime least = 0;
    GstClockTime most = 0;
    gst_query_parse_latency(query, &live, &least, &most);
    const GstClockTime own = latency_ + held_back_;
    gst_query_set_latency(query, live, least + own, GST_CLOCK_TIME_IS_VALID(most) ? most + own : most);
  }
  return true;
}

void AsyncElement::post_latency() const {
  if (g_object_replace_qdata(G_OBJECT(top_of(element()).get()), latency_pending(), nullptr, element(),
                             nullptr, nullptr) != FALSE)
    gst_element_post_message(element(), gst_message_new_latency(GST_OBJECT(element())));
}

/// How long inference takes is known only by doing it. The headroom keeps changes rare.
void AsyncElement::cover_latency(std::chrono::nanoseconds took) {
  const auto needed = static_cast<GstClockTime>(took.count());
  if (!live_ || std::min(needed, kMaxLatency) <= latency_) return;
  latency_ = std::min(needed + needed / 2, kMaxLatency);
  post_latency();
}

void AsyncElement::hold_back(GstClockTime time) {
  if (time <= held_back_) return;
  held_back_ = time;
  if (live_) post_latency();
}

/// One turn of the source pad's task.
void AsyncElement::send_next() {
  Lock lock(mutex_);
  changed_.wait(lock, [&] { return flushing_ || !items_.empty(); });
  if (flushing_) return;
  Item item = std::move(items_.front());
  items_.pop_front();
  sending_ = true;
  const bool failed = flow_ == GST_FLOW_ERROR;
  lock.unlock();

  std::optional<GstFlowReturn> flow;
  if (item.event) {
    send_event(std::move(item.event));
  } else if (!guarded([&] { flow = send_buffer(item, failed); })) {
    flow = GST_FLOW_ERROR;
  }
  item.buffer.reset();

  lock.lock();
  // The end of one segment says nothing about the next.
  if (flow && (*flow != GST_FLOW_EOS || item.segment == segments_)) flow_ = *flow;
  if (item.has_job) --jobs_;
  sending_ = false;
  changed_.notify_all();
}

/// Gives downstream's answer, if anything was sent.
std::optional<GstFlowReturn> AsyncElement::send_buffer(Item& item, bool failed) {
  std::optional<JobResult> result = item.has_job ? stream_->next() : JobResult{std::move(item.skip)};
  if (failed) return GST_FLOW_ERROR;
  if (!result) return GST_FLOW_FLUSHING;
  if (result->error) fail(result->cause, "inference failed: {}", *result->error);
  if (result->loss) post_warning(fmt::format("Results may be off for a moment: {}.", *result->loss));
  add_counters(result->counters);
  cover_latency(result->took);
  const bool counts = item.buffer != nullptr;
  BufferPtr buffer = finish(std::move(item.buffer), std::move(result->job));
  if (counts) ++frames_;
  if (counts && item.has_job) ++inferred_;
  std::optional<GstFlowReturn> flow;
  for (; buffer; buffer = next_finished()) {
    if (flow.value_or(GST_FLOW_OK) == GST_FLOW_OK) flow = gst_pad_push(source_pad(), buffer.release());
  }
  return flow;
}

void AsyncElement::send_event(EventPtr event) {
  if (GST_EVENT_TYPE(event.get()) == GST_EVENT_EOS) {
    Lock lock(mutex_);
    const GstFlowReturn flow = flow_reported_ ? GST_FLOW_OK : flow_;
    lock.unlock();
    // Upstream ended before it could hear of this failure.
    if (is_unreported_failure(flow)) GST_ELEMENT_FLOW_ERROR(element(), flow);
  }
  Element::sink_event(std::move(event));
}

}  // namespace sluice::gst
