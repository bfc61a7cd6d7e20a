#include "pipelines/run/camera.hpp"

#include <gst/base/gstbasesrc.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/base/backoff.hpp"
#include "core/base/error.hpp"
#include "core/media/records/record.hpp"
#include "elements/base/closing_event.hpp"
#include "elements/base/probe.hpp"
#include "elements/meta/audio_meta.hpp"
#include "elements/meta/results_meta.hpp"
#include "elements/publish/outputs.hpp"
#include "elements/source/arrival.hpp"

namespace sluice::run {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

constexpr Backoff kRestarts{1s, 30s};
constexpr Camera::Clock::duration kLongestDrain = 15s;
constexpr Camera::Clock::duration kRatePeriod = 2s;
constexpr size_t kMaxEvents = 20;

bool has_property(GstObject* element, const char* name, GType type) {
  const GParamSpec* spec = g_object_class_find_property(G_OBJECT_GET_CLASS(element), name);
  return spec != nullptr && spec->value_type == type;
}

std::string text_property(gpointer element, const char* name) {
  gchar* value = nullptr;
  g_object_get(element, name, &value, nullptr);
  return gst::take_string(value);
}

Stats stats_of(GstElement* element) {
  Stats stats;
  if (!has_property(GST_OBJECT(element), "stats", GST_TYPE_STRUCTURE)) return stats;
  GstStructure* fields = nullptr;
  g_object_get(element, "stats", &fields, nullptr);
  if (fields == nullptr) return stats;
  for (int index = 0; index < gst_structure_n_fields(fields); ++index) {
    const gchar* name = gst_structure_nth_field_name(fields, index);
    const GValue* value = gst_structure_get_value(fields, name);
    if (G_VALUE_HOLDS_UINT64(value)) stats[name] = static_cast<double>(g_value_get_uint64(value));
    if (G_VALUE_HOLDS_DOUBLE(value)) stats[name] = g_value_get_double(value);
    if (G_VALUE_HOLDS_BOOLEAN(value)) stats[name] = g_value_get_boolean(value) != FALSE ? 1 : 0;
  }
  gst_structure_free(fields);
  return stats;
}

bool blurs(const ElementConfig& stage) {
  const auto is_set = [&](const char* name) {
    return stage.properties.contains(name) && !trimmed(stage.properties.at(name)).empty();
  };
  return stage.factory == "sluiceoverlay" && (is_set("blur") || is_set("keep"));
}

/// A stock filter may blur, crop or turn the picture, so all are taken to but those known to do none of that.
bool alters_picture(const ElementConfig& stage) {
  constexpr std::array<std::string_view, 8> kHarmless{"capsfilter", "identity",     "queue",
                                                      "queue2",     "videoconvert", "videoconvertscale",
                                                      "videorate",  "videoscale"};
  if (stage.factory.starts_with("sluice")) return blurs(stage);
  return !stage.audio && std::ranges::count(kHarmless, stage.factory) == 0;
}

bool raises_events(const ElementConfig& stage) { return stage.audio || stage.factory == "sluicezones"; }

/// Whether a message of sluicesrc says that an outage has begun.
bool says_down(GstMessage* message) {
  const GstStructure* details = nullptr;
  if (message->type == GST_MESSAGE_WARNING) gst_message_parse_warning_details(message, &details);
  return details != nullptr && g_strcmp0(gst_structure_get_string(details, "state"), "down") == 0;
}

}  // namespace

bool Camera::Branch::is_live() const { return gst_base_src_is_live(GST_BASE_SRC(source)) != FALSE; }

/// A file's seconds are not the clock's, so its events get the time at which they were found.
Recorder::Event Camera::Branch::event(const std::string& type, double ago, double length) const {
  const auto utc = last.utc - std::chrono::round<std::chrono::microseconds>(Seconds(is_live() ? ago : 0));
  return {type, utc_text(std::max(utc, gst::UtcTime())), last.arrival, ago, length};
}

Camera::Camera(CameraConfig config, Archive& archive)
    : config_(std::move(config)),
      blurs_(std::ranges::any_of(config_.stages, blurs)),
      has_events_(std::ranges::any_of(config_.stages, raises_events)),
      recorder_(config_.name, archive, std::ranges::any_of(config_.stages, alters_picture)),
      host_(gst::adopt(gst_pipeline_new(nullptr)), [this](GstMessage* message) { on_message(message); }) {
  const auto audio_stages = std::ranges::count_if(config_.stages, &ElementConfig::audio);
  if (audio_stages == 0 || audio_stages < std::ssize(config_.stages)) add_branch(false);
  if (audio_stages > 0) add_branch(true);
  status_.name = config_.name;
  status_.uri = text_property(branches_.front().source, "uri");
  double max_lag = 0;
  g_object_get(branches_.front().source, "max-lag", &max_lag, nullptr);
  max_lag_ = std::chrono::round<Clock::duration>(Seconds(max_lag));
}

