#include "pipelines/run/recording/folder.hpp"

#include <algorithm>
#include <filesystem>
#include <map>

#include "core/base/error.hpp"
#include "pipelines/run/elements.hpp"
#include "pipelines/run/recording/names.hpp"

namespace sluice::run {
namespace {

namespace fs = std::filesystem;

void hide_from_others(const fs::path& path) {
  std::error_code ignored;  // as for another user's file
  if ((fs::status(path, ignored).permissions() & fs::perms::others_all) != fs::perms::none)
    fs::permissions(path, fs::perms::others_all, fs::perm_options::remove, ignored);
}

/// Paths in the folder, with their sizes. By the time in the name, which survives a copy, and then by the
/// time of the last write.
using Found = std::multimap<std::pair<std::string, fs::file_time_type>, std::pair<std::string, uint64_t>>;

void scan(const fs::path& root, const fs::path& folder, Found& found, std::vector<std::string>& kept) {
  const size_t found_before = found.size();
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    std::error_code unreadable;
    const fs::file_type type = entry->symlink_status(unreadable).type();
    if (type == fs::file_type::directory) scan(root, entry->path(), found, kept);
    const std::string name = entry->path().filename();
    const bool partial =
        name.ends_with(kPartial) && g_pattern_match_simple("*T*Z-*-*", name.c_str()) != FALSE;
    if (name.ends_with(kKeepMark)) kept.push_back(entry->path().lexically_relative(root).replace_extension());
    if (type != fs::file_type::regular || !(partial || RecordingName::parse(name))) continue;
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
  std::vector<std::string> kept;
  scan(folder, folder, found, kept);
  Catalogue catalogue;
  for (const auto& [age, file] : found) catalogue.close(file.first, file.second);
  for (const std::string& path : kept) {
    if (catalogue.has(path)) catalogue.set_kept(path, true);
  }
  return catalogue;
}

}  // namespace sluice::run
