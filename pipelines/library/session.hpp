#pragma once

#include <gst/app/gstappsrc.h>

#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>

#include "core/base/cancel.hpp"
#include "pipelines/library/buffers.hpp"
#include "pipelines/library/host.hpp"
#include "sluice/pipeline.hpp"

namespace sluice::library {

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

  explicit Session(const std::string& launch);
  void set(const std::string& name, const std::string& property, const std::string& text);
  void add_stage(const std::string& after, std::function<v1::Results(const v1::Results&)> stage);
  void keep_frames();
  [[nodiscard]] std::optional<double> duration() const { return queried(gst_element_query_duration); }

  std::optional<double> position();

  template <class Callback>
  void set_callback(Callback Session::*slot, Callback callback) {
    require_unstarted("callbacks are set");
    const Lock lock(mutex_);
    this->*slot = std::move(callback);
  }

  void start();

  /// `make` gives the sample to push.
  template <class Make>
  void push(const std::string& name, const Make& make) {
    constexpr size_t kMaxQueued = 2;
    Input& input = input_called(name);
    Lock lock(mutex_);
    const auto closed = [&] { return is_over() || input.ended; };
    if (calling_ != this) await(lock, [&] { return closed() || input.queued < kMaxQueued; });
    throw_any_error();
    require(!closed(), "the pipeline has ended");
    lock.unlock();
    const std::scoped_lock pushing(input.pushing);
    const SamplePtr sample = make(input.clock);
    change([&] { ++input.queued; });
    require(gst_app_src_push_sample(input.source, sample.get()) == GST_FLOW_OK, "the pipeline has ended");
  }

  void end();
  void finish();
  std::optional<v1::Results> take(bool wait);
  void wait();
  void stop();

  std::function<void(const v1::Results&)> on_results;
  std::function<void(const v1::Message&)> on_message;

 private:
  using Lock = std::unique_lock<std::mutex>;

  [[nodiscard]] std::vector<ElementPtr> elements(GstIterator* (*iterate)(GstBin*)) const;
  [[nodiscard]] ElementPtr element_called(const std::string& name) const;
  void require_unstarted(std::string_view what);
  [[nodiscard]] std::optional<double> queried(decltype(gst_element_query_duration)* query) const;

  /// False if the frame must not go on, because the stage failed: it might have been meant to hide something.
  bool run_stage(const std::function<v1::Results(const v1::Results&)>& stage, std::vector<Report> reports,
                 GstPadProbeInfo* info);

  /// An appsrc that does its own waiting would go on waiting after an error.
  void add_input(GstElement* source);

  /// Buffers are dropped before the sink, which would keep the last one, and so the app's pixels.
  void add_output(GstElement* sink);
  Input& input_called(const std::string& name);
  void on_bus(GstMessage* message);
  void deliver(const v1::Results& results);

  template <class Argument>
  void call(const std::function<void(const Argument&)>& callback, const Argument& argument) {
    const std::scoped_lock one_at_a_time(callback_mutex_);
    if (const Lock lock(mutex_); stopped_) return;
    const Session* outer = std::exchange(calling_, this);
    guarded([&] { call_app("a callback", [&] { callback(argument); }); });
    calling_ = outer;
  }

  /// An app that pushes may take all its results afterwards, within reason.
  [[nodiscard]] bool is_full() const;
  [[nodiscard]] bool is_over() const { return finished_ || stopped_ || error_; }

  /// Fails where it would wait for ever, because the caller is the one who holds the pipeline up.
  template <class Condition>
  void await(Lock& lock, const Condition& condition) {
    constexpr std::chrono::seconds kLongestHoldUp{5};
    require(started_, "the pipeline has not been started");
    require(calling_ != this, "a callback cannot wait for its own pipeline");
    while (true) {
      Cancellable::wait(changed_, lock, [&] { return condition() || is_full(); });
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

  /// Under the mutex.
  void throw_any_error();

  /// The first error is the cause of any others.
  void fail_with(const std::string& text, Cause cause = Cause::unknown);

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
  std::atomic<bool> keeps_frames_ = false;
  std::recursive_mutex changing_;        ///< held while the pipeline starts or stops
  std::recursive_mutex callback_mutex_;  ///< a callback that sets a property may cause a message

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<v1::Results> results_;
  uint64_t taken_ = 0;
  std::optional<double> position_;
  std::optional<Error> error_;
  bool error_told_ = false;
  bool discarding_ = false;
  bool started_ = false;
  bool finished_ = false;
  bool stopped_ = false;

  PipelineHost host_;
};

}  // namespace sluice::library
