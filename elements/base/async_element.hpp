#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "core/media/options/inference_options.hpp"
#include "core/runtime/scheduler.hpp"
#include "elements/base/element.hpp"

namespace sluice::gst {

class ModelDownload;

/// The base of inference elements. Buffers become jobs for a device's scheduler, and a task on the source
/// pad sends them on, in order with the events between them, as soon as each is done. It owns order,
/// draining, flushing, QoS, latency, negotiation and the statistics; a subclass never pushes.
///
///     upstream's thread:  observe (each event); wants, then plan or plan_skip (each buffer)
///     a runner:           the job's next_runs and decode
///     the task:           finish, then next_finished until it gives null
///
/// A file waits for the device. A live stream that the device cannot keep up with skips inference on
/// some buffers, which still go downstream, unless the subclass needs them all.
///
/// Most subclasses work in place: they add a meta to the buffer that came. One that makes new buffers gives
/// its ElementType `source_caps`, overrides `transform_caps`, and fills what `prepare_output_buffer` gives.
class AsyncElement : public Element {
 public:
  using Element::Element;

  /// The model, the statistics, and that element's rows of the table of options.
  template <OptionUser kUser>
  static Properties properties() {
    return properties_of(kUser);
  }

  void start() final;
  void stop() final;
  void set_active(bool active) final;
  GstFlowReturn chain(BufferPtr buffer) final;
  bool sink_event(EventPtr event) final;
  bool source_event(EventPtr event) final;
  bool sink_query(GstQuery* query) final;
  bool source_query(GstQuery* query) final;
  /// Setting `model` on a running element loads it on the caller's thread, while buffers go on through the
  /// old one. If that fails, a warning is posted and the property keeps its old value.
  void set_property(const GParamSpec* spec, const GValue* value) override;
  void get_property(const GParamSpec* spec, GValue* value) const override;

 protected:
  struct Loaded {
    std::shared_ptr<Scheduler> scheduler;
    Workload workload;
    /// Makes this model the one that `plan` uses. Called while no job exists and none is being planned.
    std::function<void()> adopt;
    std::shared_ptr<void> watch;  ///< a Placement's, kept while the model is in use
    std::chrono::nanoseconds
        allowance{};  ///< the latency to report for inference until it is seen to take longer
  };

  struct Placement {
    std::shared_ptr<Device> device;
    std::shared_ptr<void> watch;  ///< turns the failovers of a list of devices into bus messages
  };

  /// Reads the properties and loads the model. It may run while another is in use, so it changes nothing.
  virtual Loaded load() = 0;
  /// No job exists any more.
  virtual void unload() = 0;

  // These run on the upstream thread, in stream order, ahead of what is leaving.

  /// Sees each serialised event, FLUSH_STOP included.
  virtual void observe(GstEvent* event) = 0;
  /// Whether the buffer should be inferred if there is time. Asked once for every buffer.
  virtual bool wants(GstBuffer* buffer) = 0;
  /// Whether a live stream may leave out a buffer that it wants. If not, it waits as a file does.
  [[nodiscard]] virtual bool may_skip() const { return true; }
  /// The job takes its own reference to the buffer, and copies whatever a later event could change.
  virtual std::unique_ptr<Job> plan(GstBuffer* buffer) = 0;
  /// For a buffer that is not inferred: a job that is only handed to `finish`, or null.
  virtual std::unique_ptr<Job> plan_skip(GstBuffer* /*buffer*/) { return nullptr; }
  /// The model is about to be replaced: this is the last chance to submit a job for it.
  virtual void conclude() {}

  // These are GstBaseTransform's. They run on the upstream thread, once all buffers in flight have left.

  /// Answers upstream's allocation query: asks for the buffers that are held here, on top of what downstream
  /// asks for if the element works in place.
  virtual bool propose_allocation(GstQuery* query);
  // The other three are only for an element that makes new buffers. They are called for new caps or a new
  // model, after a flush, and when downstream asks to reconfigure.
  /// Picks from the caps that `transform_caps` and downstream both allow; by default, the first.
  virtual CapsPtr fixate_caps(GstCaps* incaps, CapsPtr outcaps);
  /// The caps of the buffers that are planned from now on.
  virtual void set_caps(GstCaps* /*incaps*/, GstCaps* /*outcaps*/) {}
  /// `query` has downstream's answer. Leaves the pool to use, configured, as its first: by default
  /// downstream's if that will do, or else a new one. For media other than raw video, there may be none.
  virtual void decide_allocation(GstQuery* query);

