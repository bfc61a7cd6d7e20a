#include "pipelines/run/camera.hpp"

#include <gst/base/gstbasesrc.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/base/backoff.hpp"
#include "core/base/error.hpp"
#include "elements/base/probe.hpp"
#include "elements/publish/outputs.hpp"
#include "elements/source/signal.hpp"
#include "pipelines/run/secrets.hpp"

namespace sluice::run {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

constexpr Backoff kRestarts{1s, 30s};
constexpr Camera::Clock::duration kLongestDrain = 15s;
constexpr Camera::Clock::duration kRatePeriod = 2s;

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

std::vector<ZoneCount> zones_of(const std::vector<ElementConfig>& stages) {
  std::vector<ZoneCount> all;
  for (const ElementConfig& stage : stages) {
    for (const auto& [key, value] : stage.properties) {
      for (const Zone& zone : zones_named_by(stage.factory, key, value))
        all.push_back({zone.name, zone.line});
    }
  }
  return all;
}

ElementConfig sink() { return {"fakesink", {{"async", "false"}, {"enable-last-sample", "false"}}}; }

}  // namespace

bool Camera::Branch::is_live() const { return gst_base_src_is_live(GST_BASE_SRC(source)) != FALSE; }

Camera::Camera(CameraConfig config, Services& services)
    : config_(std::move(config)),
      stage_configs_(config_.all_stages()),
      zones_(zones_of(stage_configs_)),
      restreamer_(&services.restreamer),
      blurs_(std::ranges::any_of(stage_configs_, blurs)),
      has_events_(std::ranges::any_of(stage_configs_, raises_events)),
      recorder_(config_.name, services.archive, std::ranges::any_of(stage_configs_, alters_picture)),
      events_(config_.name, recorder_, services.history),
      host_(gst::adopt(gst_pipeline_new(nullptr)), [this](GstMessage* message) { on_message(message); }) {
  const auto audio_stages = std::ranges::count_if(stage_configs_, &ElementConfig::audio);
  const bool has_video = audio_stages == 0 || audio_stages < std::ssize(stage_configs_);
  if (has_video) add_branch(false);
  if (audio_stages > 0) add_branch(true);
  if (config_.detect_source && std::ranges::any_of(stage_configs_, alters_picture)) {
    log(fmt::format(
        "{}: a stage changes its picture, so its clips are made of detect-uri's frames, and uri is not read.",
        config_.name));
  } else if (config_.detect_source && has_video && has_events_) {
    add_recorded_stream();
  }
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
  branch.source = append(nullptr, config_.analysed_source());
  branch.status.media = audio ? "audio" : "video";
  const auto set_out = [this, &branch](GstPad* /*pad*/, GstPadProbeInfo* /*info*/) {
    const std::scoped_lock lock(mutex_);
    // After a failure, it is up only once a frame has got through.
    if (branch.status.state != "failed") set_state(branch, "up");
    return GST_PAD_PROBE_OK;
  };
  gst::add_pad_probe(GST_BASE_SRC_PAD(branch.source), GST_PAD_PROBE_TYPE_BUFFER, set_out);

  GstElement* last = add_stages(branch);
  // Before the outputs, so that the events in their records name their recordings.
  gst::add_pad_probe(static_cast<GstPad*>(last->srcpads->data),
                     GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
                     [this, &branch](GstPad* pad, GstPadProbeInfo* info) {
                       on_analysed(branch, pad, info);
                       return GST_PAD_PROBE_OK;
                     });
  for (const ElementConfig& output : config_.outputs) last = outputs_.emplace_back(append(last, output));
  auto* end = static_cast<GstPad*>(append(last, sink())->sinkpads->data);
  branch.in_flight.emplace(GST_BASE_SRC_PAD(branch.source), end);
  gst::add_pad_probe(end, GST_PAD_PROBE_TYPE_BUFFER, [this, &branch](GstPad* /*pad*/, GstPadProbeInfo* info) {
    on_published(branch, GST_PAD_PROBE_INFO_BUFFER(info));
    return GST_PAD_PROBE_OK;
  });
  if (!audio) g_signal_connect(branch.source, "packet", G_CALLBACK(on_packet), &branch);
}

