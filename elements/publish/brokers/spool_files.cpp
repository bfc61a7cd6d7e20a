#include "elements/publish/brokers/spool_files.hpp"

#include <fcntl.h>
#include <glib.h>
#include <sys/file.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>

#include "core/base/error.hpp"

namespace sluice::brokers {
namespace {

constexpr std::array kLogs{"-wal", "-journal"};
constexpr std::array kSideFiles{"-wal", "-journal", "-shm", ".reserve"};

}  // namespace

FolderLock::FolderLock(const std::string& folder)
    : folder_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  while (flock(folder_.get(), LOCK_EX) != 0 && errno == EINTR) {
  }
}

std::string absolute(const std::string& path, const char* relative_to) {
  g_autofree gchar* whole = g_canonicalize_filename(path.c_str(), relative_to);
  return path.empty() ? path : whole;
}

std::string folder_of(const std::string& path) {
  g_autofree gchar* folder = g_path_get_dirname(path.c_str());
  return folder;
}

std::vector<std::string> spool_names_in(const std::string& folder, std::string_view stem) {
  std::vector<std::string> names;
  g_autoptr(GDir) entries = g_dir_open(folder.c_str(), 0, nullptr);
  while (const char* entry = entries != nullptr ? g_dir_read_name(entries) : nullptr) {
    const std::string_view name = entry;
    if (!name.starts_with(stem)) continue;
    const bool side_file =
        std::ranges::any_of(kSideFiles, [&](const char* end) { return name.ends_with(end); });
    const bool read = name.find(kDamagedMark) != std::string_view::npos && !name.ends_with(kUnreadMark);
    if (!side_file && !read) names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

void move_spool(const std::string& from, const std::string& to) {
  for (const char* log : kLogs) {
    if (std::rename((from + log).c_str(), (to + log).c_str()) != 0 && errno != ENOENT)
      fail("cannot rename {}{}: {}", from, log, g_strerror(errno));
  }
  if (std::rename(from.c_str(), to.c_str()) != 0) fail("cannot rename {}: {}", from, g_strerror(errno));
  for (const char* end : kSideFiles) unlink((from + end).c_str());
}

void remove_spool(const std::string& path) {
  for (const char* end : kSideFiles) unlink((path + end).c_str());
  unlink(path.c_str());
}

}  // namespace sluice::brokers
