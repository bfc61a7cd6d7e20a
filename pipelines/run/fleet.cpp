#include "pipelines/run/fleet.hpp"

#include <algorithm>
#include <set>

#include "core/base/error.hpp"
#include "core/runtime/failover/device_list.hpp"
#include "devices/registry.hpp"
#include "elements/publish/outputs.hpp"
#include "pipelines/run/recording/old_events.hpp"
#include "pipelines/run/secrets.hpp"
#include "pipelines/run/trials.hpp"

namespace sluice::run {
namespace {

using namespace std::chrono_literals;
using Clock = CameraThread::Clock;

/// Under the 30 s that Kubernetes gives a pod to stop in.
constexpr auto kLongestStop = 25s;
/// A camera that reconnects, or a pipeline that restarts, within this does not show in the probes.
constexpr auto kProbeGrace = 5s;

bool is_active(const std::shared_ptr<CameraThread>& thread) { return thread->vitals().active; }

/// False if one of them still runs at the deadline.
bool await_end(const std::vector<std::shared_ptr<CameraThread>>& threads, Clock::time_point deadline) {
  while (std::ranges::any_of(threads, is_active)) {
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(10ms);
  }
  return true;
}

bool is_stuck(const CameraThread::Vitals& vitals, std::chrono::duration<double> watchdog) {
  if (!vitals.active) return false;
  const Clock::duration busy = Clock::now() - vitals.seen;
  return vitals.stopping ? busy > kLongestStop
                         : vitals.lag > watchdog || (busy > kLongestStop && busy > watchdog);
}

/// Each broker output's spool and stream, in the file's order.
auto spool_claims(const Config& config) {
  std::vector<std::pair<std::string, std::string>> claims;
  const auto add = [&](const ElementConfig& element, const std::string& stream) {
    if (element.factory == "sluicepublish" && gst::names_broker(element.properties.at("uri")))
      claims.emplace_back(element.properties.at("spool"), stream);
  };
  for (const CameraConfig& camera : config.cameras) {
    for (const ElementConfig& stage : camera.stages) add(stage, camera.name);
    for (const ElementConfig& output : camera.outputs) add(output, camera.name);
  }
  return claims;
}

void add_totals(ZoneCount& zone, const std::string& camera, const std::map<Counter, InAndOut>& totals) {
  for (auto total = totals.lower_bound({camera, zone.name});
       total != totals.end() && total->first.camera == camera && total->first.zone == zone.name; ++total) {
    zone.in += static_cast<uint64_t>(total->second.in);
    zone.out += static_cast<uint64_t>(total->second.out);
  }
}

void hide_secrets(CameraStatus& camera) {
  camera.uri = without_secrets(camera.uri);
  for (StreamStatus& stream : camera.streams) stream.cause = without_secrets(stream.cause);
  if (camera.recorded) camera.recorded->cause = without_secrets(camera.recorded->cause);
  for (auto& [uri, stats] : camera.outputs) uri = without_secrets(uri);
}

}  // namespace

Fleet::Fleet(const std::string& state_dir, Shard shard)
    : shard_(shard), services_{Archive(state_dir + "/recordings"), History(state_dir + "/history.db"), {}} {}

void Fleet::watch(const std::string& devices) {
  if (members_.contains(devices)) return;
  const std::shared_ptr<Device> device = open_device(devices);
  watches_.push_back(watch_device(device, [this](const DeviceEvent& event) {
    const std::scoped_lock lock(mutex_);
    devices_up_[event.device] = event.up;
  }));
  const auto& members = device->traits().members;
  const std::scoped_lock lock(mutex_);
  for (const auto& member : members.empty() ? std::vector{device} : members) {
    members_[devices].push_back(member->name());
    devices_up_.emplace(member->name(), true);
  }
}

void Fleet::check(const Config& config) {
  Trials trials([this](const std::string& devices) { watch(devices); });
  if (config.cameras.empty()) trials.check_stages(config.usual);
  std::vector<std::string> own;
  for (const CameraConfig& camera : config.cameras) {
    if (!shard_.takes(camera.name)) continue;
    trials.check(camera);
    const Camera linked(camera, services_);
    own.push_back(camera.name);
  }
  fmt::print("The file is valid. Cameras: {}.\n", config.cameras.size());
  if (shard_.count == 1) return;
  fmt::print("This worker takes {}:\n", own.size());
  for (const std::string& name : own) fmt::print("  {}\n", name);
}

void Fleet::apply(const Config& config, const std::function<void()>& commit) {
  std::map<std::string, std::shared_ptr<CameraThread>> running;
  for (const auto& thread : cameras()) running[thread->camera().config().name] = thread;
  Trials trials([this](const std::string& devices) { watch(devices); });
  // Or a mistake in the stages would show only when the first camera is added.
  if (config.cameras.empty()) trials.check_stages(config.usual);
  Cameras next;
  for (const CameraConfig& camera : config.cameras) {
    if (!shard_.takes(camera.name)) continue;
    if (const auto old = running[camera.name]; old && old->camera().config() == camera) {
      next.push_back(old);
      continue;
    }
    trials.check(camera);
    next.push_back(std::make_shared<CameraThread>(camera, services_));
  }
  commit();

  Cameras leaving = cameras();
  const std::set staying(next.begin(), next.end());
  const size_t kept = std::erase_if(leaving, [&](const auto& thread) { return staying.contains(thread); });
  // First, since a V4L2 device or a spool has one user at a time.
  retire(leaving);
  for (const std::string& line : gst::reassign_spools(config.spool_dir(), spool_claims(config))) log(line);
  configure_services(config);
  for (const auto& thread : next) thread->camera().configure(config.recording);
  std::unique_lock lock(mutex_);
  if (stopping_) return;
  watchdog_ = std::chrono::duration<double>(config.watchdog);
  cameras_ = next;
  lock.unlock();
  for (const auto& thread : next) thread->start();
  announce(config);
  lock.lock();
  started_ = true;
  log(fmt::format("Cameras: {} started, {} stopped, {} unchanged.", next.size() - kept, leaving.size(),
                  kept));
}

void Fleet::configure_services(const Config& config) {
  std::vector<std::string> names;
  for (const CameraConfig& camera : config.cameras) {
    if (shard_.takes(camera.name)) names.push_back(camera.name);
  }
  Archive& archive = services_.archive;
  archive.set_limits(config.recording.quota, config.recording.days);
  services_.history.configure(config.history);
  services_.history.start({.is_kept = [&archive](const std::string& path) { return archive.is_kept(path); },
                           .earlier_events =
                               [&archive, names, start = milliseconds_of(std::chrono::system_clock::now())] {
                                 std::vector<StoredEvent> events =
                                     events_in(archive.list({}, {}, false, SIZE_MAX), names);
                                 // If the history could not be made at once, this run's are waiting for it.
                                 std::erase_if(events, [&](const StoredEvent& event) {
                                   return event.id.time >= start &&
                                          event.id.time <= milliseconds_of(std::chrono::system_clock::now());
                                 });
                                 return events;
                               }});
  services_.restreamer.configure({names.begin(), names.end()}, config.token);
}

void Fleet::announce(const Config& config) {
  if (announced_ == config.home_assistant) return;
  announcer_.reset();
  announced_.reset();
  if (!config.home_assistant) return;
  try {
    announcer_ =
        announce_to_home_assistant(*config.home_assistant, config.state_dir, [this] { return summaries(); });
    announced_ = config.home_assistant;
  } catch (const Error& error) {
    log(fmt::format("Home Assistant is told nothing: {}", error.what()));
  }
}

std::vector<CameraSummary> Fleet::summaries() const {
  const History::State history = services_.history.state();
  std::vector<CameraSummary> all;
  for (const auto& thread : cameras()) {
    if (std::ranges::none_of(thread->camera().config().outputs, &ElementConfig::home_assistant)) continue;
    CameraSummary& camera = all.emplace_back(thread->camera().summary());
    for (ZoneCount& zone : camera.zones) add_totals(zone, camera.name, history.totals);
    camera.knows_totals = history.readable;
  }
  return all;
}

/// One that hangs is left behind, and fails the health probe.
void Fleet::retire(const Cameras& leaving) {
  for (const auto& thread : leaving) thread->stop();
  await_end(leaving, Clock::now() + kLongestStop);
  Cameras earlier;  // so that none is destroyed under the lock
  const std::scoped_lock lock(mutex_);
  earlier = retired_;
  retired_.insert(retired_.end(), leaving.begin(), leaving.end());
  std::erase_if(retired_, std::not_fn(is_active));
}

bool Fleet::stop() {
  const Clock::time_point deadline = Clock::now() + kLongestStop;
  std::unique_lock lock(mutex_);
  stopping_ = true;
  Cameras all = cameras_;
  all.insert(all.end(), retired_.begin(), retired_.end());
  lock.unlock();
  for (const auto& thread : all) thread->stop();
  const bool ended = await_end(all, deadline);
  const auto left = [&] {
    return std::chrono::ceil<std::chrono::milliseconds>(deadline + 1s - Clock::now());
  };
  const bool remembered = services_.history.flush(left());
  return services_.archive.flush(left()) && remembered && ended;
}

void Fleet::note_reload(const std::string& error) {
  const std::scoped_lock lock(mutex_);
  ++reloads_;
  reload_error_ = without_secrets(error);
}

Fleet::Cameras Fleet::cameras() const {
  const std::scoped_lock lock(mutex_);
  return cameras_;
}

bool Fleet::is_finished() const {
  const std::scoped_lock lock(mutex_);
  return started_ && !cameras_.empty() &&
         std::ranges::all_of(cameras_, [](const auto& thread) { return thread->camera().is_finished(); });
}

Health Fleet::health() const {
  const std::scoped_lock lock(mutex_);
  const Clock::time_point lately = Clock::now() - kProbeGrace;
  bool stuck =
      std::ranges::any_of(retired_, [&](const auto& old) { return is_stuck(old->vitals(), watchdog_); });
  size_t wanted = 0;
  size_t idle = 0;
  size_t failed = 0;
  for (const auto& thread : cameras_) {
    const CameraThread::Vitals vitals = thread->vitals();
    stuck = stuck || is_stuck(vitals, watchdog_);
    if (thread->camera().is_finished()) continue;
    ++wanted;
    if (!vitals.active || vitals.stopping) continue;  // a reload is replacing it
    idle += vitals.last_able < lately ? 1 : 0;
    failed += vitals.failed_since && *vitals.failed_since < lately ? 1 : 0;
  }
  const auto all = [&](size_t count) { return wanted > 0 && count == wanted; };
  return {.started = started_,
          .stopping = stopping_,
          .fault = stuck         ? "stuck"
                   : all(failed) ? "every camera's pipeline has failed"
                                 : "",
          .not_ready = stopping_   ? "stopping"
                       : !started_ ? "starting"
                       : all(idle) ? "no camera is up"
                                   : ""};
}

Status Fleet::status() const {
  Status status{.recordings = services_.archive.counts(), .history = services_.history.state()};
  const Cameras all = cameras();
  for (const auto& thread : all) hide_secrets(status.cameras.emplace_back(thread->camera().status()));
  for (const CameraStatus& camera : status.cameras) {
    for (const auto& [uri, stats] : camera.outputs) {
      // Elements on one broker all give their connection's numbers; on a file, each gives its own.
      Stats& merged = status.outputs[uri];
      for (const auto& [key, value] : stats) {
        merged[key] = key == "published" && !gst::names_broker(uri) ? merged[key] + value
                                                                    : std::max(merged[key], value);
      }
    }
  }
  const std::scoped_lock lock(mutex_);
  for (size_t index = 0; index < all.size(); ++index) {
    for (const ElementConfig& stage : all[index]->camera().config().stages) {
      const std::string devices = device_of(stage);
      if (devices.empty()) continue;
      for (const std::string& name : members_.at(devices)) {
        bool& up = status.devices.emplace(name, devices_up_.at(name)).first->second;
        up = up && status.cameras[index].failed_device != devices;
      }
    }
  }
  status.reloads = reloads_;
  status.reload_error = reload_error_;
  return status;
}

std::shared_ptr<const Picture> Fleet::picture(const std::string& camera) const {
  for (const auto& thread : cameras()) {
    if (thread->camera().config().name == camera) return thread->camera().picture();
  }
  return nullptr;
}

}  // namespace sluice::run
