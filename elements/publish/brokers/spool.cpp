#include "elements/publish/brokers/spool.hpp"

#include <fcntl.h>
#include <glib.h>
#include <sqlite3.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "elements/publish/brokers/salvage.hpp"

namespace sluice::brokers {
namespace {

constexpr int64_t kApplicationId = 0x534C5350;  // "SLSP"
constexpr int64_t kVersion = 1;
constexpr size_t kCheckedAtOnce = 1 << 20;
constexpr int kStepsPerHeartbeat = 500;
/// The reserve goes in small steps, since whatever filled the disk takes what is left over.
constexpr uint64_t kLeastRelease = 64 << 10;

class DiskFull : public Error {
 public:
  using Error::Error;
};

/// Closing a database copies its write-ahead log into it, unless told not to.
void leave_untouched(sqlite3* database, bool untouched) {
  sqlite3_db_config(database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, untouched ? 1 : 0, nullptr);
}

[[noreturn]] void fail_as_damaged(sqlite3* database, const std::string& cause) {
  leave_untouched(database, true);
  throw SpoolDamaged(cause);
}

void check(sqlite3* database, int code) {
  if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) return;
  if (code == SQLITE_BUSY) throw SpoolTaken("it is in use by another process");
  const int number = code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(database) : 0;
  const std::string cause = number != 0 ? g_strerror(number) : sqlite3_errmsg(database);
  if (code == SQLITE_FULL || number == ENOSPC || number == EDQUOT) throw DiskFull(cause);
  // The statements are fixed, so one that does not fit the schema or the rows shows damage too.
  const int detail = sqlite3_extended_errcode(database);
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR || code == SQLITE_CONSTRAINT ||
      code == SQLITE_TOOBIG || detail == SQLITE_IOERR_READ || detail == SQLITE_IOERR_SHORT_READ) {
    fail_as_damaged(database, cause);
  }
  fail("{}", cause);
}

class Statement {
 public:
  Statement(sqlite3* database, const char* sql) : database_(database) {
    check(database, sqlite3_prepare_v2(database, sql, -1, &statement_, nullptr));
  }
  ~Statement() { sqlite3_finalize(statement_); }
  Statement(const Statement&) = delete;
  Statement& operator=(const Statement&) = delete;

  /// Runs it from the start, up to its first row. Returns whether there is one.
  template <class... Values>
  bool run(const Values&... values) {
    sqlite3_reset(statement_);
    [[maybe_unused]] int place = 0;
    (bind(++place, values), ...);
    return step();
  }

  /// Goes on to the next row. Returns whether there is one.
  bool step() {
    const int code = sqlite3_step(statement_);
    check(database_, code);
    return code == SQLITE_ROW;
  }

  [[nodiscard]] int64_t number(int column) const { return sqlite3_column_int64(statement_, column); }

  [[nodiscard]] std::string bytes(int column) const {
    const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
    return {data, data + sqlite3_column_bytes(statement_, column)};
  }

 private:
  void bind(int place, uint64_t value) {
    check(database_, sqlite3_bind_int64(statement_, place, static_cast<int64_t>(value)));
  }
  void bind(int place, const std::string& value) {
    check(database_, sqlite3_bind_blob64(statement_, place, value.data(), value.size(), SQLITE_STATIC));
  }

  sqlite3* database_;
  sqlite3_stmt* statement_ = nullptr;
};

/// SQLite would let everyone read a file that it makes. Its side files get the mode of this one.
void make_file(const std::string& path) {
  const Descriptor made(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!made && errno != EEXIST) fail("{}", g_strerror(errno));
}

void hide_from_others(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) == 0 && (status.st_mode & S_IRWXO) != 0)
    chmod(path.c_str(), status.st_mode & (S_IRWXU | S_IRWXG));
}

/// SQLite discards a write-ahead log without a word if its header is wrong or its database is empty.
void check_files(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return;
  if (!S_ISREG(status.st_mode)) throw SpoolTaken("it is not a regular file");
  const std::string header = Descriptor::open_to_read(path + "-wal").read(0, 32);
  if (header.empty()) return;
  if (status.st_size == 0) throw SpoolDamaged("it is empty, but its write-ahead log is not");
  if (!header.starts_with("\x37\x7F\x06")) throw SpoolDamaged("its write-ahead log has no header");
}

}  // namespace

void Spool::Close::operator()(sqlite3* database) const { sqlite3_close(database); }

Spool::Spool(std::string path, Heartbeat heartbeat, bool thorough)
    : path_(std::move(path)), heartbeat_(std::move(heartbeat)) {
  if (!path_.empty()) {
    make_file(path_);
    check_files(path_);
  }
  open();
  check_format(thorough);
  hide_from_others(path_);
  hide_from_others(path_ + "-wal");
  run("PRAGMA journal_mode = WAL");
  run("PRAGMA synchronous = FULL");
  run("PRAGMA wal_autocheckpoint = 256");
  run("PRAGMA journal_size_limit = 2097152");
  run("PRAGMA secure_delete = OFF");
  // Takes the lock, which this mode never gives back.
  run("BEGIN EXCLUSIVE");
  run("COMMIT");
  extent_.bytes = bytes_used();
  leave_untouched(database_.get(), false);
}

