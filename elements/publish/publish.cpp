#include <cmath>

#include "core/media/records/record.hpp"
#include "core/media/records/record_order.hpp"
#include "elements/base/capture_time.hpp"
#include "elements/base/closing_event.hpp"
#include "elements/base/stream_name.hpp"
#include "elements/base/surroundings.hpp"
#include "elements/base/video.hpp"
#include "elements/meta/audio_meta.hpp"
#include "elements/meta/results_meta.hpp"
#include "elements/publish/publisher.hpp"

namespace sluice::gst {
namespace {

UtcTime::duration utc_duration(double seconds) {
  return std::chrono::round<UtcTime::duration>(std::chrono::duration<double>(seconds));
}

/// Seconds. A longer step between two frames is a gap.
constexpr double kLongestStep = 1;

class Publish final : public Publisher {
 public:
  using Publisher::Publisher;

  static Properties properties() {
    Properties all = Publisher::properties();
    all.push_back(text_property(
        "stream",
        "The stream's name in each record. If unset, that of sluicesrc, or else this element's name"));
    return all;
  }

  void start() override {
    video_ = {};
    gst_segment_init(&segment_, GST_FORMAT_UNDEFINED);
    frame_ = 0;
    live_.reset();
    audio_origin_.reset();
    last_frame_.reset();
    held_results_.reset();
    warned_ = false;
    stream_ = text("stream");
    named_ = !stream_.empty();
    if (!named_) stream_ = text("name");
    Publisher::start();

    // The kind must be known before caps come: the other stream may get its first buffer sooner.
    audio_ = is_audio(CapsPtr(gst_pad_peer_query_caps(sink_pad(), nullptr)).get());
    // Only the streams of one pipeline have times that can be compared.
    const void* file = destination().file();
    set_order(std::make_shared<RecordOrder::Stream>(
        RecordOrder::of(file != nullptr ? file : this, top_of(element()).get()), audio_));
  }

  void stop() override {
    if (order()) guarded([&] { restart(); });
    set_order(nullptr);
    Publisher::stop();
  }

  void set_active(bool active) override {
    if (const auto stream = order()) stream->set_flushing(!active);
  }

  bool sink_event(EventPtr event) override {
    if (const auto stream = order()) observe(event.get(), *stream);
    return Element::sink_event(std::move(event));
  }

  GstFlowReturn chain(BufferPtr buffer) override {
    if (!live_) {
      live_ = is_fed_live(sink_pad());
      order_->set_live(live_ == true);
      set_live(live_ == true);
    }
    audio_ ? add_windows(buffer.get()) : add_frame(buffer.get());
    keep_pace();
    return gst_pad_push(source_pad(), buffer.release());
  }

 private:
  void publish_event(const ZoneEvent& event) override {
    std::unique_lock lock(order_mutex_);
    const Record record = next_record(std::nullopt);
    lock.unlock();
    publish(record.stream, to_json_line(record, FrameResults{.inferred = false, .events = {event}}), true);
  }

  static bool is_audio(const GstCaps* caps) {
    const CapsPtr audio(gst_caps_new_empty_simple("audio/x-raw"));
    return gst_caps_is_empty(caps) == FALSE && gst_caps_is_subset(caps, audio.get()) != FALSE;
  }

  [[nodiscard]] std::shared_ptr<RecordOrder::Stream> order() const {
    const std::scoped_lock lock(order_mutex_);
    return order_;
  }

  void set_order(std::shared_ptr<RecordOrder::Stream> stream) {
    const std::scoped_lock lock(order_mutex_);
    order_.swap(stream);
  }

  void observe(GstEvent* event, RecordOrder::Stream& order) {
    const GstEventType type = GST_EVENT_TYPE(event);
    if (type == GST_EVENT_FLUSH_START) order.set_flushing(true);
    if (!GST_EVENT_IS_SERIALIZED(event)) return;
    if (type == GST_EVENT_CAPS) order.set_audio(audio_ = is_audio(caps_in(event)));
    if (type != GST_EVENT_CAPS || !audio_) video_.observe(event);
    if (const auto name = named_ ? std::nullopt : stream_name_in(event)) {
      const std::scoped_lock lock(order_mutex_);
      stream_ = *name;
    }
    if (GstBuffer* closing = closing_buffer_in(event)) {
      add_closing(*find_results(closing));
    } else if (type == GST_EVENT_SEGMENT) {
      add_unsettled();
      gst_event_copy_segment(event, &segment_);
      audio_origin_.reset();
    } else if (type == GST_EVENT_GAP) {
      GstClockTime start = 0;
      gst_event_parse_gap(event, &start, nullptr);
      add_unsettled();
      order.advance(running_seconds(stream_seconds(segment_, start)));
    } else if (type == GST_EVENT_FLUSH_STOP) {
      restart();
      order.set_flushing(false);
    } else if (type == GST_EVENT_EOS || type == GST_EVENT_SEGMENT_DONE) {
      add_unsettled();
      if (type != GST_EVENT_EOS) return;
      order.advance(INFINITY);
      finish();
    }
  }

  void restart() {
    add_unsettled();
    order_->restart();
  }

  /// The pipeline's running time at a stream time; NaN if there is none.
  [[nodiscard]] double running_seconds(std::optional<double> time) const {
    if (!time || segment_.format != GST_FORMAT_TIME) return time.value_or(NAN);
    const auto seconds = [](guint64 nanoseconds) { return static_cast<double>(nanoseconds) / GST_SECOND; };
    const double into = (*time - seconds(segment_.time)) / segment_.applied_rate - seconds(segment_.offset);
    return seconds(segment_.base) + into / segment_.rate;
  }

  Record next_record(std::optional<double> pts) {
    return {.stream = stream_, .frame = frame_++, .pts = pts, .utc = std::chrono::system_clock::now()};
  }