/// Elements are made and linked one by one, so no user's text is ever parsed as a pipeline.
GstElement* Camera::append(GstElement* last, const ElementConfig& config) {
  GstElement* element = make_element(config);
  gst_bin_add(GST_BIN(host_.pipeline()), element);
  require(last == nullptr || gst_element_link(last, element) != FALSE,
          "{}: {} cannot follow the stage before it",
          (config.place.text.empty() ? config_.source : config).place.text, config.factory);
  return element;
}

void Camera::add_branch(bool audio) {
  Branch& branch = branches_.emplace_back();
  branch.camera = this;
  branch.audio = audio;
  branch.source = append(nullptr, config_.source);
  branch.status.media = audio ? "audio" : "video";
  GstElement* last = branch.source;
  for (const ElementConfig& stage : config_.stages) {
    if (stage.audio != audio) continue;
    if (audio) last = append(append(last, {"audioconvert"}), {"audioresample"});
    last = append(last, stage);
    if (!device_of(stage).empty())
      branch.at_models.emplace_back(static_cast<GstPad*>(last->sinkpads->data),
                                    static_cast<GstPad*>(last->srcpads->data));
    const std::string kind =
        stage.factory.substr(stage.factory.starts_with("sluice") ? std::string_view("sluice").size() : 0);
    std::string label = kind;
    for (int number = 2; !stages_.emplace(label, last).second; ++number)
      label = fmt::format("{}-{}", kind, number);
  }
  for (const ElementConfig& output : config_.outputs) last = outputs_.emplace_back(append(last, output));
  last = append(last, {"fakesink", {{"async", "false"}, {"enable-last-sample", "false"}}});

  auto* end = static_cast<GstPad*>(last->sinkpads->data);
  branch.in_flight.emplace(GST_BASE_SRC_PAD(branch.source), end);
  const auto set_out = [this, &branch](GstPad* /*pad*/, GstPadProbeInfo* /*info*/) {
    const std::scoped_lock lock(mutex_);
    // After a failure, it is up only once a frame has got through.
    if (branch.status.state != "failed") branch.status.state = "up";
    return GST_PAD_PROBE_OK;
  };
  const auto arrive = [this, &branch](GstPad* pad, GstPadProbeInfo* info) {
    if (GST_IS_BUFFER(info->data)) {
      on_result(branch, pad, GST_PAD_PROBE_INFO_BUFFER(info));
    } else if (GstBuffer* closing = gst::closing_buffer_in(GST_PAD_PROBE_INFO_EVENT(info))) {
      on_closing(branch, *find_results(closing));
    }
    return GST_PAD_PROBE_OK;
  };
  gst::add_pad_probe(GST_BASE_SRC_PAD(branch.source), GST_PAD_PROBE_TYPE_BUFFER, set_out);
  gst::add_pad_probe(end, GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, arrive);
  if (!audio) g_signal_connect(branch.source, "packet", G_CALLBACK(on_packet), &branch);
}

void Camera::start() {
  if (host_.has_failed()) {
    const std::scoped_lock lock(mutex_);
    ++status_.restarts;
  }
  running_ = starting_ = true;
  started_ = Clock::now();
  host_.start();
  starting_ = false;
}

void Camera::halt() {
  host_.stop();
  running_ = false;
  recorder_.finish();
  const std::scoped_lock lock(mutex_);
  for (Branch& branch : branches_) {
    branch.sounds.clear();
    branch.in_flight->clear();
    for (Backlog& frames : branch.at_models) frames.clear();
    if (host_.has_failed()) branch.status.state = "failed";
  }
}

void Camera::tick() {
  update_rates();
  if (!running_ && !finished_ && Clock::now() >= next_start_) start();
  if (!running_) return;
  std::unique_lock lock(mutex_);
  const bool down = branches_.front().status.state == "down";
  lock.unlock();
  if (down) recorder_.close_if_idle();
  if (!host_.await_end()) return;
  const bool failed = host_.has_failed();
  halt();
  // A file that was played again would give its records twice.
  gboolean live = FALSE;
  g_object_get(branches_.front().source, "live", &live, nullptr);
  const bool local =
      status_.uri.starts_with("file:") || g_file_test(status_.uri.c_str(), G_FILE_TEST_IS_REGULAR) != FALSE;
  finished_ = !failed || live == FALSE || local;
  if (Clock::now() - started_ > kRestarts.longest) retries_ = 0;
  next_start_ = Clock::now() + kRestarts.after(retries_++);
}

