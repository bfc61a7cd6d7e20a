#include "pipelines/run/history/calendar.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/media/records/record.hpp"

namespace sluice::run {
namespace {

constexpr Milliseconds kSecond = 1000;
constexpr Milliseconds kMinute = 60 * kSecond;
constexpr Milliseconds kHour = 60 * kMinute;
constexpr Milliseconds kDay = 24 * kHour;

/// How far into its period a time is, before 1970 too.
Milliseconds into(Milliseconds period, Milliseconds time) { return (time % period + period) % period; }

}  // namespace

std::string utc_text_of(Milliseconds time) {
  return utc_text(std::chrono::system_clock::time_point(std::chrono::milliseconds(time)));
}

Calendar::Calendar(const std::string& name) {
  // GLib would take POSIX's rules too, in which UTC+2 is two hours behind.
  const bool is_name = name.starts_with("Etc/") || name.find_first_of("+0123456789") == std::string::npos;
  GTimeZone* zone = is_name ? g_time_zone_new_identifier(name.c_str()) : nullptr;
  require(zone != nullptr, Cause::bad_setting,
          "there is no time zone '{}': give a name of the tz database, such as Europe/Lisbon or UTC", name);
  zone_.reset(zone, g_time_zone_unref);
}

std::string Calendar::name() const { return g_time_zone_get_identifier(zone_.get()); }

Milliseconds Calendar::on_the_clock(Milliseconds time) const {
  const int interval = g_time_zone_find_interval(zone_.get(), G_TIME_TYPE_UNIVERSAL, time / kSecond);
  return time + kSecond * g_time_zone_get_offset(zone_.get(), interval);
}

Milliseconds Calendar::start_of_hour(Milliseconds time) const {
  return time - into(kHour, on_the_clock(time));
}

/// A day may have 23 or 25 hours, and no midnight or two.
Milliseconds Calendar::start_of_day(Milliseconds time) const {
  const auto midnight = [&](Milliseconds moment) {
    return on_the_clock(moment) - into(kDay, on_the_clock(moment));
  };
  Milliseconds start = start_of_hour(time);
  while (midnight(start - 1) == midnight(time)) start = start_of_hour(start - 1);
  return start;
}

std::string Calendar::text(Milliseconds time) const {
  const Milliseconds offset = (on_the_clock(time) - time) / kMinute;
  const std::string clock = utc_text_of(on_the_clock(time));
  return fmt::format("{}{}{:02}:{:02}", clock.substr(0, clock.find('.')), offset < 0 ? '-' : '+',
                     std::abs(offset) / 60, std::abs(offset) % 60);
}

std::optional<Milliseconds> Calendar::parse(std::string text) const {
  constexpr size_t kDate = std::string_view("2026-01-31").size();
  constexpr size_t kToMinutes = std::string_view("2026-01-31T12:00").size();
  if (text.size() == kDate) text += "T00:00";
  if (text.size() >= kToMinutes && text[kToMinutes - 3] == ':' && text[kToMinutes] != ':')
    text.insert(kToMinutes, ":00");
  // In a query, a + that was not encoded has become a space.
  if (text.size() > kToMinutes) std::replace(text.begin() + kToMinutes, text.end(), ' ', '+');
  g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text.c_str(), zone_.get());
  if (time == nullptr) return std::nullopt;
  return g_date_time_to_unix(time) * kSecond + g_date_time_get_microsecond(time) / 1000;
}

}  // namespace sluice::run
