#include "core/media/catalogue/pull.hpp"

#include <dirent.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <system_error>
#include <thread>

#include "core/base/cancel.hpp"
#include "core/base/errno_cause.hpp"
#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "core/base/zip.hpp"
#include "core/media/catalogue/sources.hpp"

namespace sluice {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

[[noreturn]] void fail_in_folder(const std::string& folder, const std::error_code& error) {
  fail(cause_of_errno(error.value(), Cause::cannot_write), "cannot write to {}: {}", folder, error.message());
}

bool is_present(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

/// Makes the folder, and waits for its lock. That is held until the result goes, or the process does.
std::shared_ptr<void> lock_folder(const std::string& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail_in_folder(folder, error);
  DIR* opened = opendir(folder.c_str());
  if (opened == nullptr) fail_in_folder(folder, {errno, std::generic_category()});
  std::shared_ptr<void> lock(opened, closedir);
  for (int turn = 0; flock(dirfd(opened), LOCK_EX | LOCK_NB) != 0; ++turn) {
    if (errno != EWOULDBLOCK) fail_in_folder(folder, {errno, std::generic_category()});
    if (turn == 0) std::fputs(fmt::format("Waiting for another download into {}\n", folder).c_str(), stderr);
    Cancellable::check();
    std::this_thread::sleep_for(50ms);
  }
  return lock;
}

}  // namespace

/// Downloads one model's files, and reports how far that has come.
class ModelStore::Meter {
 public:
  Meter(const CatalogueEntry& entry, uint64_t total, PullListener listener)
      : name_(entry.name), total_(std::max<uint64_t>(total, 1)), listener_(std::move(listener)) {
    std::fprintf(stderr, "Downloading %s (%.1f MB, %s)\n", name_.c_str(), static_cast<double>(total) / 1e6,
                 entry.licence.c_str());
    if (listener_) listener_(0);
  }

  PinnedFile download_to(const std::string& folder, const Url& url, const Pin& pin) {
    PinnedFile file(folder, pin);
    in_context(url.shown(), [&] {
      download(url, [&](std::string_view piece) {
        file.append(piece);
        done_ += piece.size();
        if (Clock::now() - reported_ >= 1s) report(std::min(static_cast<int>(100 * done_ / total_), 99));
      });
      file.finish();
    });
    return file;
  }

  /// A terminal shows one line that counts up; a log gains a line now and then.
  void report(int percent) {
    reported_ = Clock::now();
    const bool terminal = isatty(STDERR_FILENO) != 0;
    if (terminal || percent == 100 || ++reports_ % 5 == 0)
      std::fprintf(stderr, "%s: %d%%%c", name_.c_str(), percent, terminal && percent < 100 ? '\r' : '\n');
    if (listener_) listener_(percent);
  }

 private:
  std::string name_;
  uint64_t total_;
  PullListener listener_;
  uint64_t done_ = 0;
  unsigned reports_ = 0;
  Clock::time_point reported_ = Clock::now();
};

ModelStore::ModelStore() : folder_(cache_directory()) {
  require(!folder_.empty(), Cause::bad_setting,
          "there is no folder to keep models in: set SLUICE_CACHE_DIR or HOME");
  folder_ += "/models";
}

std::optional<std::string> ModelStore::find(const CatalogueEntry& entry) const {
  const auto is_here = [&](const CatalogueFile& file) { return is_present(folder_ + "/" + file.path); };
  if (std::ranges::all_of(entry.files, is_here)) return path_of(entry);
  // Release 0.1.0 stored every model so, having converted DETR.
  const std::string converted = fmt::format("{}/{}.onnx", folder_, entry.name);
  return is_present(converted) ? std::optional(converted) : std::nullopt;
}

bool ModelStore::is_intact(const CatalogueEntry& entry) const {
  return std::ranges::all_of(
      entry.files, [&](const CatalogueFile& file) { return matches(file.pin, folder_ + "/" + file.path); });
}

std::string ModelStore::get(const CatalogueEntry& entry, const PullListener& listener) {
  fetch(
      entry, [&] { return !find(entry); }, listener);
  return complete(entry);
}

std::string ModelStore::pull(const CatalogueEntry& entry) {
  // A model that was converted has no pin to be checked against.
  const auto is_converted = [&] { return find(entry).value_or(path_of(entry)) != path_of(entry); };
  fetch(entry, [&] { return !is_converted() && !is_intact(entry); }, {});
  return complete(entry);
}

void ModelStore::fetch(const CatalogueEntry& entry, const std::function<bool()>& is_needed,
                       const PullListener& listener) {
  if (!is_needed()) return;
  in_context("cannot pull " + entry.name, [&] {
    const std::shared_ptr<void> lock = lock_folder(folder_);
    if (!is_needed()) return;  // whoever held the lock has pulled it
    uint64_t own_bytes = 0;
    for (const CatalogueFile& file : entry.files) own_bytes += file.pin.bytes;
    Meter meter(entry, model_mirror() ? own_bytes : entry.download_bytes(), listener);
    std::vector<PinnedFile> files;
    files.reserve(entry.files.size());
    for (const CatalogueFile& file : entry.files) files.push_back(fetch_file(file, meter));
    install(entry, std::move(files));
    meter.report(100);
  });
}

PinnedFile ModelStore::fetch_file(const CatalogueFile& file, Meter& meter) {
  if (const std::optional<Url> mirror = model_mirror())
    return meter.download_to(folder_, mirror->below(file.path), file.pin);
  if (!file.archive) return meter.download_to(folder_, source_of(file.url), file.pin);

  const Pin& archive = *file.archive;
  if (!archives_.contains(archive.sha256))
    archives_.emplace(archive.sha256, meter.download_to(folder_, source_of(file.url), archive));
  PinnedFile member(folder_, file.pin);
  in_context(Url(file.url).shown(), [&] {
    ZipArchive::of_file(archives_.at(archive.sha256).path())
        .read(file.member, file.pin.bytes, [&](std::string_view piece) { member.append(piece); });
    in_context(file.member, [&] { member.finish(); });
  });
  return member;
}

/// The files get their names only when all are on the disk, and `find` wants them all.
void ModelStore::install(const CatalogueEntry& entry, std::vector<PinnedFile> files) const {
  const fs::path staging = folder_ + "/.staging";
  const auto clear = [&](const void* /*unused*/) {
    std::error_code ignored;
    fs::remove_all(staging, ignored);
  };
  const std::unique_ptr<const void, decltype(clear)> cleared_at_exit(this, clear);
  try {
    fs::create_directory(staging);
    for (; !files.empty(); files.pop_back()) files.back().save_as(staging / std::to_string(files.size() - 1));
    for (size_t index = 0; index < entry.files.size(); ++index) {
      const fs::path target = fs::path(folder_) / entry.files[index].path;
      fs::create_directories(target.parent_path());
      fs::rename(staging / std::to_string(index), target);
    }
  } catch (const fs::filesystem_error& error) {
    fail_in_folder(folder_, error.code());
  }
}

std::string ModelStore::complete(const CatalogueEntry& entry) const {
  const std::string found = find(entry).value_or("");
  require(!found.empty(), Cause::not_found, "{} was deleted from {} as it arrived", entry.name, folder_);
  if (found != path_of(entry)) return found;
  for (const auto& [name, text] : entry.texts) {
    const std::string path = folder_ + "/" + name;
    if (!is_present(path) || InputFile(path).read() != text) write_file(path, text);
  }
  return found;
}

}  // namespace sluice
