#include "core/media/results/json.hpp"
#include "pipelines/run/history/answers.hpp"
#include "pipelines/run/recording/names.hpp"
#include "pipelines/run/web/routes.hpp"

namespace sluice::run {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr size_t kUsualLimit = 100;
constexpr size_t kMostEvents = 1000;
constexpr size_t kMostCounts = 500'000;
/// A stream must say something, for a client that has gone to be noticed.
constexpr Clock::duration kHeartbeat = 10s;

std::set<std::string> values_in(const Request& request, const char* name) {
  std::set<std::string> values;
  for (auto [item, end] = request.query.equal_range(name); item != end; ++item) {
    if (!item->second.empty()) values.insert(item->second);
  }
  return values;
}

std::optional<EventId> id_in(const std::string& text, const char* name) {
  const std::optional<EventId> id = EventId::parse(text);
  require(id || text.empty(), Cause::bad_setting, "{} must be an event's id", name);
  return id;
}

Response csv(const char* name, std::string text) {
  // Without the mark, Excel would not take it for UTF-8.
  Response response = content("text/csv; charset=utf-8", std::move(text.insert(0, "\xEF\xBB\xBF")));
  response.headers["Content-Disposition"] = fmt::format(R"(attachment; filename="{}.csv")", name);
  return response;
}

/// It is copied into the responses that go on.
class HistoryApi {
 public:
  HistoryApi(History& history, Archive& archive)
      : history_(&history),
        links_{
            [&archive](const std::string& path) { return archive.has(path) ? recording_address(path) : ""; },
            [&archive](const std::string& path) { return archive.is_kept(path); }} {}

  [[nodiscard]] Response events(const Request& request, bool tracks) const {
    const size_t limit = count_in(request, "limit", kUsualLimit, kMostEvents);
    std::vector<StoredEvent> found = page(filter_in(request, tracks), is_newest_first(request),
                                          id_in(request.parameter("after"), "after"), limit + 1);
    const bool has_more = found.size() > limit;
    if (has_more) found.pop_back();
    return content(
        kJsonType,
        fmt::format(
            R"({{"{}":[{}],"next":{}}})", tracks ? "tracks" : "events",
            record_json::listed(found, [&](const StoredEvent& event) { return event_json(event, links_); }),
            has_more ? record_json::quote(found.back().id.text()) : "null"));
  }

  /// Of any length, a page at a time.
  [[nodiscard]] Response events_csv(const Request& request) const {
    auto next = [*this, filter = filter_in(request, false), newest_first = is_newest_first(request),
                 after = std::make_shared<std::optional<EventId>>()]() -> Response::Piece {
      const Calendar calendar = history_->calendar();
      std::string rows;
      for (const StoredEvent& event : page(filter, newest_first, *after, kMostEvents)) {
        rows += event_csv(event, links_, calendar);
        *after = event.id;
      }
      return rows.empty() ? Response::Piece() : rows;
    };
    Response response = csv("events", kEventColumns + next().value_or(""));
    response.next_piece = std::move(next);
    return response;
  }

  /// Server-sent events. They are read back from the file, so a client that is slow or returns misses none.
  [[nodiscard]] Response stream(const Request& request) const {
    struct Position {
      int64_t serial;
      Clock::time_point spoken = Clock::now();
    };
    history_->require_readable();
    const std::string resumed = request.header("last-event-id");
    const std::optional<EventId> after =
        resumed.empty() ? id_in(request.parameter("after"), "after") : id_in(resumed, "Last-Event-ID");
    const auto at = std::make_shared<Position>(
        Position{std::min(after ? after->serial : INT64_MAX, history_->written_serial())});
    Response response = content("text/event-stream", "retry: 1000\n\n");
    response.headers["X-Accel-Buffering"] = "no";  // or nginx would hold the events back
    response.next_piece = [*this, at, filter = filter_in(request, false)] {
      std::string text;
      if (at->serial < history_->written_serial()) {
        for (const StoredEvent& event :
             ask([&](const HistorySearch& search) { return search.since(at->serial, filter, kMostEvents); }))
          text += fmt::format("id: {}\ndata: {}\n\n", event.id.text(), event_json(event, links_));
      }
      if (text.empty() && Clock::now() > at->spoken + kHeartbeat) text = ":\n\n";
      if (!text.empty()) at->spoken = Clock::now();
      return text;
    };
    return response;
  }

