#include "elements/publish/brokers/spool_keeper.hpp"

#include <glib.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "elements/publish/brokers/salvage.hpp"
#include "elements/publish/brokers/spool_files.hpp"

namespace sluice::brokers {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kMostReserved = 32 << 20;
/// Room for the write-ahead log.
constexpr uint64_t kLogBytes = 2 << 20;
constexpr size_t kReadBytes = 256 << 10;
constexpr int kMostSharers = 1000;

/// In a folder that all users share, another could have made ours first.
bool is_private(const std::string& folder) {
  struct stat status {};
  return lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

std::string time_for_name() {
  g_autoptr(GDateTime) now = g_date_time_new_now_utc();
  g_autofree gchar* text = g_date_time_format(now, "%Y%m%dT%H%M%S.%fZ");
  return text;
}

}  // namespace

SpoolKeeper::SpoolKeeper(SpoolSettings settings) : settings_(std::move(settings)), base_(settings_.path) {}

std::string SpoolKeeper::name_of(const std::string& path) {
  return path.empty() ? "the spool in memory" : "the spool " + path;
}

SpoolKeeper::Result SpoolKeeper::serve(const Request& request) {
  Result result;
  try {
    if (spool_ && request.attached) use(request, result);
    const bool fresh = !spool_ || !request.attached;
    if (!spool_) open(result);
    if (fresh) result.renumbered = spool_->extent();
    if ((fresh || (request.gather && result.updated)) && !settings_.path.empty()) {
      gather(settings_.path, result);
      if (is_private(folder_of(settings_.fallback)) && settings_.is_default())
        gather(settings_.fallback, result);
    }
    if (fresh || Clock::now() >= next_refill_) {
      spool_->reserve(std::min(settings_.most_bytes + kLogBytes, kMostReserved));
      next_refill_ = Clock::now() + 10s;
    }
  } catch (const std::exception& error) {
    result.failure = error.what();
  }
  result.open = spool_.has_value();
  result.name = name_of(spool_ ? spool_->path() : settings_.path);
  return result;
}

void SpoolKeeper::use(const Request& request, Result& result) {
  try {
    try {
      if (request.update) {
        spool_->update(request.done, request.batch, settings_.most_bytes);
        result.updated = spool_->extent();
      }
    } catch (const SpoolDamaged&) {
      throw;
    } catch (const Error& error) {
      // A disk that takes no more can still be read.
      result.failure = error.what();
    }
    if (request.read_after) result.read = spool_->read(*request.read_after, kReadBytes);
  } catch (const SpoolDamaged& damage) {
    const std::string path = spool_->path();
    const uint64_t done = std::max(request.done, spool_->extent().removed);
    const uint64_t waiting = std::max(spool_->extent().last, done) - done;
    const FolderLock lock(folder_of(path));
    spool_.reset();
    set_aside(path, damage.what(), {.through = done, .expected = waiting}, result);
  }
}

void SpoolKeeper::open(Result& result) {
  if (settings_.path.empty()) {
    spool_.emplace("", heartbeat_);
    return;
  }
  try {
    if (g_mkdir_with_parents(folder_of(settings_.path).c_str(), settings_.is_default() ? 0700 : 0750) != 0)
      fail("{}", g_strerror(errno));
    open_at(settings_.path, result);
  } catch (const Error&) {
    if (!settings_.is_default()) throw;
    mkdir(folder_of(settings_.fallback).c_str(), 0700);
    if (!is_private(folder_of(settings_.fallback))) throw;
    open_at(settings_.fallback, result);
  }
}

void SpoolKeeper::open_at(const std::string& base, Result& result) {
  const FolderLock lock(folder_of(base));
  base_ = base;
  std::string obstacle;
  for (int sharer = 1; !spool_; ++sharer) {
    require(sharer <= kMostSharers, "{}", obstacle);
    const std::string path = sharer == 1 ? base : fmt::format("{}{}{}", base, kExtraMark, sharer);
    try {
      spool_.emplace(path, heartbeat_, true);
    } catch (const SpoolTaken& taken) {
      if (sharer == 1) obstacle = taken.what();
    } catch (const SpoolDamaged& damage) {
      set_aside(path, damage.what(), {}, result);
      spool_.emplace(path, heartbeat_);
    }
  }
  // Processes that name no spool are expected to meet.
  if (obstacle.empty() || settings_.is_default()) return;
  result.warnings.push_back(
      fmt::format("cannot open {}: {}. Records wait in {} instead", name_of(base), obstacle, spool_->path()));
}

void SpoolKeeper::set_aside(const std::string& path, const std::string& cause, Progress progress,
                            Result& result) {
  const std::string kept = fmt::format("{}{}{}", base_, kDamagedMark, time_for_name());
  const std::string unread = kept + std::string(kUnreadMark);
  move_spool(path, unread);
  for (const std::string& file : {unread, unread + "-wal"}) chmod(file.c_str(), 0600);
  progress_.erase(path);
  progress_[unread] = progress;
  result.warnings.push_back(fmt::format("{} is damaged: {}. It is kept as {}", name_of(path), cause, kept));
}

/// A file that cannot be gathered now stays for the next time.
void SpoolKeeper::gather(const std::string& base, Result& result) {
  const std::string folder = folder_of(base);
  g_autofree gchar* stem = g_path_get_basename(base.c_str());
  const std::vector<std::string> names = spool_names_in(folder, stem);
  if (names.empty() || (names.size() == 1 && base == spool_->path())) return;
  const FolderLock lock(folder);
  // Damaged files come first, as they hold the oldest records; then any that the second round sets aside.
  for (const bool damaged : {true, false, true}) {
    for (const std::string& name : spool_names_in(folder, stem)) {
      const std::string rest = name.substr(std::string_view(stem).size());
      const std::string path = base + rest;
      if (hurried_ || path == spool_->path()) continue;
      try {
        if (damaged && rest.starts_with(kDamagedMark)) gather_damaged(path, result);
        if (!damaged && (rest.empty() || rest.starts_with(kExtraMark))) gather_spool(path, result);
      } catch (const Error&) {
        continue;
      }
    }
  }
}

void SpoolKeeper::gather_spool(const std::string& path, Result& result) {
  try {
    Spool other(path, heartbeat_);
    Progress& progress = progress_[path];
    const bool whole = copy([&](uint64_t after) { return other.read(after, kReadBytes); }, progress, result);
    if (!whole || !is_disposable(path)) other.update(progress.through);
    progress_.erase(path);
    if (!whole) return;
  } catch (const SpoolDamaged& damage) {
    set_aside(path, damage.what(), {.through = progress_[path].through}, result);
    return;
  }
  if (is_disposable(path)) remove_spool(path);
}

void SpoolKeeper::gather_damaged(const std::string& path, Result& result) {
  const Salvage salvage(path, heartbeat_);
  Progress& progress = progress_[path];
  if (!copy([&](uint64_t after) { return salvage.read(after, kReadBytes); }, progress, result)) return;
  const std::string kept = path.substr(0, path.size() - kUnreadMark.size());
  move_spool(path, kept);
  result.lost += progress.expected - std::min(progress.expected, progress.copied);
  result.warnings.push_back(
      fmt::format("{} records could be read from {}, and will be sent", progress.copied, kept));
  progress_.erase(path);
}

/// Returns whether all is copied. It stops rather than push older records out of the spool.
bool SpoolKeeper::copy(const Reader& read, Progress& progress, Result& result) {
  while (!hurried_) {
    const std::vector<Message> batch = read(progress.through);
    if (batch.empty()) return true;
    if (spool_->extent().count() > 0 && spool_->extent().bytes + 2 * kReadBytes > settings_.most_bytes) break;
    try {
      spool_->update(0, batch);
    } catch (const Error&) {
      // Trouble with our own spool shows at its next use. It must not be taken for the other file's.
      break;
    }
    result.renumbered = spool_->extent();
    progress.through = batch.back().number;
    progress.copied += batch.size();
  }
  return false;
}

/// A file that the user named stays, even when empty.
bool SpoolKeeper::is_disposable(const std::string& path) const {
  return path != settings_.path || settings_.is_default();
}

void SpoolKeeper::close() {
  if (!spool_) return;
  const std::string path = spool_->path();
  if (spool_->extent().count() > 0 || !is_disposable(path)) {
    spool_.reset();
    return;
  }
  const FolderLock lock(folder_of(path));
  spool_.reset();
  remove_spool(path);
}

}  // namespace sluice::brokers
