#include "pipelines/run/history/database.hpp"

#include <sqlite3.h>

#include <cerrno>
#include <system_error>

namespace sluice::run {
namespace {

constexpr int kLongestWaitMs = 2000;

}  // namespace

Database::Statement::Statement(const Database& database, const char* sql)
    : database_(&database), statement_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* made = nullptr;
  database.check(sqlite3_prepare_v2(database.handle_.get(), sql, -1, &made, nullptr));
  statement_.reset(made);
}

bool Database::Statement::step() {
  const int code = sqlite3_step(statement_.get());
  database_->check(code);
  return code == SQLITE_ROW;
}

void Database::Statement::reset() { sqlite3_reset(statement_.get()); }

int64_t Database::Statement::number(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}

std::string Database::Statement::text(int column) const {
  const unsigned char* start = sqlite3_column_text(statement_.get(), column);
  return {start, start + sqlite3_column_bytes(statement_.get(), column)};
}

void Database::Statement::bind(int place, int64_t value) {
  database_->check(sqlite3_bind_int64(statement_.get(), place, value));
}

void Database::Statement::bind(int place, const std::string& value) {
  database_->check(sqlite3_bind_text64(statement_.get(), place, value.data(), value.size(), SQLITE_TRANSIENT,
                                       SQLITE_UTF8));
}

Database::Database(const std::string& path) : handle_(nullptr, sqlite3_close_v2) {
  sqlite3* opened = nullptr;
  const int code =
      sqlite3_open_v2(path.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(opened);
  check(code);
  sqlite3_busy_timeout(opened, kLongestWaitMs);
}

void Database::check(int code) const {
  if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) return;
  const int number =
      code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(handle_.get()) : 0;
  require(code != SQLITE_FULL && number != ENOSPC && number != EDQUOT &&
              sqlite3_extended_errcode(handle_.get()) != SQLITE_IOERR_SHMSIZE,
          Cause::no_space, "the disk is full");
  fail(code == SQLITE_CORRUPT || code == SQLITE_NOTADB ? Cause::bad_input : Cause::cannot_read, "{}",
       number != 0 ? std::generic_category().message(number) : sqlite3_errmsg(handle_.get()));
}

void Database::execute(const std::string& sql) const {
  check(sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

int64_t Database::number(const char* sql) const {
  Statement query(*this, sql);
  return query.run() ? query.number(0) : 0;
}

int64_t Database::changed_rows() const { return sqlite3_changes(handle_.get()); }

void Database::transaction(const std::function<void()>& work) const {
  execute("BEGIN IMMEDIATE");
  try {
    work();
    execute("COMMIT");
  } catch (...) {
    sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);  // some errors have done that already
    throw;
  }
}

void Database::define(const char* name, std::function<bool(const std::string&)> test) const {
  using Test = decltype(test);
  const auto call = [](sqlite3_context* context, int /*count*/, sqlite3_value** values) noexcept {
    const unsigned char* start = sqlite3_value_text(*values);
    const std::string text(start, start + sqlite3_value_bytes(*values));
    sqlite3_result_int(context, (*static_cast<Test*>(sqlite3_user_data(context)))(text) ? 1 : 0);
  };
  check(sqlite3_create_function_v2(handle_.get(), name, 1, SQLITE_UTF8, new Test(std::move(test)), call,
                                   nullptr, nullptr, [](void* kept) { delete static_cast<Test*>(kept); }));
}

void Database::migrate(int64_t application, std::span<const char* const> steps) const {
  const int64_t version = number("PRAGMA user_version");
  require(number("PRAGMA application_id") == application || number("SELECT count(*) FROM sqlite_master") == 0,
          Cause::cannot_read, "it is another program's database");
  require(version >= 0 && version <= std::ssize(steps), Cause::cannot_read,
          "it is of version {}, from a later release; this one reads up to {}", version, steps.size());
  for (auto step = static_cast<size_t>(version); step < steps.size(); ++step) {
    transaction([&] {
      execute(fmt::format("{}; PRAGMA application_id = {}; PRAGMA user_version = {}", steps[step],
                          application, step + 1));
    });
  }
}

}  // namespace sluice::run
