#pragma once

#include <sys/stat.h>

#include <chrono>
#include <deque>
#include <string>
#include <vector>

#include "core/base/descriptor.hpp"
#include "core/base/errno_cause.hpp"

namespace sluice::gst {

/// Writes whole lines to a file, a pipe or standard output. It follows a file that is rotated, and a FIFO
/// whose reader changes. Any call may block for ever, so it belongs on a thread of its own.
class LineWriter {
 public:
  class Failure : public Error {
   public:
    Failure(const std::string& text, int errno_value)
        : Error(text, cause_of_errno(errno_value, Cause::cannot_write)), code(errno_value) {}
    int code;  ///< ENXIO for a FIFO that has no reader
  };

  using Identity = std::pair<dev_t, ino_t>;

  /// `path` is absolute, or empty for standard output. `name` is for messages. Touches no file.
  LineWriter(std::string path, std::string name);

  /// Whether an errno value is trouble that may pass, and not a wrong path.
  static bool may_pass(int code);

  /// Opens whatever file has the name now, if that is not the one that is open.
  void follow();
  /// The part of `follow` that cannot wait for the next line: a rotation may compress its copy at once.
  void notice_truncation();
  /// Empties a regular file.
  void clear();
  /// If it fails, a regular file keeps no part of the line.
  void write(const std::string& line);
  /// Lines that were written, but then went astray in a rotation or a broken pipe. They are due again.
  std::vector<std::string> take_missed() { return std::exchange(missed_, {}); }

  [[nodiscard]] bool is_open() const { return static_cast<bool>(file_); }
  /// Whether lines are so recent that a rotation could still lose them.
  [[nodiscard]] bool may_be_truncated() const;
  /// Zeros until the file has been found.
  [[nodiscard]] Identity identity() const { return {status_.st_dev, status_.st_ino}; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Written {
    std::string line;
    Clock::time_point when;
  };

  [[nodiscard]] bool is_named_file() const { return !path_.empty() && S_ISREG(status_.st_mode); }
  void open();
  [[noreturn]] void give_up(size_t written, int code);
  void remember(const std::string& line);
  void recover_from_truncation();
  [[nodiscard]] bool is_copy(const std::string& path, off_t size) const;
  /// The last `bytes` that were written have gone astray, and with them the lines that they are part of.
  void miss(size_t bytes);

  std::string path_;
  std::string name_;
  Descriptor file_;
  struct stat status_ {};       ///< of the file when it was opened
  off_t end_ = 0;               ///< of our last line in a regular file
  std::deque<Written> recent_;  ///< the lines just before that
  size_t recent_bytes_ = 0;
  std::vector<std::string> missed_;
};

}  // namespace sluice::gst