  [[nodiscard]] Response counts(const Request& request, bool as_csv) const {
    const Filter filter = filter_in(request, false);
    const bool by_day = choice_in(request, "step", {"hour", "day"}) == 1;
    const Calendar calendar = history_->calendar();
    const Counts found = ask(
        [&](const HistorySearch& search) { return search.counts(filter, calendar, by_day, kMostCounts); });
    return as_csv ? csv("counts", counts_csv(found, calendar))
                  : content(kJsonType, counts_json(found, calendar));
  }

  [[nodiscard]] Response names() const {
    std::map<std::string, std::set<std::string>> names{
        {"cameras", {}}, {"types", {}}, {"zones", {}}, {"labels", {}}};
    for (const auto& [number, kind] : ask([](const HistorySearch& search) { return search.kinds(); })) {
      names["cameras"].insert(kind.camera);
      names["types"].insert(kind.type);
      if (!kind.zone.empty()) names["zones"].insert(kind.zone);
      if (!kind.label.empty()) names["labels"].insert(kind.label);
    }
    return json_response(names);
  }

 private:
  template <class Question>
  [[nodiscard]] std::invoke_result_t<Question, const HistorySearch&> ask(const Question& question) const {
    history_->require_readable();
    try {
      return question(HistorySearch(history_->path()));
    } catch (const Error& error) {
      if (error.cause() != Cause::bad_input) throw;
      history_->report_damage(error.what());
      fail(Cause::cannot_read, "the history is damaged, and is being mended");
    }
  }

  [[nodiscard]] std::vector<StoredEvent> page(const Filter& filter, bool newest_first,
                                              std::optional<EventId> after, size_t most) const {
    return ask([&](const HistorySearch& search) { return search.events(filter, newest_first, after, most); });
  }

  static bool is_newest_first(const Request& request) {
    return choice_in(request, "order", {"newest", "oldest"}) == 0;
  }

  [[nodiscard]] Filter filter_in(const Request& request, bool tracks) const {
    Filter filter{values_in(request, "camera"),
                  tracks ? std::set<std::string>{kTrackSummary} : values_in(request, "type"),
                  values_in(request, "zone"), values_in(request, "label"), values_in(request, "direction")};
    for (const std::string& direction : filter.directions)
      require(direction == "in" || direction == "out", Cause::bad_setting, "direction must be in or out");
    for (const auto& [name, bound] : {std::pair{"from", &filter.from}, {"to", &filter.to}}) {
      if (request.parameter(name).empty()) continue;
      const std::optional<Milliseconds> time = history_->calendar().parse(request.parameter(name));
      if (!time)
        fail(Cause::bad_setting, "{} must be a date or a time, such as 2026-03-29 or 2026-03-29T14:30:00Z",
             name);
      *bound = std::max<Milliseconds>(*time, 0);
    }
    require(filter.from < filter.to, Cause::bad_setting,
            "to must be later than from, since it is itself left out: for one day, give the next");
    return filter;
  }

  History* history_;
  RecordingLinks links_;
};

}  // namespace

Routes history_routes(History& history, Archive& archive) {
  const HistoryApi api(history, archive);
  const auto get = [](std::string_view pattern, std::vector<std::string> parameters, const auto& answer) {
    return Route{"GET", pattern, std::move(parameters), SlowResponse::Lane::history,
                 [answer](const Request& request, const Route::Names& /*names*/) { return answer(request); }};
  };
  const std::vector<std::string> of_counts{"camera", "zone", "label", "from", "to", "step"};
  return {
      get("/api/v1/events",
          {"camera", "zone", "label", "type", "direction", "from", "to", "order", "limit", "after"},
          [api](const Request& request) { return api.events(request, false); }),
      get("/api/v1/events.csv", {"camera", "zone", "label", "type", "direction", "from", "to", "order"},
          [api](const Request& request) { return api.events_csv(request); }),
      get("/api/v1/events/stream", {"camera", "zone", "label", "type", "direction", "after"},
          [api](const Request& request) { return api.stream(request); }),
      get("/api/v1/tracks", {"camera", "label", "from", "to", "order", "limit", "after"},
          [api](const Request& request) { return api.events(request, true); }),
      get("/api/v1/counts", of_counts, [api](const Request& request) { return api.counts(request, false); }),
      get("/api/v1/counts.csv", of_counts,
          [api](const Request& request) { return api.counts(request, true); }),
      get("/api/v1/names", {}, [api](const Request& /*request*/) { return api.names(); }),
  };
}

}  // namespace sluice::run
