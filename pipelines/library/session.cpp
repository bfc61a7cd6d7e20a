#include "pipelines/library/session.hpp"

#include <thread>

#include "elements/base/audio_endings.hpp"
#include "elements/base/memory_kinds.hpp"
#include "elements/base/pads.hpp"
#include "elements/base/probe.hpp"
#include "elements/meta/regions.hpp"
#include "elements/meta/results_meta.hpp"
#include "pipelines/library/properties.hpp"

namespace sluice::library {
namespace {

using gst::take_string;

std::string name_of(void* object) { return take_string(gst_object_get_name(GST_OBJECT(object))); }

ElementPtr parse(const std::string& launch) {
  v1::register_elements();
  ElementPtr pipeline = parse_launch(launch);
  GstElement* made = pipeline.get();
  require(pipeline && GST_IS_PIPELINE(made) && GST_OBJECT_FLAG_IS_SET(made, GST_ELEMENT_FLAG_SOURCE) &&
              GST_OBJECT_FLAG_IS_SET(made, GST_ELEMENT_FLAG_SINK),
          Cause::bad_setting,
          "a pipeline starts with a source, such as appsrc, and ends with a sink, such as appsink");
  return pipeline;
}

/// Stock elements often give the cause only in the debug text, after its first line.
std::string detailed_text_of(GstMessage* message) {
  const std::string text = text_of(message);
  const std::string details =
      take_string(g_strdup(gst_structure_get_string(gst_message_get_structure(message), "debug")));
  const size_t line = details.find('\n');
  return line == std::string::npos || details == text
             ? text
             : fmt::format("{} ({})", text, details.substr(line + 1));
}

}  // namespace

Session::Session(const std::string& launch)
    : host_(parse(launch), [this](GstMessage* message) { guarded([&] { on_bus(message); }); }) {
  for (const ElementPtr& element : elements(gst_bin_iterate_recurse)) {
    if (gst::factory_name(element.get()) == "appsrc") add_input(element.get());
    if (gst::factory_name(element.get()) == "appsink") add_output(element.get());
  }
}

void Session::set(const std::string& name, const std::string& property, const std::string& text) {
  set_property(element_called(name).get(), property, text);
}

void Session::add_stage(const std::string& after, std::function<v1::Results(const v1::Results&)> stage) {
  require(stage != nullptr, "the stage is an empty function");
  require_unstarted("stages are added");
  const gst::PadPtr pad(gst_element_get_static_pad(element_called(after).get(), "src"));
  require(pad != nullptr, "{} has no single output that a stage could follow", after);
  gst::add_pad_probe(
      pad.get(), GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
      [this, stage = std::move(stage), reader = std::make_shared<ResultsReader>(after)](
          GstPad* /*pad*/, GstPadProbeInfo* info) {
        std::vector<Report> reports = reader->read(static_cast<GstMiniObject*>(info->data), keeps_frames_);
        return GST_IS_EVENT(info->data) || run_stage(stage, std::move(reports), info) ? GST_PAD_PROBE_OK
                                                                                      : GST_PAD_PROBE_DROP;
      });
}

void Session::keep_frames() {
  require_unstarted("keep_frames is called");
  keeps_frames_ = true;
}

std::optional<double> Session::position() {
  if (!has_outputs_) return queried(gst_element_query_position);
  const Lock lock(mutex_);
  return position_;
}

void Session::start() {
  const std::scoped_lock changing(changing_);
  Lock lock(mutex_);
  require(!started_ && !stopped_, "a pipeline runs only once");
  started_ = true;
  lock.unlock();
  if (host_.start()) return;
  fail_with("the pipeline cannot start");  // unless an element has said why
  stop();
  lock.lock();
  throw_any_error();
}

void Session::end() {
  change([&] {
    require(started_, "the pipeline has not been started");
    for (Input& input : inputs_) input.ended = true;
  });
  // An appsrc that is sent the event drops what it has queued.
  for (Input& input : inputs_) gst_app_src_end_of_stream(input.source);
  for (const ElementPtr& source : elements(gst_bin_iterate_sources)) {
    if (gst::factory_name(source.get()) != "appsrc")
      gst_element_send_event(source.get(), gst_event_new_eos());
  }
}

void Session::finish() {
  Lock lock(mutex_);
  if (is_over() && (!error_ || error_told_)) return;
  discarding_ = true;
  results_.clear();
  lock.unlock();
  end();
  wait();
}

std::optional<v1::Results> Session::take(bool wait) {
  Lock lock(mutex_);
  require(has_outputs_, "the pipeline has no appsink to give results");
  require(!on_results, "the results go to the callback");
  if (wait) await(lock, [&] { return !results_.empty() || is_over(); });
  if (results_.empty()) {
    throw_any_error();
    return std::nullopt;
  }
  v1::Results first = results_.front();
  results_.pop_front();
  ++taken_;
  position_ = first.seconds();
  changed_.notify_all();
  return first;
}

void Session::wait() {
  Lock lock(mutex_);
  await(lock, [&] { return is_over(); });
  throw_any_error();
}

void Session::stop() {
  change([&] {
    stopped_ = true;
    results_.clear();
  });
  if (calling_ != this) {
    const std::scoped_lock changing(changing_);
    host_.stop();
    return;
  }
  // A streaming thread cannot wait for itself to end.
  guarded([&] { std::thread([kept = shared_from_this()] { kept->stop(); }).detach(); });
}

std::vector<ElementPtr> Session::elements(GstIterator* (*iterate)(GstBin*)) const {
  return gst::items_of<GstElement>(iterate(GST_BIN(host_.pipeline())));
}

ElementPtr Session::element_called(const std::string& name) const {
  std::vector<ElementPtr> found = elements(gst_bin_iterate_recurse);
  std::erase_if(found, [&](const ElementPtr& one) {
    return name_of(one.get()) != name && gst::factory_name(one.get()) != name;
  });
  require(found.size() == 1, "the pipeline has {} elements of the name or kind \"{}\"", found.size(), name);
  return std::move(found[0]);
}

void Session::require_unstarted(std::string_view what) {
  const Lock lock(mutex_);
  require(!started_, "{} before the pipeline starts", what);
}

std::optional<double> Session::queried(decltype(gst_element_query_duration)* query) const {
  gint64 time = -1;
  if (query(host_.pipeline(), GST_FORMAT_TIME, &time) == FALSE || time < 0) return std::nullopt;
  return static_cast<double>(time) / GST_SECOND;
}

bool Session::run_stage(const std::function<v1::Results(const v1::Results&)>& stage,
                        std::vector<Report> reports, GstPadProbeInfo* info) {
  require(reports.size() == 1 && reports[0].record.width > 0, Cause::bad_setting,
          "an app's stage takes raw video");
  if (find_results(GST_PAD_PROBE_INFO_BUFFER(info)) == nullptr)
    reports[0].results = {gst::objects_of_regions(GST_PAD_PROBE_INFO_BUFFER(info))};
  std::optional<v1::Results> changed;
  call<v1::Results>([&](const v1::Results& given) { changed = stage(given); },
                    to_public(std::move(reports[0])));
  if (!changed) return false;
  FrameResults results = v1::Access::open<Report>(*changed).results;
  results.open_ended = true;
  replace_results(gst::writable_buffer(info), std::move(results));
  return true;
}

void Session::add_input(GstElement* source) {
  g_object_set(source, "format", GST_FORMAT_TIME, "block", FALSE, "leaky-type", GST_APP_LEAKY_TYPE_NONE,
               nullptr);
  gst::add_pad_probe(
      GST_BASE_SRC_PAD(source), GST_PAD_PROBE_TYPE_BUFFER,
      [this, &input = inputs_.emplace_back(GST_APP_SRC(source))](GstPad* /*pad*/, GstPadProbeInfo* /*info*/) {
        change([&] { --input.queued; });
        return GST_PAD_PROBE_OK;
      });
}

void Session::add_output(GstElement* sink) {
  g_object_set(sink, "async", FALSE, "sync", FALSE, nullptr);
  gst::declare_reads_no_pixels(sink);
  has_outputs_ = true;
  gst::receive_audio_endings(GST_BASE_SINK_PAD(sink));
  gst::add_pad_probe(GST_BASE_SINK_PAD(sink), GST_PAD_PROBE_TYPE_DATA_DOWNSTREAM,
                     [this, reader = std::make_shared<ResultsReader>(name_of(sink))](GstPad* /*pad*/,
                                                                                     GstPadProbeInfo* info) {
                       auto* item = static_cast<GstMiniObject*>(info->data);
                       guarded([&] {
                         for (Report& report : reader->read(item, keeps_frames_))
                           deliver(to_public(std::move(report)));
                       });
                       return GST_IS_EVENT(item) ? GST_PAD_PROBE_OK : GST_PAD_PROBE_DROP;
                     });
}

Session::Input& Session::input_called(const std::string& name) {
  require(!name.empty() || inputs_.size() <= 1, "the pipeline has several appsrcs: say which to push to");
  for (Input& input : inputs_) {
    if (name.empty() || name_of(input.source) == name) return input;
  }
  fail("the pipeline has no appsrc{}", name.empty() ? " to push to" : " called " + name);
}

void Session::on_bus(GstMessage* message) {
  using Kind = v1::Message::Kind;
  const auto source = [&] { return message->src != nullptr ? name_of(message->src) : ""; };
  const auto tell = [&](Kind kind, const std::string& text) {
    if (on_message) return call(on_message, v1::Message{kind, source(), text});
    if (kind == Kind::warning) g_printerr("sluice: %s: %s\n", source().c_str(), text.c_str());
  };
  switch (GST_MESSAGE_TYPE(message)) {
    case GST_MESSAGE_EOS: return change([&] { finished_ = true; });
    case GST_MESSAGE_ERROR:
      return fail_with(source() + ": " + detailed_text_of(message), gst::cause_of(message));
    case GST_MESSAGE_WARNING: return tell(Kind::warning, detailed_text_of(message));
    case GST_MESSAGE_INFO: return tell(Kind::info, detailed_text_of(message));
    case GST_MESSAGE_ELEMENT:
      if (const GstStructure* fields = gst_message_get_structure(message)) {
        tell(Kind::element, take_string(gst_structure_to_string(fields)));
      }
      return;
    case GST_MESSAGE_LATENCY:
      return gst_element_call_async(
          host_.pipeline(),
          [](GstElement* bin, gpointer /*data*/) { gst_bin_recalculate_latency(GST_BIN(bin)); }, nullptr,
          nullptr);
    default: return;
  }
}

void Session::deliver(const v1::Results& results) {
  Lock lock(mutex_);
  changed_.wait(lock, [&] { return !is_full() || is_over(); });
  if (is_over()) return;
  if (on_results) {
    position_ = results.seconds();
    lock.unlock();
    return call(on_results, results);
  }
  if (!discarding_) results_.push_back(results);
  changed_.notify_all();
}

bool Session::is_full() const {
  return results_.size() >= (!inputs_.empty() ? 4096 : keeps_frames_ ? 8 : 64);
}

void Session::throw_any_error() {
  if (!error_) return;
  error_told_ = true;
  throw Error(*error_);
}

void Session::fail_with(const std::string& text, Cause cause) {
  change([&] { error_ = error_.value_or(Error(text, cause)); });
}

}  // namespace sluice::library
