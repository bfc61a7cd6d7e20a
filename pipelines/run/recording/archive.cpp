#include "pipelines/run/recording/archive.hpp"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "core/media/records/record.hpp"
#include "pipelines/run/elements.hpp"
#include "pipelines/run/recording/folder.hpp"
#include "pipelines/run/recording/names.hpp"

namespace sluice::run {

struct Archive::File {
  std::string path;
  bool whole = false;  ///< it is written under another name, and kept only if complete
  std::atomic<bool> failed = false;
  // The writer's.
  int descriptor = -1;
  uint64_t size = 0;
};

namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxWaitingBytes = 256 << 20;
/// Kept free for the spool and the records: a quarter of the room, up to this.
constexpr uint64_t kMaxReserve = 256'000'000;
constexpr uint64_t kSmallestFileLimit = 1'000'000;
constexpr uint64_t kLargestFileLimit = 32'000'000;
constexpr auto kTidyPeriod = 1s;
constexpr auto kRetryPeriod = 60s;
/// A disk can be full though it shows free bytes: it may have no inodes left, or a user's quota.
constexpr int kMostBlindDeletions = 16;

std::string name_on_disk(const std::string& folder, const Archive::File& file) {
  return fmt::format("{}/{}{}", folder, file.path, file.whole ? kPartial : "");
}

/// Gives 0, or the cause as an errno.
int try_to_write(const std::string& name, Archive::File& file, const std::vector<Archive::Piece>& pieces) {
  if (file.descriptor < 0) {
    if (g_mkdir_with_parents(name.substr(0, name.rfind('/')).c_str(), S_IRWXU) != 0) return errno;
    file.descriptor = open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file.descriptor < 0) return errno;
  }
  for (const auto& [position, bytes] : pieces) {
    for (size_t done = 0; done < bytes.size();) {
      const ssize_t written = pwrite(file.descriptor, bytes.data() + done, bytes.size() - done,
                                     static_cast<off_t>(position + done));
      if (written >= 0) {
        done += static_cast<size_t>(written);
      } else if (const int cause = errno; cause != EINTR) {
        // So that the file does not end in half a frame.
        return ftruncate(file.descriptor, static_cast<off_t>(file.size)) == 0 ? cause : errno;
      }
    }
  }
  return 0;
}

}  // namespace

Archive::Archive(std::string folder)
    : folder_(std::move(folder)), writer_(std::bind_front(&Archive::work, this)) {}

void Archive::set_limits(uint64_t bytes, double days) {
  std::call_once(taken_over_, &Archive::take_over, this);
  const std::scoped_lock lock(mutex_);
  if (bytes > 0) quota_ = bytes;  // clips that were open when recording was turned off are still saved
  days_ = days;
  next_retry_ = {};
  changed_.notify_all();
}

void Archive::set_kept(const std::string& path, bool kept) {
  const std::scoped_lock deleting(deleting_);
  std::unique_lock lock(mutex_);
  const std::optional<Catalogue::Entry> entry = catalogue_.find(path);
  if (!entry) fail(Cause::not_found, "there is no such recording");
  require(!kept || entry->kept || quota_ == 0 || catalogue_.kept_bytes() + entry->size <= quota_ / 2,
          Cause::no_space, "the recordings to keep may take half of quota-mb: raise that, or let another go");
  lock.unlock();
  const std::string mark = fmt::format("{}/{}{}", folder_, path, kKeepMark);
  if (kept) write_file(mark, {});
  if (!kept && unlink(mark.c_str()) != 0 && errno != ENOENT)
    fail(Cause::cannot_write, "cannot delete {}: {}", mark, g_strerror(errno));
  lock.lock();
  catalogue_.set_kept(path, kept);
}

void Archive::take_over() {
  Catalogue found = recover_folder(folder_);
  const std::scoped_lock lock(mutex_);
  catalogue_ = std::move(found);
}

void Archive::save(std::string path, size_t weight, std::function<std::string()> make) {
  const std::shared_ptr<File> file = create(std::move(path));
  file->whole = true;
  enqueue(saves_, {file, weight,
                   [this, make = std::move(make)](File& it) {
                     store(it, {{0, make()}});
                   },
                   true});
}

std::shared_ptr<Archive::File> Archive::create(std::string path) {
  auto file = std::make_shared<File>();
  file->path = std::move(path);
  return file;
}

void Archive::write(const std::shared_ptr<File>& file, std::vector<Piece> pieces) {
  size_t weight = 0;
  for (const Piece& piece : pieces) weight += piece.bytes.size();
  enqueue(writes_,
          {file, weight, [this, pieces = std::move(pieces)](File& it) { store(it, pieces); }, false});
}

