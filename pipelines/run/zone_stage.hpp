#pragma once

// Heavy: include it only from source files.
#include "core/media/tracking/zones/zone_tables.hpp"
#include "pipelines/run/config.hpp"

#include <sstream>

namespace sluice::run {

inline std::string json_text(const toml::node& node) {
  std::ostringstream text;
  text << toml::json_formatter(node);
  return text.str();
}

inline ClassUse classes_of(const Zone& zone, std::string place) {
  return {
      fmt::format("the {} '{}'", zone.line ? "line" : "zone", zone.name), zone.classes, {std::move(place)}};
}

/// The stage that watches a table's `zone` and `line`. Errors name `origin` and the line.
inline ElementConfig zone_stage(const toml::table& zones, const std::string& origin,
                                const std::string& place) {
  std::ostringstream text;
  text << zones;
  ElementConfig stage{.factory = "sluicezones", .properties = {{"zones", text.str()}}, .place = {place}};
  std::map<bool, size_t> taken;  // of the zones, and of the lines
  for (const Zone& zone : zones_in(zones, origin)) {
    if (const toml::node* classes =
            zones[zone.line ? "line" : "zone"][taken[zone.line]++]["classes"].node()) {
      const auto line = classes->source().begin.line;
      stage.class_uses.push_back(classes_of(zone, line > 0 ? fmt::format("{}:{}", origin, line) : place));
    }
  }
  return stage;
}

}  // namespace sluice::run
