#pragma once

// Heavy: include it only from source files.
#include "core/media/descriptions/toml_text.hpp"
#include "core/media/tracking/zones/zone_config.hpp"

namespace sluice {

/// As parse_zones, for [[zone]] and [[line]] tables that are part of a larger file.
std::vector<Zone> zones_in(const toml::table& tables, const std::string& origin);

}  // namespace sluice
