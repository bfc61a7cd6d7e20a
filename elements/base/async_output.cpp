// An AsyncElement's source side: the task that sends results on, and the latency that they have.

#include <algorithm>

#include "elements/base/async_element.hpp"
#include "elements/base/surroundings.hpp"

namespace sluice::gst {
namespace {

/// One stall must not delay a live pipeline by more than this for ever after.
constexpr GstClockTime kMaxLatency = 2 * GST_SECOND;

/// Set on a pipeline from a latency message until the query that answers it. That query visits every branch,
/// so one message does for all elements, and one from each of hundreds would keep a core busy for seconds.
GQuark latency_pending() { return g_quark_from_static_string("sluice-latency-pending"); }

}  // namespace

/// Whether a source that gets this answer stops with an error of its own, nobody having posted one.
bool AsyncElement::is_unreported_failure(GstFlowReturn flow) {
  return flow == GST_FLOW_NOT_LINKED || (flow < GST_FLOW_EOS && flow != GST_FLOW_ERROR);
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
  if (result->loss)
    post_warning(fmt::format("Results may be off for a moment: {}.", *result->loss), Cause::device_lost);
  if (item.buffer && item.has_job) {
    GST_DEBUG_OBJECT(element(), "%" GST_TIME_FORMAT " took %.2f ms: %zu runs, in a batch of %zu",
                     GST_TIME_ARGS(item.buffer->pts), 1e-6 * static_cast<double>(result->took.count()),
                     result->runs, result->largest_batch);
  }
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
  GST_INFO_OBJECT(element(), "latency is now %" GST_TIME_FORMAT, GST_TIME_ARGS(latency_ + held_back_));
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

}  // namespace sluice::gst