/// Gives the last element.
GstElement* Camera::add_stages(Branch& branch) {
  GstElement* last = branch.source;
  for (const ElementConfig& stage : stage_configs_) {
    if (stage.audio != branch.audio) continue;
    if (branch.audio) last = append(append(last, {"audioconvert"}), {"audioresample"});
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
  return last;
}

void Camera::add_recorded_stream() {
  recorded_source_ = append(nullptr, config_.recorded_source());
  append(recorded_source_, sink());
  status_.recorded = {.media = "video"};
  gst::connect_signal(recorded_source_, "packet", [this](GstSample* packet) -> gboolean {
    recorder_.recorded().add_packet(packet, true);
    const std::scoped_lock lock(mutex_);
    set_recorded_state({});
    return FALSE;
  });
}

void Camera::configure(const Recording& recording) {
  recorder_.configure(recording);
  // A camera is asked for its sound only while the signal has a handler. A voice gives away who it is that
  // the picture hides.
  const bool wants_sound = has_events_ && recording.clips && recording.sound.value_or(!blurs_);
  if (branches_.front().audio || wants_sound == (sound_handler_ != 0)) return;
  GstElement* source = recorded_source_ != nullptr ? recorded_source_ : branches_.front().source;
  if (!wants_sound) return g_signal_handler_disconnect(source, std::exchange(sound_handler_, 0));
  const auto take = +[](GstElement* emitter, GstSample* packet, Recorder* recorder) {
    gst::guarded(emitter, [&] { recorder->add_sound(packet); });
  };
  sound_handler_ = g_signal_connect(source, "sound", G_CALLBACK(take), &recorder_);
}

void Camera::start() {
  if (host_.has_failed()) {
    const std::scoped_lock lock(mutex_);
    ++status_.restarts;
    failing_ = false;
  }
  running_ = starting_ = true;
  started_ = Clock::now();
  host_.start();
  starting_ = false;
}

void Camera::halt() {
  host_.stop();
  running_ = false;
  events_.finish();
  recorder_.finish();
  const std::scoped_lock lock(mutex_);
  for (Branch& branch : branches_) {
    branch.in_flight->clear();
    for (Backlog& frames : branch.at_models) frames.clear();
  }
}

void Camera::tick() {
  update_rates();
  if (!running_ && !finished_ && Clock::now() >= next_start_) start();
  if (!running_) return;
  std::unique_lock lock(mutex_);
  const bool down = branches_.front().status.state == "down";
  const bool recorded_is_down = status_.recorded && status_.recorded->state == "down";
  lock.unlock();
  if (down) recorder_.analysed().close_if_idle();
  if (recorded_is_down) recorder_.recorded().close_if_idle();
  const bool ended = host_.await_end();
  const bool failed = host_.has_failed();
  announce_outages();
  if (!ended) return;
  halt();
  // A file that was played again would give its records twice.
  finished_ = !failed || is_file();
  if (Clock::now() - started_ > kRestarts.longest) retries_ = 0;
  next_start_ = Clock::now() + kRestarts.after(retries_++);
}

bool Camera::is_file() const {
  gboolean live = FALSE;
  g_object_get(branches_.front().source, "live", &live, nullptr);
  return live == FALSE || status_.uri.starts_with("file:") ||
         g_file_test(status_.uri.c_str(), G_FILE_TEST_IS_REGULAR) != FALSE;
}

void Camera::set_state(Branch& branch, const char* state) {
  if (branch.status.state == state || (failing_ && branch.status.state == "failed")) return;
  branch.status.state = state;
  if (&branch != &branches_.front() || branch.status.state == "ended") return;
  state_changes_.push_back(
      {kCameraOutage, branch.status.state == "up" ? "" : without_secrets(branch.status.cause)});
}

void Camera::set_recorded_state(const std::string& cause) {
  const char* state = cause.empty() ? "up" : "down";
  if (status_.recorded && status_.recorded->state == state) return;
  status_.recorded = {.media = "video", .state = state, .cause = cause};
  state_changes_.push_back({kMainStreamOutage, without_secrets(cause)});
}

void Camera::announce_outages() {
  std::unique_lock lock(mutex_);
  const auto changes = std::exchange(state_changes_, {});
  lock.unlock();
  if (changes.empty() || is_file()) return;
  for (const CameraEvents::StateChange& change : changes) {
    const std::optional<ZoneEvent> event = events_.add_state(change);
    if (!event) continue;
    // The sound has outputs of its own, to the same places.
    for (GstElement* output : std::span(outputs_).first(config_.outputs.size()))
      gst::announce_event(output, *event);
  }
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
  announce_outages();
  for (GstElement* output : outputs_) gst::announce_stop(output);
  gst_element_send_event(host_.pipeline(), gst_event_new_eos());
  if (!host_.await_end(kLongestDrain))
    log(fmt::format("{}: its last frames did not finish in time, and are dropped.", config_.name));
  halt();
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
  status.event_counts = events_.counts();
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

CameraSummary Camera::summary() const {
  const std::string current = finished_ ? "down" : state();
  const std::scoped_lock lock(mutex_);
  CameraSummary summary{config_.name, current, status_.objects, zones_, event_picture_};
  for (ZoneCount& zone : summary.zones) {
    const auto now = std::ranges::find(status_.zones, zone.name, &ZoneCount::name);
    if (now != status_.zones.end()) zone.inside = now->inside;
  }
  return summary;
}

}  // namespace sluice::run
