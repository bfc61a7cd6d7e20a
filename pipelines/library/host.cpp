#include "pipelines/library/host.hpp"

#include "core/base/error.hpp"

namespace sluice::library {

ElementPtr parse_launch(const std::string& launch) {
  g_autoptr(GError) error = nullptr;
  GstElement* made = gst_parse_launch_full(launch.c_str(), nullptr, GST_PARSE_FLAG_FATAL_ERRORS, &error);
  ElementPtr element = made != nullptr ? gst::adopt(made) : nullptr;
  if (error != nullptr) fail(Cause::bad_setting, "{}", error->message);
  return element;
}

std::string text_of(GstMessage* message) {
  const GValue* value = gst_structure_get_value(gst_message_get_structure(message), "gerror");
  return static_cast<const GError*>(g_value_get_boxed(value))->message;
}

PipelineHost::PipelineHost(ElementPtr pipeline, Listener listener)
    : listener_(std::move(listener)), pipeline_(std::move(pipeline)) {
  gst::take_messages(pipeline_.get(), [this](GstMessage* message) { on_message(message); });
}

PipelineHost::~PipelineHost() {
  stop();
  // Someone else may still hold the pipeline.
  gst_bus_set_sync_handler(GST_ELEMENT_BUS(pipeline()), nullptr, nullptr, nullptr);
}

GstElement* PipelineHost::element(const char* name) const {
  GstElement* found = gst_bin_get_by_name(GST_BIN(pipeline()), name);
  g_object_unref(found);
  return found;
}

bool PipelineHost::start(GstState state) {
  std::unique_lock lock(mutex_);
  error_seen_ = ended_ = false;
  error_.reset();
  lock.unlock();
  if (gst_element_set_state(pipeline(), state) != GST_STATE_CHANGE_FAILURE) return true;
  lock.lock();
  if (!error_) error_.emplace("the pipeline cannot start");
  changed_.notify_all();
  return false;
}

void PipelineHost::stop() { gst_element_set_state(pipeline(), GST_STATE_NULL); }

void PipelineHost::on_message(GstMessage* message) {
  const bool is_error = message->type == GST_MESSAGE_ERROR;
  if (is_error && error_seen_.exchange(true)) return;
  if (listener_) listener_(message);
  if (!is_error && message->type != GST_MESSAGE_EOS) return;
  const std::scoped_lock lock(mutex_);
  ended_ = true;
  if (is_error) error_.emplace(text_of(message), gst::cause_of(message));
  changed_.notify_all();
}

MiniObjectPtr PipelineHost::pull(GstAppSink* sink) const {
  // An error does not wake those who wait for an appsink.
  while (!has_failed()) {
    MiniObjectPtr item(gst_app_sink_try_pull_object(sink, 100 * GST_MSECOND));
    if (item || gst_app_sink_is_eos(sink) != FALSE) return item;
  }
  return nullptr;
}

bool PipelineHost::await_end(std::chrono::nanoseconds limit) const {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, limit, [&] { return ended_ || error_; });
}

bool PipelineHost::has_failed() const {
  const std::scoped_lock lock(mutex_);
  return error_.has_value();
}

void PipelineHost::check() const {
  const std::scoped_lock lock(mutex_);
  if (error_) throw Error(*error_);
}

}  // namespace sluice::library
