#include "pipelines/run/history/search.hpp"

#include <algorithm>

namespace sluice::run {
namespace {

using Statement = Database::Statement;

bool allows(const std::set<std::string>& wanted, const std::string& value) {
  return wanted.empty() || wanted.contains(value);
}

}  // namespace

bool Filter::takes(const Counter& counter) const {
  return allows(cameras, counter.camera) && allows(zones, counter.zone) && allows(labels, counter.label);
}

bool Filter::takes(const EventKind& kind) const {
  return allows(cameras, kind.camera) && allows(zones, kind.zone) && allows(labels, kind.label) &&
         allows(directions, kind.direction) &&
         (types.empty() ? kind.type != kTrackSummary : types.contains(kind.type));
}

HistorySearch::HistorySearch(const std::string& path) : database_(path) {
  database_.execute("PRAGMA query_only = ON; BEGIN");
  Statement rows(database_, "SELECT id, camera, type, zone, label, direction FROM kinds");
  for (bool more = rows.run(); more; more = rows.step())
    kinds_[rows.number(0)] = {rows.text(1), rows.text(2), rows.text(3), rows.text(4), rows.text(5)};
}

StoredEvent HistorySearch::event_in(const Statement& row) const {
  return {{row.number(1), row.number(0)}, kinds_.at(row.number(2)), row.text(3), row.text(4), row.text(5)};
}

/// Each kind's events are read only as far as they beat those that have been found.
std::vector<StoredEvent> HistorySearch::events(const Filter& filter, bool newest_first,
                                               std::optional<EventId> after, size_t most) const {
  const auto precedes = [&](const EventId& one, const EventId& other) {
    return newest_first ? other < one : one < other;
  };
  Milliseconds first = filter.from;
  Milliseconds last = filter.to - 1;
  if (after && newest_first) last = std::min(last, after->time);
  if (after && !newest_first) first = std::max(first, after->time);
  Statement rows(database_,
                 fmt::format("SELECT time, serial FROM events WHERE kind = ? AND time BETWEEN ? AND ?"
                             " ORDER BY time {0}, serial {0}",
                             newest_first ? "DESC" : "ASC")
                     .c_str());
  std::set<EventId, decltype(precedes)> best(precedes);
  for (const auto& [number, kind] : kinds_) {
    if (!filter.takes(kind)) continue;
    for (bool more = rows.run(number, first, last); more; more = rows.step()) {
      const EventId id{rows.number(0), rows.number(1)};
      if (after && !precedes(*after, id)) continue;
      if (best.size() == most && !precedes(id, *best.rbegin())) break;
      best.insert(id);
      if (best.size() > most) best.erase(std::prev(best.end()));
    }
  }
  std::vector<StoredEvent> events;
  Statement row(database_, "SELECT serial, time, kind, details, snapshot, clip FROM events WHERE serial = ?");
  for (const EventId& id : best) {
    if (row.run(id.serial)) events.push_back(event_in(row));
  }
  return events;
}

std::vector<StoredEvent> HistorySearch::since(int64_t& serial, const Filter& filter, size_t most) const {
  std::vector<StoredEvent> events;
  Statement rows(database_,
                 "SELECT serial, time, kind, details, snapshot, clip FROM events WHERE serial > ? ORDER BY "
                 "serial LIMIT ?");
  for (bool more = rows.run(serial, static_cast<int64_t>(most)); more; more = rows.step()) {
    StoredEvent event = event_in(rows);
    serial = event.id.serial;
    if (filter.takes(event.kind)) events.push_back(std::move(event));
  }
  return events;
}

Counts HistorySearch::counts(const Filter& filter, const Calendar& calendar, bool by_day, size_t most) const {
  constexpr Milliseconds kLongestDay = Milliseconds{26} * 3'600'000;
  std::map<Milliseconds, Milliseconds> days;  // by hour
  const auto start_of = [&](Milliseconds hour) {
    if (!by_day) return hour;
    const auto [day, fresh] = days.try_emplace(hour);
    return fresh ? day->second = calendar.start_of_day(hour) : day->second;
  };
  const Milliseconds first =
      by_day ? calendar.start_of_day(filter.from) : calendar.start_of_hour(filter.from);
  const Milliseconds end = by_day && filter.to < Filter{}.to ? filter.to + kLongestDay : filter.to;

  Counts counts;
  Statement counters(database_, "SELECT id, camera, zone, label FROM counters ORDER BY camera, zone, label");
  Statement hours(
      database_,
      "SELECT hour, inward, outward FROM counts WHERE counter = ? AND hour >= ? AND hour < ? ORDER BY hour");
  for (bool another = counters.run(); another; another = counters.step()) {
    Counter counter{counters.text(1), counters.text(2), counters.text(3)};
    if (!filter.takes(counter)) continue;
    const size_t index = counts.counters.size();
    counts.counters.push_back(std::move(counter));
    for (bool more = hours.run(counters.number(0), first, end); more; more = hours.step()) {
      const Milliseconds start = start_of(hours.number(0));
      if (start >= filter.to) break;
      if (counts.rows.empty() || counts.rows.back().counter != index || counts.rows.back().start != start)
        counts.rows.push_back({start, index, {}});
      counts.rows.back().count += {hours.number(1), hours.number(2)};
      require(counts.rows.size() <= most, Cause::bad_setting,
              "that is over {} rows: ask for a shorter time, for fewer cameras, or by day", most);
    }
  }
  std::ranges::stable_sort(counts.rows, {}, &Counts::Row::start);
  return counts;
}

}  // namespace sluice::run