void Camera::update_rates() {
  const Clock::time_point now = Clock::now();
  if (now - rated_ < kRatePeriod) return;
  const double seconds = Seconds(now - std::exchange(rated_, now)).count();
  const std::scoped_lock lock(mutex_);
  for (Branch& branch : branches_) {
    const uint64_t results = branch.status.results;
    branch.status.rate =
        static_cast<double>(results - std::exchange(branch.rated_results, results)) / seconds;
  }
}

void Camera::stop() {
  if (!running_) return;
  for (GstElement* output : outputs_) gst::announce_stop(output);
  gst_element_send_event(host_.pipeline(), gst_event_new_eos());
  if (!host_.await_end(kLongestDrain))
    log(fmt::format("{}: its last frames did not finish in time, and are dropped.", config_.name));
  halt();
}

void Camera::on_message(GstMessage* message) {
  const GstMessageType type = message->type;
  if (type == GST_MESSAGE_EOS) {
    const std::scoped_lock lock(mutex_);
    for (Branch& branch : branches_) branch.status.state = branch.status.state == "down" ? "failed" : "ended";
  }
  if (type != GST_MESSAGE_ERROR && type != GST_MESSAGE_WARNING && type != GST_MESSAGE_INFO) return;
  const std::string text = library::text_of(message);
  const bool device_failed = type == GST_MESSAGE_ERROR && has_property(message->src, "device", G_TYPE_STRING);
  const std::string device = device_failed ? text_property(message->src, "device") : "";
  const std::scoped_lock lock(mutex_);
  const auto from = std::ranges::find(branches_, GST_ELEMENT_CAST(message->src), &Branch::source);
  if (type == GST_MESSAGE_ERROR) {
    status_.failed_device = device;
    for (Branch& branch : branches_) branch.status.cause = text;
    log(fmt::format("{} failed: {}", config_.name, text));
  } else if (from != branches_.end()) {
    if (says_down(message)) {
      from->status.state = "down";
      from->status.cause = text;
    }
    log(from->audio ? "The sound of " + text : text);
  } else if (type == GST_MESSAGE_WARNING ||
             !starting_) {  // what a model says as it loads was logged once for all
    log(fmt::format("{}: {}", config_.name, text));
  }
}

/// Decoding frames that inference has no time for would take the processor from it, and slow it further.
gboolean Camera::on_packet(GstElement* /*source*/, GstSample* packet, Branch* branch) {
  Camera& self = *branch->camera;
  if (self.has_events_) self.recorder_.add_packet(packet, branch->is_live());
  const bool late = branch->is_live() && std::ranges::any_of(branch->at_models, [&](const Backlog& frames) {
                      return frames.is_over(self.max_lag_);
                    });
  if (late && !self.warned_of_lag_.exchange(true))
    log(
        fmt::format("{}: inference cannot keep within max-lag, so some video is not decoded. The metrics "
                    "count it as shed.",
                    self.config_.name));
  return gboolean{late};
}

void Camera::on_result(Branch& branch, GstPad* pad, GstBuffer* buffer) {
  const GstClockTime now = gst_util_get_timestamp();
  const GstReferenceTimestampMeta* meta = gst::arrival_meta(buffer);
  branch.last = {meta != nullptr ? meta->timestamp : now,
                 gst::capture_time(buffer).value_or(gst::UtcTime::clock::now())};
  if (!branch.audio) on_frame(branch, pad, buffer);
  if (const AudioResults* sound = find_audio_results(buffer)) {
    for (const AudioWindow& window : sound->windows) on_window(branch, window);
  }

  const std::scoped_lock lock(mutex_);
  StreamStatus& stream = branch.status;
  if (stream.state == "failed") stream.state = "up";
  status_.failed_device.clear();
  ++stream.results;
  stream.age = static_cast<double>(now - branch.last.arrival) / GST_SECOND;
  stream.age_sum += stream.age;
  ++stream.ages.at(std::ranges::lower_bound(kAgeBounds, stream.age) - kAgeBounds.begin());
}

void Camera::on_frame(Branch& branch, GstPad* pad, GstBuffer* buffer) {
  std::shared_ptr<const Picture> picture = std::make_shared<Picture>(
      Picture{gst::BufferPtr(gst_buffer_ref(buffer)), gst::CapsPtr(gst_pad_get_current_caps(pad)), blurs_});
  if (has_events_) recorder_.add_frame(*picture, branch.last.arrival, branch.is_live());
  const FrameResults* results = find_results(buffer);
  // A frame that was not looked at would make the boxes on the page flicker.
  const bool seen =
      results == nullptr || results->inferred || !results->objects.empty() || !results->events.empty();
  {
    const std::scoped_lock lock(mutex_);
    if (seen || !picture_) picture_.swap(picture);  // the old one outlives the lock
    if (seen && results != nullptr) {
      status_.objects.clear();
      for (const Object& object : results->objects) ++status_.objects[object.label];
      status_.zones = results->counts;
    }
  }
  if (results == nullptr) return;
  for (const ZoneEvent& event : results->events) on_zone_event(branch, event);
}

