#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "core/base/error.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace sluice::run {

/// A connection to an SQLite file, for one thread at a time. Errors have the cause `no_space` for a full
/// disk, and `bad_input` for a damaged file.
class Database {
 public:
  /// Users' text reaches SQL only as its parameters.
  class Statement {
   public:
    Statement(const Database& database, const char* sql);

    /// Runs it from the start, up to its first row. Gives whether there is one.
    template <class... Values>
    bool run(const Values&... values) {
      reset();
      [[maybe_unused]] int place = 0;
      (bind(++place, values), ...);
      return step();
    }
    bool step();
    /// Lets go of the rows that have not been read.
    void reset();

    [[nodiscard]] int64_t number(int column) const;
    [[nodiscard]] std::string text(int column) const;

   private:
    void bind(int place, int64_t value);
    void bind(int place, const std::string& value);

    const Database* database_;
    std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
  };

  /// The file must be there, though it may be empty.
  explicit Database(const std::string& path);

  void execute(const std::string& sql) const;
  /// The first value of the first row.
  [[nodiscard]] int64_t number(const char* sql) const;
  [[nodiscard]] int64_t changed_rows() const;
  /// Does all of `work`, or none of it.
  void transaction(const std::function<void()>& work) const;
  /// Adds an SQL function of one text.
  void define(const char* name, std::function<bool(const std::string&)> test) const;

  /// Step N takes a file from version N to N + 1, whole or not at all; an empty file is of version 0. Fails,
  /// and changes nothing, if the file is a later release's or another program's.
  void migrate(int64_t application, std::span<const char* const> steps) const;

 private:
  void check(int code) const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

}  // namespace sluice::run
