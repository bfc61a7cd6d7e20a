#pragma once

#include <chrono>

#include "pipelines/run/fleet.hpp"

namespace sluice::run {

/// If systemd started this process, keeps telling it the service's `health`, and feeds its watchdog. That
/// has a thread of its own, since a call blocks if systemd does not read.
void start_notifying_systemd(std::function<Health()> health);

/// Asks systemd, if it started this process, to allow for a start that goes on only after `pause`.
void extend_systemd_start(std::chrono::seconds pause = {});

}  // namespace sluice::run
