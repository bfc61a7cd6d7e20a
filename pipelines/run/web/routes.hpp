#pragma once

#include "pipelines/run/site.hpp"
#include "pipelines/run/web/route.hpp"

// All that is served. openapi.json describes what lies under /api.

namespace sluice::run {

/// Events, tracks and counts.
Routes history_routes(History& history, Archive& archive);
Routes recording_routes(Archive& archive);
Routes camera_routes(Site& site);
/// The metrics, and what the page shows of the present.
Routes status_routes(Fleet& fleet, const Site& site, std::function<bool()> has_token);

}  // namespace sluice::run