void Archive::close(const std::shared_ptr<File>& file) { enqueue(writes_, {file, 0, nullptr, true}); }

void Archive::enqueue(Queue& queue, Operation operation) {
  std::unique_lock lock(mutex_);
  if (queue.bytes + operation.weight > kMaxWaitingBytes) {
    lock.unlock();
    abandon(*operation.file, "too many recordings are waiting for the disk");
    return;
  }
  queue.bytes += operation.weight;
  coming_.insert(operation.file->path);
  queue.operations.push_back(std::move(operation));
  changed_.notify_all();
}

void Archive::abandon(File& file, const std::string& cause) {
  if (file.failed.exchange(true)) return;
  std::unique_lock lock(mutex_);
  ++lost_;
  if (std::exchange(losing_, true)) return;
  const char* fate = catalogue_.has(file.path) ? "cut short" : "lost";
  lock.unlock();
  log(fmt::format("The recording {} is {}: {}. Until one is saved, further losses are only counted.",
                  file.path, fate, cause));
}

bool Archive::has_failed(const File& file) { return file.failed; }

uint64_t Archive::file_limit() const {
  const std::scoped_lock lock(mutex_);
  const uint64_t share = allowance() / std::max<size_t>(catalogue_.cameras(), 1);
  return std::clamp(share / 2, kSmallestFileLimit, kLargestFileLimit);
}

bool Archive::flush(std::chrono::milliseconds limit) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, limit,
                           [&] { return writes_.operations.empty() && saves_.operations.empty(); });
}

bool Archive::has(const std::string& path) const {
  const std::scoped_lock lock(mutex_);
  return catalogue_.has(path) || coming_.contains(path);
}

bool Archive::is_kept(const std::string& path) const {
  const std::scoped_lock lock(mutex_);
  return catalogue_.is_kept(path);
}

std::optional<std::string> Archive::file_of(const std::string& path) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, 3s, [&] { return catalogue_.has(path) || !coming_.contains(path); });
  return catalogue_.has(path) ? std::optional(folder_ + "/" + path) : std::nullopt;
}

std::vector<Catalogue::Entry> Archive::list(const std::string& prefix, const std::string& before,
                                            bool only_kept, size_t most) const {
  const std::scoped_lock lock(mutex_);
  return catalogue_.list(prefix, before, only_kept, most);
}

Archive::Counts Archive::counts() const {
  const std::scoped_lock lock(mutex_);
  return {catalogue_.bytes(), saved_, lost_};
}

/// Clips come first, so that a burst of snapshots, which are slow to draw, does not keep them from the disk.
void Archive::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto busy = [&] { return !writes_.operations.empty() || !saves_.operations.empty(); };
  const auto tidy_is_due = [&] { return quota_ > 0 && Clock::now() >= next_tidy_; };
  while (busy() || !stop.stop_requested()) {
    if (tidy_is_due()) {
      lock.unlock();
      tidy();
      lock.lock();
    }
    for (size_t left = writes_.operations.size(); left > 0; --left) run_first(writes_, lock);
    if (!saves_.operations.empty()) run_first(saves_, lock);
    changed_.notify_all();
    changed_.wait_for(lock, stop, kTidyPeriod, [&] { return busy() || tidy_is_due(); });
  }
}

/// The operation keeps its place in the queue until it is done, for `flush` to see.
void Archive::run_first(Queue& queue, std::unique_lock<std::mutex>& lock) {
  Operation operation = std::move(queue.operations.front());
  lock.unlock();
  try {
    if (operation.action && !operation.file->failed) operation.action(*operation.file);
  } catch (const std::exception& error) {
    abandon(*operation.file, error.what());
  }
  if (operation.closes) complete(*operation.file);
  operation.action = nullptr;
  lock.lock();
  queue.bytes -= operation.weight;
  coming_.erase(coming_.find(operation.file->path));
  queue.operations.pop_front();
}

/// Room is made first, so the quota is never passed.
void Archive::store(File& file, const std::vector<Piece>& pieces) {
  uint64_t size = file.size;
  for (const Piece& piece : pieces) size = std::max(size, piece.position + piece.bytes.size());
  const uint64_t growth = size - file.size;
  for (int attempt = 0;; ++attempt) {
    {
      const std::scoped_lock lock(mutex_);
      require(size <= quota_, "its {} bytes are more than the whole quota", size);
      require(size <= allowance(), "there is no room for its {} bytes, even without older recordings", size);
    }
    require(growth == 0 || make_room(file.path, growth), "its camera has used up its share of the room");
    const int cause = try_to_write(name_on_disk(folder_, file), file, pieces);
    if (cause == 0) break;
    const bool full = cause == ENOSPC || cause == EDQUOT;
    require(full && attempt <= kMostBlindDeletions && (attempt == 0 || delete_one(file.path, growth)),
            "cannot write in {}: {}", folder_, g_strerror(cause));
    measure_disk();
  }
  file.size = size;
  const std::scoped_lock lock(mutex_);
  if (!file.whole) catalogue_.resize(file.path, size);
}

