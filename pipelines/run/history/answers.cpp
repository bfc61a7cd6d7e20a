#include "pipelines/run/history/answers.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/media/records/csv.hpp"
#include "core/media/results/json.hpp"

namespace sluice::run {
namespace {

using record_json::quote;

/// A month of a site's counts is many rows of few times and counters, so each of those is formatted once.
/// `parts` stand before a row's time, its counter, its two numbers, and its end.
std::string rows_of(const Counts& counts, const Calendar& calendar,
                    const std::array<std::string_view, 5>& parts, std::string (*name)(const Counter&)) {
  std::vector<std::string> names;
  for (const Counter& counter : counts.counters) names.push_back(name(counter));
  std::string text;
  text.reserve(counts.rows.size() * 128);
  std::optional<Milliseconds> last;
  std::string time;
  for (const Counts::Row& row : counts.rows) {
    if (last != row.start) time = calendar.text(row.start);
    last = row.start;
    text.append(parts[0]).append(time).append(parts[1]).append(names[row.counter]);
    text.append(parts[2]).append(fmt::format_int(row.count.in).c_str());
    text.append(parts[3]).append(fmt::format_int(row.count.out).c_str()).append(parts[4]);
  }
  return text;
}

}  // namespace

std::string event_json(const StoredEvent& event, const RecordingLinks& links) {
  const EventKind& kind = event.kind;
  std::string text = fmt::format(R"({{"id":"{}","time":"{}","camera":{},"type":{})", event.id.text(),
                                 utc_text_of(event.id.time), quote(kind.camera), quote(kind.type));
  const auto add = [&](const char* key, const std::string& value) {
    if (!value.empty()) text += fmt::format(R"(,"{}":{})", key, quote(value));
  };
  add("zone", kind.zone);
  add("label", kind.label);
  add("direction", kind.direction);
  add("snapshot", links.address(event.snapshot));
  add("clip", links.address(event.clip));
  if (links.is_kept(event.snapshot) || links.is_kept(event.clip)) text += R"(,"kept":true)";
  return text + (event.details.size() > 2 ? "," + event.details.substr(1) : "}");
}

std::string event_csv(const StoredEvent& event, const RecordingLinks& links, const Calendar& calendar) {
  const nlohmann::json details = nlohmann::json::parse(event.details);
  const auto number = [&](const char* key) { return details.contains(key) ? details[key].dump() : ""; };
  const auto& [camera, type, zone, label, direction] = event.kind;
  return fmt::format("{},{},{},{},{},{},{},{},{},{},{},{},{},{}\r\n", csv_cell(event.id.text()),
                     utc_text_of(event.id.time), calendar.text(event.id.time), csv_cell(camera),
                     csv_cell(type), csv_cell(zone), csv_cell(label), direction, number("track"),
                     number("seconds"), csv_cell(details.value("reason", "")),
                     csv_cell(details.value("text", "")), csv_cell(links.address(event.snapshot)),
                     csv_cell(links.address(event.clip)));
}

std::string counts_json(const Counts& counts, const Calendar& calendar) {
  const auto name = [](const Counter& counter) {
    return fmt::format(R"("camera":{},"zone":{},"label":{})", quote(counter.camera), quote(counter.zone),
                       quote(counter.label));
  };
  std::string rows =
      rows_of(counts, calendar, {R"({"time":")", R"(",)", R"(,"in":)", R"(,"out":)", "},"}, name);
  if (!rows.empty()) rows.pop_back();
  return std::move(rows.insert(0, R"({"counts":[)").append("]}"));
}

std::string counts_csv(const Counts& counts, const Calendar& calendar) {
  const auto name = [](const Counter& counter) {
    return fmt::format("{},{},{}", csv_cell(counter.camera), csv_cell(counter.zone), csv_cell(counter.label));
  };
  return "time,camera,zone,label,in,out\r\n" + rows_of(counts, calendar, {"", ",", ",", ",", "\r\n"}, name);
}

}  // namespace sluice::run
