#include "elements/publish/line_writer.hpp"

#include <fcntl.h>
#include <glib.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cerrno>

#include "elements/publish/brokers/spool_files.hpp"

namespace sluice::gst {
namespace {

/// How much is remembered of what was written. It covers a pipe's buffer, and the time between a rotation's
/// copy and its truncation.
constexpr size_t kRecentBytes = 1 << 20;
constexpr std::chrono::seconds kRecentTime(30);

}  // namespace

LineWriter::LineWriter(std::string path, std::string name) : path_(std::move(path)), name_(std::move(name)) {}

bool LineWriter::may_pass(int code) {
  return code == ENXIO || code == ENOSPC || code == EDQUOT || code == EIO || code == ESTALE ||
         code == ENOTCONN || code == ETIMEDOUT || code == EHOSTDOWN || code == EAGAIN;
}

void LineWriter::notice_truncation() {
  struct stat now {};
  if (!is_named_file() || fstat(file_.get(), &now) != 0 || now.st_size >= end_) return;
  recover_from_truncation();
  end_ = now.st_size;
}

void LineWriter::follow() {
  if (!file_) return open();
  if (!is_named_file()) return;
  notice_truncation();
  struct stat now {};
  if (stat(path_.c_str(), &now) == 0 && identity() == Identity(now.st_dev, now.st_ino)) return;
  try {
    g_mkdir_with_parents(brokers::folder_of(path_).c_str(), 0750);
    open();
  } catch (const Failure&) {
    // A file that was only renamed is better than none.
    if (fstat(file_.get(), &now) != 0 || now.st_nlink == 0) throw;
  }
}

void LineWriter::open() {
  // A FIFO that is being made anew must not become a file meanwhile.
  const int create = S_ISFIFO(status_.st_mode) ? 0 : O_CREAT;
  Descriptor opened(
      path_.empty()
          ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
          : ::open(path_.c_str(), O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | create, 0640));
  if (!opened || fstat(opened.get(), &status_) != 0) {
    const int code = errno;
    struct stat found {};
    const bool unread = code == ENXIO && stat(path_.c_str(), &found) == 0 && S_ISFIFO(found.st_mode);
    if (unread) status_ = found;
    throw Failure(
        fmt::format("cannot open {} for records: {}", name_, unread ? "it has no reader" : g_strerror(code)),
        code == ENXIO && !unread ? EINVAL : code);
  }
  file_ = std::move(opened);
  end_ = status_.st_size;
  miss(0);
}

void LineWriter::clear() {
  if (!is_named_file()) return;
  if (ftruncate(file_.get(), 0) != 0) {
    const int code = errno;
    throw Failure(fmt::format("cannot empty {}: {}", name_, g_strerror(code)), code);
  }
  end_ = 0;
  miss(0);
}

void LineWriter::write(const std::string& line) {
  for (size_t done = 0; done < line.size();) {
    const ssize_t written = ::write(file_.get(), line.data() + done, line.size() - done);
    if (written >= 0) {
      done += static_cast<size_t>(written);
    } else if (errno == EAGAIN) {
      pollfd room{.fd = file_.get(), .events = POLLOUT};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      give_up(done, errno);
    }
  }
  if (!line.empty() && !path_.empty()) remember(line);
}

void LineWriter::give_up(size_t written, int code) {
  bool whole = written == 0;
  if (S_ISREG(status_.st_mode) && !whole) {
    const off_t start = lseek(file_.get(), 0, SEEK_CUR) - static_cast<off_t>(written);
    whole = ftruncate(file_.get(), start) == 0 && lseek(file_.get(), start, SEEK_SET) == start;
  } else if (!path_.empty() && !S_ISREG(status_.st_mode)) {
    // Closing a FIFO discards what its reader left, so the next reader starts at a whole line.
    int unread = 0;
    if (S_ISFIFO(status_.st_mode)) ioctl(file_.get(), FIONREAD, &unread);
    miss(static_cast<size_t>(unread) - std::min(static_cast<size_t>(unread), written));
    file_ = Descriptor();
    whole = true;
  }
  throw Failure(fmt::format("cannot write records to {}: {}{}", name_, g_strerror(code),
                            whole ? "" : "; its last line is cut short"),
                code);
}

void LineWriter::remember(const std::string& line) {
  const auto now = Clock::now();
  if (is_named_file()) {
    const off_t end = lseek(file_.get(), 0, SEEK_CUR);
    const off_t start = end - std::ssize(line);
    if (start < end_) recover_from_truncation();
    if (start > end_) miss(0);  // another program writes here too
    end_ = end;
  }
  while (!recent_.empty() &&
         (recent_bytes_ > kRecentBytes || (is_named_file() && now - recent_.front().when > kRecentTime))) {
    recent_bytes_ -= recent_.front().line.size();
    recent_.pop_front();
  }
  recent_.push_back({line, now});
  recent_bytes_ += line.size();
}

bool LineWriter::may_be_truncated() const {
  return is_named_file() && !recent_.empty() && Clock::now() - recent_.back().when < kRecentTime;
}

/// logrotate's `copytruncate` copies the file and then empties it, which loses what was written in between.
/// The copy shows how much that is. Without one, somebody simply wanted the file emptied.
void LineWriter::recover_from_truncation() {
  const std::string folder = brokers::folder_of(path_);
  off_t copied = -1;
  g_autoptr(GDir) entries = g_dir_open(folder.c_str(), 0, nullptr);
  while (const char* entry = entries != nullptr ? g_dir_read_name(entries) : nullptr) {
    const std::string path = folder + "/" + entry;
    struct stat other {};
    if (stat(path.c_str(), &other) == 0 && S_ISREG(other.st_mode) && other.st_size > copied &&
        identity() != Identity(other.st_dev, other.st_ino) && is_copy(path, other.st_size)) {
      copied = other.st_size;
    }
  }
  miss(copied < 0 ? 0 : static_cast<size_t>(end_ - copied));
}

/// Whether a file of this size ends with what ours had at that place.
bool LineWriter::is_copy(const std::string& path, off_t size) const {
  const off_t start = end_ - static_cast<off_t>(recent_bytes_);
  if (size <= start || size > end_) return false;
  std::string ours;
  for (const Written& written : recent_) ours += written.line;
  ours.resize(static_cast<size_t>(size - start));
  return Descriptor::open_to_read(path).read(start, ours.size()) == ours;
}

void LineWriter::miss(size_t bytes) {
  auto first = recent_.end();
  for (size_t covered = 0; covered < bytes && first != recent_.begin();) covered += (--first)->line.size();
  for (; first != recent_.end(); ++first) missed_.push_back(std::move(first->line));
  recent_.clear();
  recent_bytes_ = 0;
}

}  // namespace sluice::gst