void Spool::open() {
  sqlite3* database = nullptr;
  const int code = sqlite3_open(path_.empty() ? ":memory:" : path_.c_str(), &database);
  database_.reset(database);
  check(database, code);
  if (sqlite3_db_readonly(database, "main") != 0) throw SpoolTaken("it is read-only");
  leave_untouched(database, true);
  const auto beat = [](void* heartbeat) noexcept {
    (*static_cast<Heartbeat*>(heartbeat))();
    return 0;
  };
  if (heartbeat_) sqlite3_progress_handler(database, kStepsPerHeartbeat, beat, &heartbeat_);

  run("PRAGMA locking_mode = EXCLUSIVE");
  if (run("SELECT count(*) FROM sqlite_master") != 0 || run("PRAGMA application_id") != 0) return;
  // The file then shrinks as a backlog goes.
  run("PRAGMA auto_vacuum = FULL");
  run("BEGIN");
  run(fmt::format("PRAGMA application_id = {}", kApplicationId));
  run(fmt::format("PRAGMA user_version = {}", kVersion));
  run("CREATE TABLE records (number INTEGER PRIMARY KEY, stream BLOB NOT NULL, payload BLOB NOT NULL)");
  run("COMMIT");
}

void Spool::check_format(bool thorough) {
  if (run("PRAGMA application_id") != kApplicationId) throw SpoolTaken("it is another program's database");
  if (const int64_t version = run("PRAGMA user_version"); version != kVersion) {
    throw SpoolTaken(
        fmt::format("its format is version {}, and this release reads version {}", version, kVersion));
  }
  // Unlike count(*), this steps through the rows, so the heartbeat goes on.
  const int64_t count = run("SELECT count(number + 0) FROM records");
  const int64_t first = run("SELECT coalesce(min(number), 1) FROM records");
  const int64_t last = run("SELECT max(number) FROM records");
  if (first <= 0 || last < 0 || last - first != count - 1) throw SpoolDamaged("records are missing");
  extent_ = {.removed = static_cast<uint64_t>(first - 1), .last = static_cast<uint64_t>(last)};
  for (uint64_t after = extent_.removed; thorough && after < extent_.last;)
    after = read(after, kCheckedAtOnce).back().number;
}

int64_t Spool::run(const std::string& sql) const {
  Statement statement(database_.get(), sql.c_str());
  return statement.run() ? statement.number(0) : 0;
}

uint64_t Spool::bytes_used() const {
  return static_cast<uint64_t>((run("PRAGMA page_count") - run("PRAGMA freelist_count")) *
                               run("PRAGMA page_size"));
}

std::vector<Message> Spool::read(uint64_t after, size_t most_bytes) const {
  Statement select(database_.get(),
                   "SELECT number, stream, payload FROM records WHERE number > ? ORDER BY 1");
  std::vector<Message> messages;
  size_t bytes = 0;
  for (after = std::max(after, extent_.removed); after < extent_.last && bytes < most_bytes; ++after) {
    const bool found = messages.empty() ? select.run(after) : select.step();
    if (!found || static_cast<uint64_t>(select.number(0)) != after + 1)
      fail_as_damaged(database_.get(), "records are missing");
    messages.push_back({after + 1, select.bytes(1), select.bytes(2)});
    if (!is_intact(messages.back())) fail_as_damaged(database_.get(), "a record is garbled");
    bytes += messages.back().size();
  }
  return messages;
}

void Spool::update(uint64_t done, std::span<const Message> messages, uint64_t most_bytes) {
  for (uint64_t release = kLeastRelease;; release *= 2) {
    try {
      commit(done, messages, most_bytes);
      return;
    } catch (const DiskFull&) {
      if (!reserve_ || !reserve_->release(release)) throw;
    }
  }
}

void Spool::commit(uint64_t done, std::span<const Message> messages, uint64_t most_bytes) {
  Extent next{.removed = std::max(extent_.removed, done), .last = std::max(extent_.last, done)};
  try {
    Statement remove(database_.get(), "DELETE FROM records WHERE number <= ?");
    Statement insert(database_.get(), "INSERT INTO records VALUES (?, ?, ?)");
    run("BEGIN");
    remove.run(next.removed);
    for (const Message& message : messages) insert.run(++next.last, message.stream, message.payload);
    while ((next.bytes = bytes_used()) > most_bytes && next.count() > 0) remove.run(++next.removed);
    run("COMMIT");
  } catch (const Error&) {
    // SQLite may have done so already.
    sqlite3_exec(database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
  extent_ = next;
}

void Spool::reserve(uint64_t bytes) {
  if (path_.empty()) return;
  if (!reserve_) reserve_.emplace(path_ + ".reserve", bytes);
  reserve_->refill();
}

}  // namespace sluice::brokers
