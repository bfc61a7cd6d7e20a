#include "pipelines/run/history/store.hpp"

#include <algorithm>
#include <array>

#include "core/base/descriptor.hpp"
#include "core/base/errno_cause.hpp"

namespace sluice::run {
namespace {

using Statement = Database::Statement;

constexpr int64_t kApplicationId = 0x534C4853;  // "SLHS"
constexpr int64_t kDeletedAtOnce = 500;

/// A released step never changes: a change to the tables is one more step.
///
/// A search finds its kinds, which are few, and reads each one's events in order of time. So one index serves
/// every combination of filters.
constexpr std::array kMigrations{R"(
  CREATE TABLE kinds(
    id INTEGER PRIMARY KEY, camera TEXT NOT NULL, type TEXT NOT NULL, zone TEXT NOT NULL, label TEXT NOT NULL,
    direction TEXT NOT NULL, UNIQUE(camera, type, zone, label, direction));
  CREATE TABLE events(
    serial INTEGER PRIMARY KEY, time INTEGER NOT NULL, kind INTEGER NOT NULL, details TEXT NOT NULL,
    snapshot TEXT NOT NULL, clip TEXT NOT NULL);
  CREATE INDEX events_by_kind ON events(kind, time);
  CREATE TABLE counters(
    id INTEGER PRIMARY KEY, camera TEXT NOT NULL, zone TEXT NOT NULL, label TEXT NOT NULL,
    inward INTEGER NOT NULL, outward INTEGER NOT NULL, UNIQUE(camera, zone, label));
  CREATE TABLE counts(
    counter INTEGER NOT NULL, hour INTEGER NOT NULL, inward INTEGER NOT NULL, outward INTEGER NOT NULL,
    PRIMARY KEY(counter, hour)) WITHOUT ROWID;
  CREATE TABLE done(task TEXT PRIMARY KEY) WITHOUT ROWID)"};

/// SQLite would let everyone read a file that it makes. Its side files get the mode of this one.
std::string made_private(const std::string& path) {
  const auto made = [&] {
    return Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  };
  g_mkdir_with_parents(path.substr(0, path.rfind('/')).c_str(), S_IRWXU | S_IRGRP | S_IXGRP);
  if (!made() && errno != EEXIST) fail(cause_of_errno(errno, Cause::cannot_write), "{}", g_strerror(errno));
  return path;
}

}  // namespace

HistoryStore::HistoryStore(const std::string& path, IsKept is_kept) : database_(made_private(path)) {
  if (database_.number("PRAGMA page_count") == 0) database_.execute("PRAGMA auto_vacuum = INCREMENTAL");
  database_.migrate(kApplicationId, kMigrations);
  // A commit survives the process. It survives a power cut from the next checkpoint on.
  database_.execute(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST;"
      "PRAGMA wal_autocheckpoint = 100; PRAGMA journal_size_limit = 1000000");
  database_.define("is_kept", std::move(is_kept));
}

bool HistoryStore::is_new() const {
  return database_.number("SELECT count(*) FROM done WHERE task = 'recordings'") == 0;
}

void HistoryStore::add(const Additions& additions, bool first) const {
  database_.transaction([&] {
    Statement add_kind(database_, "INSERT OR IGNORE INTO kinds VALUES(NULL, ?, ?, ?, ?, ?)");
    Statement add_event(database_,
                        "INSERT OR IGNORE INTO events SELECT ?, ?, id, ?, ?, ? FROM kinds"
                        " WHERE camera = ? AND type = ? AND zone = ? AND label = ? AND direction = ?");
    for (const auto& [id, kind, details, snapshot, clip] : additions.events) {
      const auto& [camera, type, zone, label, direction] = kind;
      add_kind.run(camera, type, zone, label, direction);
      add_event.run(id.serial, id.time, details, snapshot, clip, camera, type, zone, label, direction);
    }
    Statement add_total(
        database_,
        "INSERT INTO counters VALUES(NULL, ?1, ?2, ?3, ?4, ?5) ON CONFLICT(camera, zone, label)"
        " DO UPDATE SET inward = inward + ?4, outward = outward + ?5");
    Statement add_count(database_,
                        "INSERT INTO counts SELECT id, ?6, ?4, ?5 FROM counters"
                        " WHERE camera = ?1 AND zone = ?2 AND label = ?3 ON CONFLICT(counter, hour)"
                        " DO UPDATE SET inward = inward + ?4, outward = outward + ?5");
    for (const auto& [key, count] : additions.counts) {
      const auto& [camera, zone, label] = key.first;
      add_total.run(camera, zone, label, count.in, count.out);
      add_count.run(camera, zone, label, count.in, count.out, key.second);
    }
    if (first) database_.execute("INSERT OR IGNORE INTO done VALUES('recordings')");
  });
}

/// Rows come over as far as the first damaged page, from either end of each table.
void HistoryStore::salvage(const std::string& path) const {
  const Database damaged(path);
  damaged.execute("PRAGMA writable_schema = ON");  // it then reads a file that is shorter than it says
  const auto copy = [&](const std::string& query, const std::function<void(Statement&)>& take) {
    try {
      Statement rows(damaged, query.c_str());
      for (bool more = rows.run(); more; more = rows.step()) take(rows);
    } catch (const Error& error) {
      if (error.cause() == Cause::no_space) throw;
    }
  };
  database_.transaction([&] {
    Statement kind(database_, "INSERT OR IGNORE INTO kinds VALUES(?, ?, ?, ?, ?, ?)");
    Statement counter(database_, "INSERT OR IGNORE INTO counters VALUES(?, ?, ?, ?, ?, ?)");
    Statement event(database_,
                    "INSERT OR IGNORE INTO events SELECT ?, ?, id, ?, ?, ? FROM kinds WHERE id = ?");
    Statement count(database_, "INSERT OR IGNORE INTO counts SELECT id, ?, ?, ? FROM counters WHERE id = ?");
    copy("SELECT * FROM kinds", [&](Statement& row) {
      kind.run(row.number(0), row.text(1), row.text(2), row.text(3), row.text(4), row.text(5));
    });
    copy("SELECT * FROM counters", [&](Statement& row) {
      counter.run(row.number(0), row.text(1), row.text(2), row.text(3), row.number(4), row.number(5));
    });
    for (const char* order : {"ASC", "DESC"}) {
      copy(fmt::format("SELECT * FROM events ORDER BY serial {}", order), [&](Statement& row) {
        event.run(row.number(0), row.number(1), row.text(3), row.text(4), row.text(5), row.number(2));
      });
      copy(fmt::format("SELECT * FROM counts ORDER BY counter {0}, hour {0}", order),
           [&](Statement& row) { count.run(row.number(1), row.number(2), row.number(3), row.number(0)); });
    }
    database_.execute("INSERT INTO done SELECT 'recordings' FROM events LIMIT 1");
  });
}

int64_t HistoryStore::last_serial() const { return database_.number("SELECT max(serial) FROM events"); }

std::map<Counter, InAndOut> HistoryStore::totals() const {
  std::map<Counter, InAndOut> totals;
  Statement rows(database_, "SELECT camera, zone, label, inward, outward FROM counters");
  for (bool more = rows.run(); more; more = rows.step())
    totals[{rows.text(0), rows.text(1), rows.text(2)}] = {rows.number(3), rows.number(4)};
  return totals;
}

std::map<Counter, InAndOut> HistoryStore::totals_since(Milliseconds first) const {
  std::map<Counter, InAndOut> totals;
  Statement rows(
      database_,
      "SELECT camera, zone, sum(counts.inward), sum(counts.outward) FROM counters CROSS JOIN counts"
      " ON counter = id WHERE hour >= ? GROUP BY camera, zone");
  for (bool more = rows.run(first); more; more = rows.step())
    totals[{rows.text(0), rows.text(1)}] = {rows.number(2), rows.number(3)};
  return totals;
}

std::map<EventKind, Milliseconds> HistoryStore::outages() const {
  std::map<EventKind, Milliseconds> outages;
  Statement rows(database_,
                 "SELECT camera, type, time FROM kinds CROSS JOIN events WHERE type IN (?, ?) AND serial ="
                 " (SELECT max(serial) FROM events WHERE kind = kinds.id) ORDER BY serial");
  for (const auto& [down, up] : {kCameraOutage, kMainStreamOutage}) {
    for (bool more = rows.run(std::string(down), std::string(up)); more; more = rows.step()) {
      outages[{rows.text(0), down}] = rows.number(2);
      if (rows.text(1) == up) outages.erase({rows.text(0), down});
    }
  }
  return outages;
}

/// Counts say nothing of any one person and take little room, so they go only when no event is left.
bool HistoryStore::trim(Milliseconds oldest, uint64_t most_bytes) const {
  const auto deletes = [&](const char* sql, auto... values) {
    Statement(database_, sql).run(values...);
    return database_.changed_rows() > 0;
  };
  const auto bytes =
      static_cast<uint64_t>(database_.number("SELECT (page_count - freelist_count) * page_size FROM "
                                             "pragma_page_count, pragma_freelist_count, pragma_page_size"));
  const bool deleted =
      deletes(
          "DELETE FROM events WHERE serial IN (SELECT serial FROM kinds CROSS JOIN events ON kind = kinds.id"
          " WHERE time < ? AND NOT (is_kept(snapshot) OR is_kept(clip)) LIMIT ?)",
          oldest, kDeletedAtOnce) ||
      (bytes > most_bytes &&
       (deletes("DELETE FROM events WHERE serial IN (SELECT serial FROM events"
                " WHERE NOT (is_kept(snapshot) OR is_kept(clip)) ORDER BY serial LIMIT ?)",
                kDeletedAtOnce) ||
        deletes("DELETE FROM counts WHERE hour < (SELECT min(hour) FROM counts) + ?", int64_t{86'400'000})));
  if (deleted) database_.execute("PRAGMA incremental_vacuum");
  return deleted;
}

void HistoryStore::checkpoint(bool empties) const {
  database_.execute(empties ? "PRAGMA wal_checkpoint(TRUNCATE)" : "PRAGMA wal_checkpoint(PASSIVE)");
}

}  // namespace sluice::run