void Archive::complete(File& file) {
  if (file.descriptor < 0) return;
  const std::string name = name_on_disk(folder_, file);
  if (::close(std::exchange(file.descriptor, -1)) != 0 ||
      (file.whole && !file.failed && rename(name.c_str(), (folder_ + "/" + file.path).c_str()) != 0)) {
    const char* cause = g_strerror(errno);
    abandon(file, fmt::format("cannot write in {}: {}", folder_, cause));
  }
  if (file.size == 0 || (file.whole && file.failed)) {
    unlink(name.c_str());
    return;
  }
  const std::scoped_lock lock(mutex_);
  catalogue_.close(file.path, file.size);
  if (file.failed) return;
  ++saved_;
  losing_ = false;
}

/// The disk also fills while nothing is recorded, as the spool grows.
void Archive::tidy() {
  const Clock::time_point now = Clock::now();
  next_tidy_ = now + kTidyPeriod;
  measure_disk();
  std::unique_lock lock(mutex_);
  if (now >= next_retry_) {
    next_retry_ = now + kRetryPeriod;
    catalogue_.retry_undeletable();
    lock.unlock();
    delete_expired();
    lock.lock();
  }
  while (catalogue_.bytes() - catalogue_.undeletable_bytes() > disk_allowance()) {
    lock.unlock();
    if (!delete_one({}, 0)) return;
    lock.lock();
  }
}

void Archive::measure_disk() {
  // The folder is made with its first recording.
  std::string existing = folder_;
  struct statvfs disk {};
  while (statvfs(existing.c_str(), &disk) != 0) {
    const std::string parent = gst::take_string(g_path_get_dirname(existing.c_str()));
    if (std::exchange(existing, parent) == parent) return;
  }
  if (disk.f_blocks == 0) return;  // it does not tell
  const std::scoped_lock lock(mutex_);
  room_ = uint64_t{disk.f_bavail} * disk.f_frsize + catalogue_.bytes();
}

uint64_t Archive::disk_allowance() const {
  const uint64_t room = room_ - std::min(room_, catalogue_.undeletable_bytes());
  return room - std::min(room / 4, kMaxReserve);
}

/// Undeletable files count against the quota, but may not use it up.
uint64_t Archive::allowance() const {
  return std::min(quota_ - std::min(catalogue_.undeletable_bytes(), quota_ / 2), disk_allowance());
}

bool Archive::make_room(const std::string& path, uint64_t growth) {
  const auto fits = [&] {
    const std::scoped_lock lock(mutex_);
    return catalogue_.bytes() - catalogue_.undeletable_bytes() + growth <= allowance();
  };
  while (!fits()) {
    if (!delete_one(path, growth)) return false;
  }
  return true;
}

void Archive::delete_expired() {
  const std::scoped_lock deleting(deleting_);
  std::unique_lock lock(mutex_);
  if (days_ == 0) return;
  const auto age = std::chrono::round<std::chrono::seconds>(days_ * std::chrono::days(1));
  const std::vector<std::string> expired =
      catalogue_.older_than(compact_time(utc_text(std::chrono::system_clock::now() - age)));
  lock.unlock();
  for (const std::string& path : expired) remove(path);
}

/// False if there is no file left to try.
bool Archive::delete_one(const std::string& path, uint64_t growth) {
  const std::scoped_lock deleting(deleting_);
  std::unique_lock lock(mutex_);
  const std::optional<std::string> old = catalogue_.next_to_delete(path, growth);
  const bool for_disk = catalogue_.bytes() + growth <= quota_;
  lock.unlock();
  if (!old) return false;
  if (for_disk && !std::exchange(warned_of_disk_, true))
    log(fmt::format("The disk of {} is nearly full, so old recordings go before the quota is used.",
                    folder_));
  remove(*old);
  return true;
}

void Archive::remove(const std::string& path) {
  const int cause = unlink((folder_ + "/" + path).c_str()) == 0 ? 0 : errno;
  const bool gone = cause == 0 || cause == ENOENT;
  if (!gone && !std::exchange(warned_of_undeletable_, true))
    log(fmt::format("The recording {} cannot be deleted: {}. Others go in its place.", path,
                    g_strerror(cause)));
  const std::scoped_lock lock(mutex_);
  if (gone) {
    catalogue_.erase(path);
  } else {
    catalogue_.set_undeletable(path);
  }
}

}  // namespace sluice::run