/// Visits have ended with the stream or in an outage. Their times count from the last frame.
void Camera::on_closing(const Branch& branch, const FrameResults& results) {
  for (const ZoneEvent& event : results.events) on_zone_event(branch, event);
  for (const ZoneEvent& event : results.closed) on_zone_event(branch, event);
  const std::scoped_lock lock(mutex_);
  status_.zones = results.counts;
  for (const ZoneEvent& event : results.closed) {
    const auto zone = std::ranges::find(status_.zones, event.zone, &ZoneCount::name);
    if (zone == status_.zones.end() || zone->inside == 0) continue;
    --zone->inside;
    ++zone->out;
  }
}

void Camera::on_zone_event(const Branch& branch, const ZoneEvent& event) {
  const Recorder::Event timed = branch.event(event.type, event.ago);
  list_event(timed.utc, event, recorder_.record(timed, picture()));
}

/// A sound becomes an event only when it ends, which may be minutes later. So its recording begins as soon
/// as it is under way, and is made longer while it lasts.
void Camera::on_window(Branch& branch, const AudioWindow& window) {
  constexpr double kStep = 1;  // seconds
  const auto record = [&](const Recorder::Event& event, bool snapshot) {
    // A file's sound and picture are each read at their own pace, so they cannot be matched.
    return branch.is_live() ? recorder_.record(event, snapshot ? picture() : nullptr) : Recorder::Paths{};
  };
  for (const AudioEvent& event : window.events) {
    const Recorder::Event whole = branch.event(event.type, window.end - event.start, event.end - event.start);
    if (const auto begun = branch.sounds.extract(event.type)) {
      record(branch.event(event.type, window.end - event.end), false);
      list_event(whole.utc, {event.type}, begun.mapped().paths);
    } else {
      list_event(whole.utc, {event.type}, record(whole, true));
    }
  }
  for (const std::string& label : window.active) {
    const auto [sound, fresh] = branch.sounds.try_emplace(label);
    if (!fresh && std::abs(window.end - sound->second.recorded_at) < kStep) continue;
    // From a step back, when it may have begun, until well after the next call.
    const Recorder::Paths paths = record(branch.event(label, kStep, 3 * kStep), fresh);
    if (fresh) sound->second.paths = paths;
    sound->second.recorded_at = window.end;
  }
}

void Camera::list_event(const std::string& utc, const ZoneEvent& event, const Recorder::Paths& paths) {
  const std::scoped_lock lock(mutex_);
  ++status_.event_counts[{event.type, event.zone}];
  status_.events.push_back({utc, event, paths.snapshot, paths.clip});
  if (status_.events.size() > kMaxEvents) status_.events.pop_front();
}

std::string Camera::state() const {
  const std::scoped_lock lock(mutex_);
  const auto is_up = [](const Branch& branch) { return branch.status.state == "up"; };
  return std::ranges::any_of(branches_, is_up) ? "up" : branches_.front().status.state;
}

Camera::Clock::duration Camera::lag() const {
  // A file waits for an output that takes no records, so as to lose none. That is not being stuck.
  const auto is_stalled = [](GstElement* output) { return stats_of(output)["connected"] == 0; };
  if (!branches_.front().is_live() && std::ranges::any_of(outputs_, is_stalled)) return {};
  const std::scoped_lock lock(mutex_);
  Clock::duration longest{};
  // A stage may hold a frame until the next one comes, which during an outage is no fault of its own.
  for (const Branch& branch : branches_) {
    if (branch.status.state != "down") longest = std::max(longest, branch.in_flight->lag());
  }
  return longest;
}

CameraStatus Camera::status() const {
  std::unique_lock lock(mutex_);
  CameraStatus status = status_;
  for (const Branch& branch : branches_) status.streams.push_back(branch.status);
  lock.unlock();
  auto stream = status.streams.begin();
  for (const Branch& branch : branches_) {
    if (stream->state == "up" || stream->state == "ended") stream->cause.clear();
    (stream++)->source = stats_of(branch.source);
  }
  for (const auto& [label, element] : stages_) status.stages[label] = stats_of(element);
  for (GstElement* output : outputs_)
    status.outputs.emplace_back(text_property(output, "uri"), stats_of(output));
  return status;
}

std::shared_ptr<const Picture> Camera::picture() const {
  const std::scoped_lock lock(mutex_);
  return picture_;
}

}  // namespace sluice::run