  /// For `plan`, `plan_skip` or `finish`: waits for a buffer from that pool, and gives it the input's times,
  /// flags, and metas without tags. Null during a flush, and the caller then gives null too.
  BufferPtr prepare_output_buffer(GstBuffer* input);
  /// Adds a job that belongs to no buffer, ahead of the buffer or event that is being handled.
  void submit_alone(std::unique_ptr<Job> job);
  /// Loads the model again, to take over before the next buffer.
  void reload();
  /// Adds to the latency that is reported: buffers may wait this many nanoseconds for later ones.
  void hold_back(GstClockTime time);

  /// Gives the buffer to send on, if any. Runs on the source pad's task. `job` is null if none was planned,
  /// and `buffer` is null for a job that was submitted alone.
  virtual BufferPtr finish(BufferPtr buffer, std::unique_ptr<Job> job) = 0;
  /// Gives a further buffer that the last `finish` made ready, or null.
  virtual BufferPtr next_finished() { return nullptr; }

  /// For `load`: what the properties say.
  [[nodiscard]] InferenceOptions options() const;
  /// For `load`: opens the device. Fails if no model is set.
  [[nodiscard]] Placement place_model() const;
  /// For `load`: tells the user where the model runs and what was assumed.
  void announce(const Device& device, const std::vector<std::string>& assumptions) const;
  /// Counts a buffer for which the model gave NaN or infinity, and warns the first time.
  void note_non_finite();

 private:
  friend class AudioFeed;
  using Lock = std::unique_lock<std::mutex>;

  /// A buffer, an event, or a job alone.
  struct Item {
    BufferPtr buffer;
    EventPtr event;
    bool has_job = false;  ///< with the scheduler
    uint64_t segment = 0;
    std::unique_ptr<Job> skip;
  };

  static Properties properties_of(OptionUser user);

  bool await_model();
  void adopt(const Loaded& loaded);
  void adopt_replacement();

  [[nodiscard]] bool upstream_is_live();
  [[nodiscard]] bool has_room_after(size_t jobs) const;
  [[nodiscard]] const char* reason_to_skip(GstBuffer* buffer, Lock& lock);
  bool enqueue(EventPtr event);
  bool drain();
  bool negotiate(GstCaps* incaps);
  void replace_pool(ObjectPtr<GstBufferPool> pool);

  void halt();
  void pause();
  void resume();
  void discard_items();
  static bool is_unreported_failure(GstFlowReturn flow);
  void send_next();
  std::optional<GstFlowReturn> send_buffer(Item& item, bool failed);
  void send_event(EventPtr event);
  /// Adds them to the statistics, and warns of the first saturation.
  void add_counters(const Counters& more);
  void post_latency() const;
  void cover_latency(std::chrono::nanoseconds took);

  /// Held while a model loads. Recursive, since loading posts messages, whose handlers may set properties.
  std::recursive_mutex loading_mutex_;
  std::atomic<bool> started_ = false;
  /// It has started without its model, whose download goes on; or has failed, if that is null.
  std::atomic<bool> awaits_model_ = false;
  std::shared_ptr<ModelDownload> download_;  ///< guarded by `loading_mutex_`
  std::atomic<std::thread::id> starter_;     ///< the thread that changed the state

  // Changed only with `mutex_` held and no item waiting, by the upstream thread or while nothing streams.
  std::shared_ptr<Scheduler::Stream> stream_;
  size_t window_ = 0;  ///< the jobs it takes to keep the device busy
  std::shared_ptr<void> watch_;

  // The upstream thread's.
  GstSegment segment_{};
  bool liveness_known_ = false;
  bool negotiated_ = false;

  std::mutex activity_mutex_;  ///< a flush may come from any thread while the element is being stopped
  bool active_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Loaded> replacement_;  ///< for the next buffer
  ObjectPtr<GstBufferPool> pool_;      ///< of output buffers; active
  std::deque<Item> items_;
  size_t jobs_ = 0;  ///< among the items, and the one being sent
  bool sending_ = false;
  bool flushing_ = true;
  uint64_t segments_ = 0;
  GstFlowReturn flow_ = GST_FLOW_OK;  ///< downstream's last answer; an error stays until a flush
  bool flow_reported_ = false;
  GstClockTime late_before_ = 0;  ///< the running time that downstream has already passed

  std::atomic<bool> reconfigure_ = false;  ///< negotiate before the next buffer
  std::atomic<bool> live_ = false;
  std::atomic<GstClockTime> latency_ = 0;
  std::atomic<GstClockTime> held_back_ = 0;
  std::atomic<uint64_t> frames_ = 0;
  std::atomic<uint64_t> inferred_ = 0;
  std::atomic<uint64_t> skipped_ = 0;
  std::atomic<uint64_t> non_finite_ = 0;
  mutable std::mutex counters_mutex_;
  Counters counters_;  ///< the device's
};

}  // namespace sluice::gst
