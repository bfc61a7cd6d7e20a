#pragma once

#include <vector>

#include "pipelines/run/history/event.hpp"
#include "pipelines/run/recording/catalogue.hpp"

namespace sluice::run {

/// The events that recordings' names tell of, oldest first, for a history that begins after them. `cameras`
/// are the names that a hashed folder may stand for.
std::vector<StoredEvent> events_in(const std::vector<Catalogue::Entry>& recordings,
                                   const std::vector<std::string>& cameras);

}  // namespace sluice::run