  void add(const Record& record, std::string line, bool has_events) {
    const size_t bytes = line.size();
    const bool in_order = order_->add(
        running_seconds(record.pts), bytes,
        [this, stream = stream_, text = std::move(line), has_events] { publish(stream, text, has_events); });
    if (in_order || std::exchange(warned_, true)) return;
    post_warning("This stream fell too far behind the others in its file, so some records are out of order.");
  }

  /// Visits that the end of a file closes go in its last frame's record, so a frame with zones waits for the
  /// next. A live stream cannot afford that, and gives them a record of their own.
  void add_frame(GstBuffer* buffer) {
    add_unsettled();
    const Rect picture = video_.visible_part(buffer);
    Record record = next_record(stream_seconds(segment_, buffer->pts));
    record.width = picture.width;
    record.height = picture.height;
    record.captured = capture_time(buffer);
    const FrameResults* results = find_results(buffer);
    const FrameResults none{.inferred = false};
    if (results == nullptr) results = &none;
    if (last_frame_ && last_frame_->pts && record.pts > last_frame_->pts)
      frame_step_ = std::min(*record.pts - *last_frame_->pts, kLongestStep);
    last_frame_ = record;
    if (live_ != true && !results->counts.empty()) {
      held_results_ = *results;
    } else {
      add_results(record, *results);
    }
    order_->advance(running_seconds(record.pts));
  }

  void add_results(const Record& record, const FrameResults& results) {
    if (results.closed.empty() || !flag("events-only"))
      return add(record, to_json_line(record, results), !results.events.empty());
    // A reader of events alone expects some in every record.
    FrameResults merged = results;
    std::ranges::copy(std::exchange(merged.closed, {}), std::back_inserter(merged.events));
    add(record, to_json_line(record, merged), true);
  }

  void add_closing(const FrameResults& closing) {
    if (held_results_) {
      std::ranges::copy(closing.events, std::back_inserter(held_results_->events));
      std::ranges::copy(closing.closed, std::back_inserter(held_results_->closed));
      for (const ZoneCount& count : closing.counts) set_named(held_results_->counts, count);
    } else if (last_frame_) {
      // It takes the place of the frame that never came, so that numbers and times still rise.
      Record record =
          next_record(last_frame_->pts ? std::optional(*last_frame_->pts + frame_step_) : std::nullopt);
      record.width = last_frame_->width;
      record.height = last_frame_->height;
      if (last_frame_->captured) record.captured = *last_frame_->captured + utc_duration(frame_step_);
      FrameResults results = closing;
      results.inferred = false;
      for (ZoneEvent& event : results.events) event.ago += frame_step_;
      for (ZoneEvent& event : results.closed) event.ago += frame_step_;
      add_results(record, results);
      order_->advance(running_seconds(record.pts));
    }
  }

  /// An event that the end of the audio closes goes in the last window's record, so a window in which one is
  /// open waits for the next. A live stream cannot afford that, and gives the event a record of its own.
  void add_windows(GstBuffer* buffer) {
    const std::optional<UtcTime> captured = capture_time(buffer);
    const std::optional<double> time = stream_seconds(segment_, buffer->pts);
    if (captured && time) audio_origin_ = *captured - utc_duration(*time);
    const AudioResults* results = find_audio_results(buffer);
    if (results == nullptr) return order_->advance(NAN);
    for (const AudioWindow& window : results->windows) {
      if (unsettled_ && window.end == window.start) {
        unsettled_->events.insert(unsettled_->events.end(), window.events.begin(), window.events.end());
      } else {
        add_unsettled();
        unsettled_ = window;
      }
      if (!window.unsettled || live_ == true) add_unsettled();
    }
    order_->advance(running_seconds(unsettled_ ? std::min(unsettled_->start, results->next) : results->next));
  }

  void add_unsettled() {
    if (const auto results = std::exchange(held_results_, std::nullopt)) add_results(*last_frame_, *results);
    const std::optional<AudioWindow> window = std::exchange(unsettled_, std::nullopt);
    if (!window) return;
    Record record = next_record(window->start);
    if (audio_origin_) record.captured = *audio_origin_ + utc_duration(window->start);
    add(record, to_json_line(record, *window), !window->events.empty());
  }

  /// A flush, or an event to publish, may come from any thread. It guards changes to the next two.
  mutable std::mutex order_mutex_;
  std::shared_ptr<RecordOrder::Stream> order_;
  std::string stream_;
  bool named_ = false;  ///< by its own property
  bool audio_ = false;
  std::optional<bool> live_;
  bool warned_ = false;
  VideoStream video_;
  std::optional<Record> last_frame_;
  double frame_step_ = 0.001;                 ///< seconds between the last two frames
  std::optional<FrameResults> held_results_;  ///< the last frame's, if its record is not written yet
  std::optional<AudioWindow> unsettled_;
  /// The capture time of stream time 0, by the latest buffer. A window may start in an earlier one.
  std::optional<UtcTime> audio_origin_;
  GstSegment segment_{};
  std::atomic<uint64_t> frame_ = 0;
};

CapsPtr raw_caps() {
  CapsPtr caps = raw_video_caps();
  gst_caps_append(caps.get(), gst_caps_new_empty_simple("audio/x-raw"));
  return caps;
}

}  // namespace

extern const ElementType kPublish{
    .name = "sluicepublish",
    .type_name = "GstSluicePublish",
    .title = "Sluice publisher",
    .classification = "Filter/Analyzer/Video/Audio",
    .description =
        "Writes the results of each frame or audio window as one line of JSON, and passes buffers on",
    .caps = raw_caps,
    .properties = Publish::properties,
    .create = create<Publish>,
};

}  // namespace sluice::gst
