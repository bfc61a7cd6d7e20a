#include "pipelines/run/systemd.hpp"

#include <systemd/sd-daemon.h>

#include <utility>

namespace sluice::run {
namespace {

using Clock = std::chrono::steady_clock;

std::string state_of(const Health& health) {
  const std::string& problem = health.fault.empty() ? health.not_ready : health.fault;
  const std::string phase = health.stopping ? "STOPPING=1\n" : health.started ? "READY=1\n" : "";
  return phase + "STATUS=" + (problem.empty() ? "running" : problem);
}

void notify(const std::function<Health()>& get_health) {
  uint64_t watchdog = 0;  // microseconds
  const bool watched = sd_watchdog_enabled(0, &watchdog) > 0;
  std::string told;
  for (Clock::time_point next_feed;; std::this_thread::sleep_for(std::chrono::milliseconds(200))) {
    const Health health = get_health();
    const std::string state = state_of(health);
    if (std::exchange(told, state) != state) sd_notify(0, state.c_str());
    if (!watched || !health.fault.empty() || Clock::now() < next_feed) continue;
    sd_notify(0, "WATCHDOG=1");
    next_feed = Clock::now() + std::chrono::microseconds(watchdog / 4);
  }
}

}  // namespace

void start_notifying_systemd(std::function<Health()> health) {
  if (g_getenv("NOTIFY_SOCKET") != nullptr) std::thread(notify, std::move(health)).detach();
}

void extend_systemd_start(std::chrono::seconds pause) {
  // As long as the unit allows at first, since the models must still be compiled.
  const std::chrono::microseconds time = pause + std::chrono::minutes(10);
  sd_notify(0, ("EXTEND_TIMEOUT_USEC=" + std::to_string(time.count())).c_str());
}

}  // namespace sluice::run
