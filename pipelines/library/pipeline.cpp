#include <gst/app/gstappsrc.h>

#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <thread>

#include "elements/base/audio_endings.hpp"
#include "elements/base/memory_kinds.hpp"
#include "elements/base/pads.hpp"
#include "elements/base/probe.hpp"
#include "elements/plugin/plugin.hpp"
#include "pipelines/library/buffers.hpp"
#include "pipelines/library/host.hpp"
#include "pipelines/library/properties.hpp"
#include "sluice/pipeline.hpp"

namespace sluice::library {
namespace {

using gst::take_string;
using Lock = std::unique_lock<std::mutex>;

std::string name_of(void* object) { return take_string(gst_object_get_name(GST_OBJECT(object))); }

ElementPtr parse(const std::string& launch) {
  v1::register_elements();
  ElementPtr pipeline = parse_launch(launch);
  GstElement* made = pipeline.get();
  require(pipeline && GST_IS_PIPELINE(made) && GST_OBJECT_FLAG_IS_SET(made, GST_ELEMENT_FLAG_SOURCE) &&
              GST_OBJECT_FLAG_IS_SET(made, GST_ELEMENT_FLAG_SINK),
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

/// A running pipeline, and the queues between it and the app.
class Session : public std::enable_shared_from_this<Session> {
 public:
  struct Input {
    explicit Input(GstAppSrc* app_source) : source(app_source) {}

    GstAppSrc* source;
    size_t queued = 0;
    bool ended = false;
    std::mutex pushing;  ///< keeps a buffer with its caps
    SampleClock clock;
  };

  explicit Session(const std::string& launch)
      : host_(parse(launch), [this](GstMessage* message) { guarded([&] { on_bus(message); }); }) {
    for (const ElementPtr& element : elements(gst_bin_iterate_recurse)) {
      if (gst::factory_name(element.get()) == "appsrc") add_input(element.get());
      if (gst::factory_name(element.get()) == "appsink") add_output(element.get());
    }
  }

  void set(const std::string& name, const std::string& property, const std::string& text) {
    std::vector<ElementPtr> found = elements(gst_bin_iterate_recurse);
    std::erase_if(found, [&](const ElementPtr& one) {
      return name_of(one.get()) != name && gst::factory_name(one.get()) != name;
    });
    require(found.size() == 1, "the pipeline has {} elements of the name or kind \"{}\"", found.size(), name);
    set_property(found[0].get(), property, text);
  }

  template <class Callback>
  void set_callback(Callback Session::*slot, Callback callback) {
    const Lock lock(mutex_);
    require(!started_, "callbacks are set before the pipeline starts");
    this->*slot = std::move(callback);
  }

  void start() {
    const std::scoped_lock changing(changing_);
    Lock lock(mutex_);
    require(!started_ && !stopped_, "a pipeline runs only once");
    started_ = true;
    lock.unlock();
    if (host_.start()) return;
    fail_with("the pipeline cannot start");  // unless an element has said why
    stop();
    lock.lock();
    throw Error(*error_);
  }

  /// `make` gives the sample to push.
  template <class Make>
  void push(const std::string& name, const Make& make) {
    constexpr size_t kMaxQueued = 2;
    Input& input = input_called(name);
    Lock lock(mutex_);
    const auto closed = [&] { return is_over() || input.ended; };
    if (calling_ != this) await(lock, [&] { return closed() || input.queued < kMaxQueued; });
    if (error_) throw Error(*error_);
    require(!closed(), "the pipeline has ended");
    lock.unlock();
    const std::scoped_lock pushing(input.pushing);
    const SamplePtr sample = make(input.clock);
    change([&] { ++input.queued; });
    require(gst_app_src_push_sample(input.source, sample.get()) == GST_FLOW_OK, "the pipeline has ended");
  }

  void end() {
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

  std::optional<v1::Results> take(bool wait) {
    Lock lock(mutex_);
    require(has_outputs_, "the pipeline has no appsink to give results");
    require(!on_results, "the results go to the callback");
    if (wait) await(lock, [&] { return !results_.empty() || is_over(); });
    if (results_.empty()) {
      if (error_) throw Error(*error_);
      return std::nullopt;
    }
    v1::Results first = results_.front();
    results_.pop_front();
    ++taken_;
    changed_.notify_all();
    return first;
  }

  void wait() {
    Lock lock(mutex_);
    await(lock, [&] { return is_over(); });
    if (error_) throw Error(*error_);
  }

  void stop() {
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

  std::function<void(const v1::Results&)> on_results;
  std::function<void(const v1::Message&)> on_message;

 private:
  [[nodiscard]] std::vector<ElementPtr> elements(GstIterator* (*iterate)(GstBin*)) const {
    return gst::items_of<GstElement>(iterate(GST_BIN(host_.pipeline())));
  }

  /// An appsrc that does its own waiting would go on waiting after an error.
  void add_input(GstElement* source) {
    g_object_set(source, "format", GST_FORMAT_TIME, "block", FALSE, "leaky-type", GST_APP_LEAKY_TYPE_NONE,
                 nullptr);
    gst::add_pad_probe(GST_BASE_SRC_PAD(source), GST_PAD_PROBE_TYPE_BUFFER,
                       [this, &input = inputs_.emplace_back(GST_APP_SRC(source))](GstPad* /*pad*/,
                                                                                  GstPadProbeInfo* /*info*/) {
                         change([&] { --input.queued; });
                         return GST_PAD_PROBE_OK;
                       });
  }

  /// Buffers are dropped before the sink, which would keep the last one, and so the app's pixels.
  void add_output(GstElement* sink) {
    g_object_set(sink, "async", FALSE, "sync", FALSE, nullptr);
    gst::declare_reads_no_pixels(sink);
    has_outputs_ = true;
    gst::receive_audio_endings(GST_BASE_SINK_PAD(sink));
    gst::add_pad_probe(GST_BASE_SINK_PAD(sink), GST_PAD_PROBE_TYPE_DATA_DOWNSTREAM,
                       [this, reader = std::make_shared<ResultsReader>(name_of(sink))](
                           GstPad* /*pad*/, GstPadProbeInfo* info) {
                         auto* item = static_cast<GstMiniObject*>(info->data);
                         guarded([&] {
                           for (const v1::Results& results : reader->read(item)) deliver(results);
                         });
                         return GST_IS_EVENT(item) ? GST_PAD_PROBE_OK : GST_PAD_PROBE_DROP;
                       });
  }

  Input& input_called(const std::string& name) {
    require(!name.empty() || inputs_.size() <= 1, "the pipeline has several appsrcs: say which to push to");
    for (Input& input : inputs_) {
      if (name.empty() || name_of(input.source) == name) return input;
    }
    fail("the pipeline has no appsrc{}", name.empty() ? " to push to" : " called " + name);
  }

  void on_bus(GstMessage* message) {
    using Kind = v1::Message::Kind;
    const auto source = [&] { return message->src != nullptr ? name_of(message->src) : ""; };
    const auto tell = [&](Kind kind, const std::string& text) {
      if (on_message) return call(on_message, v1::Message{kind, source(), text});
      if (kind == Kind::warning) g_printerr("sluice: %s: %s\n", source().c_str(), text.c_str());
    };
    switch (GST_MESSAGE_TYPE(message)) {
      case GST_MESSAGE_EOS: return change([&] { finished_ = true; });
      case GST_MESSAGE_ERROR: return fail_with(source() + ": " + detailed_text_of(message));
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

  void deliver(const v1::Results& results) {
    Lock lock(mutex_);
    changed_.wait(lock, [&] { return !is_full() || is_over(); });
    if (is_over()) return;
    if (on_results) {
      lock.unlock();
      return call(on_results, results);
    }
    results_.push_back(results);
    changed_.notify_all();
  }

  template <class Argument>
  void call(const std::function<void(const Argument&)>& callback, const Argument& argument) {
    const std::scoped_lock one_at_a_time(callback_mutex_);
    if (const Lock lock(mutex_); stopped_) return;
    const Session* outer = std::exchange(calling_, this);
    guarded([&] { call_app("a callback", [&] { callback(argument); }); });
    calling_ = outer;
  }

  /// An app that pushes may take all its results afterwards, within reason.
  [[nodiscard]] bool is_full() const { return results_.size() >= (inputs_.empty() ? 64 : 4096); }
  [[nodiscard]] bool is_over() const { return finished_ || stopped_ || error_; }

  /// Fails where it would wait for ever, because the caller is the one who holds the pipeline up.
  template <class Condition>
  void await(Lock& lock, const Condition& condition) {
    constexpr std::chrono::seconds kLongestHoldUp{5};
    require(started_, "the pipeline has not been started");
    require(calling_ != this, "a callback cannot wait for its own pipeline");
    while (true) {
      changed_.wait(lock, [&] { return condition() || is_full(); });
      const uint64_t before = taken_;
      require(changed_.wait_for(lock, kLongestHoldUp, [&] { return condition() || taken_ != before; }),
              "{} results hold up the pipeline: take them with next or poll, or set on_results",
              results_.size());
      if (condition()) return;
    }
  }

  template <class Action>
  void change(const Action& action) {
    const Lock lock(mutex_);
    action();
    changed_.notify_all();
  }

  /// The first error is the cause of any others.
  void fail_with(const std::string& text) {
    change([&] { error_ = error_.value_or(text); });
  }

  template <class Action>
  void guarded(const Action& action) noexcept {
    try {
      action();
    } catch (const std::exception& error) {
      fail_with(error.what());
    }
  }

  static inline thread_local const Session* calling_ = nullptr;  ///< whose callback this thread is in

  std::list<Input> inputs_;
  bool has_outputs_ = false;
  std::recursive_mutex changing_;        ///< held while the pipeline starts or stops
  std::recursive_mutex callback_mutex_;  ///< a callback that sets a property may cause a message

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<v1::Results> results_;
  uint64_t taken_ = 0;
  std::optional<std::string> error_;
  bool started_ = false;
  bool finished_ = false;
  bool stopped_ = false;

  PipelineHost host_;
};

}  // namespace sluice::library

namespace sluice::v1 {

using library::SampleClock;
using library::Session;
using library::translate_exceptions;

struct Pipeline::State : Session {
  using Session::Session;
};

Pipeline::Pipeline(const std::string& launch)
    : state_(translate_exceptions([&] { return std::make_shared<State>(launch); })) {}

Pipeline::~Pipeline() { stop(); }

void Pipeline::set(const std::string& element, const std::string& property, const std::string& value) {
  translate_exceptions([&] { state_->set(element, property, value); });
}

void Pipeline::on_results(std::function<void(const Results&)> callback) {
  translate_exceptions([&] { state_->set_callback(&Session::on_results, std::move(callback)); });
}

void Pipeline::on_message(std::function<void(const Message&)> callback) {
  translate_exceptions([&] { state_->set_callback(&Session::on_message, std::move(callback)); });
}

void Pipeline::start() {
  translate_exceptions([&] { state_->start(); });
}

void Pipeline::push(const Frame& frame, double seconds, const std::string& input) {
  translate_exceptions([&] {
    state_->push(input, [&](SampleClock& /*clock*/) { return library::wrap_frame(frame, seconds); });
  });
}

void Pipeline::push(const Tensor& samples, int rate, const std::string& input) {
  translate_exceptions([&] {
    state_->push(input, [&](SampleClock& clock) { return library::copy_samples(samples, rate, clock); });
  });
}

void Pipeline::end() {
  translate_exceptions([&] { state_->end(); });
}

std::optional<Results> Pipeline::next() {
  return translate_exceptions([&] { return state_->take(true); });
}

std::optional<Results> Pipeline::poll() {
  return translate_exceptions([&] { return state_->take(false); });
}

void Pipeline::wait() {
  translate_exceptions([&] { state_->wait(); });
}

void Pipeline::stop() noexcept { state_->stop(); }

void register_elements() {
  static std::once_flag once;
  translate_exceptions([] {
    std::call_once(once, [] {
      g_autoptr(GError) error = nullptr;
      if (gst_init_check(nullptr, nullptr, &error) == FALSE) fail("{}", error->message);
      require(sluice_register_elements(nullptr) != FALSE, "cannot register Sluice's elements");
    });
  });
}

std::vector<Results> results_of(_GstBuffer* buffer) {
  if (!GST_IS_BUFFER(buffer)) throw Error("results_of was not given a GstBuffer");
  std::vector<Results> all;
  for (library::Report& report : library::reports_on(buffer))
    all.push_back(library::to_public(std::move(report)));
  return all;
}

}  // namespace sluice::v1
