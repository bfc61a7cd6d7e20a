#pragma once

#include <glib.h>

#include <chrono>
#include <memory>
#include <optional>
#include <string>

namespace sluice::run {

/// UTC, since 1970.
using Milliseconds = int64_t;

inline Milliseconds milliseconds_of(std::chrono::system_clock::time_point time) {
  return std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch()).count();
}

/// As records give a time.
std::string utc_text_of(Milliseconds time);

/// The hours and days of a site's time zone.
class Calendar {
 public:
  /// Of the system's zone.
  Calendar() : zone_(g_time_zone_new_local(), g_time_zone_unref) {}
  /// `name` is such as "Europe/Lisbon". Fails if there is no such zone.
  explicit Calendar(const std::string& name);

  [[nodiscard]] std::string name() const;
  [[nodiscard]] Milliseconds start_of_hour(Milliseconds time) const;
  [[nodiscard]] Milliseconds start_of_day(Milliseconds time) const;
  /// Such as "2026-03-29T03:00:00+02:00".
  [[nodiscard]] std::string text(Milliseconds time) const;
  /// Takes a date, or a date and a time, as ISO 8601 writes them. One without an offset is of this zone.
  [[nodiscard]] std::optional<Milliseconds> parse(std::string text) const;

 private:
  /// What the zone's clocks show then, counted as UTC is.
  [[nodiscard]] Milliseconds on_the_clock(Milliseconds time) const;

  std::shared_ptr<GTimeZone> zone_;
};

}  // namespace sluice::run
