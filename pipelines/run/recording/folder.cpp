#include "pipelines/run/recording/folder.hpp"

#include <algorithm>
#include <filesystem>
#include <map>

#include "core/base/error.hpp"
#include "pipelines/run/elements.hpp"

namespace sluice::run {
namespace {

namespace fs = std::filesystem;

/// Whether it is named as a Recorder names files.
bool is_recording(const std::string& name, const char* ending) {
  return g_pattern_match_simple(fmt::format("*T*Z-*-*{}", ending).c_str(), name.c_str()) != FALSE;
}

void hide_from_others(const fs::path& path) {
  std::error_code ignored;  // as for another user's file
  if ((fs::status(path, ignored).permissions() & fs::perms::others_all) != fs::perms::none)
    fs::permissions(path, fs::perms::others_all, fs::perm_options::remove, ignored);
}

/// Paths in the folder, with their sizes. By the time in the name, which survives a copy, and then by the
/// time of the last write.
using Found = std::multimap<std::pair<std::string, fs::file_time_type>, std::pair<std::string, uint64_t>>;

void scan(const fs::path& root, const fs::path& folder, Found& found) {
  const size_t found_before = found.size();
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    std::error_code unreadable;
    const fs::file_type type = entry->symlink_status(unreadable).type();
    if (type == fs::file_type::directory) scan(root, entry->path(), found);
    const std::string name = entry->path().filename();
    const bool partial = is_recording(name, kPartial);
    if (type != fs::file_type::regular ||
        !(partial || is_recording(name, ".jpg") || is_recording(name, ".mkv")))
      continue;
    const uint64_t size = entry->file_size(unreadable);
    if (unreadable) continue;
    if (partial || size == 0) {
      fs::remove(entry->path(), unreadable);
      continue;
    }
    hide_from_others(entry->path());
    found.emplace(std::pair(name.substr(0, name.find("Z-")), entry->last_write_time(unreadable)),
                  std::pair(entry->path().lexically_relative(root).string(), size));
  }
  if (found.size() > found_before) hide_from_others(folder);
}

}  // namespace

Catalogue recover_folder(const std::string& folder) {
  Found found;
  scan(folder, folder, found);
  Catalogue catalogue;
  for (const auto& [age, file] : found) catalogue.close(file.first, file.second);
  return catalogue;
}

}  // namespace sluice::run
