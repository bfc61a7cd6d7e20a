#include "pipelines/run/disk.hpp"

#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "core/base/error.hpp"
#include "core/runtime/compile_cache.hpp"
#include "pipelines/run/log.hpp"

namespace sluice::run {
namespace {

namespace fs = std::filesystem;

constexpr std::array kOwnNames{"cache",      "cameras.json", "home-assistant.txt",
                               "lost+found", "recordings",   "spool"};

bool is_open_to_others(const fs::path& path) {
  return (fs::status(path).permissions() & fs::perms::others_all) != fs::perms::none;
}

void close_to_others(const fs::path& path) {
  fs::permissions(path, fs::perms::others_all, fs::perm_options::remove);
}

/// The folder comes last, so one that is closed needs no further look.
void close_tree(const fs::path& folder) {
  if (!fs::is_directory(folder) || !is_open_to_others(folder)) return;
  std::error_code ignored;  // the closed folder guards a file that belongs to someone else
  for (const fs::directory_entry& entry :
       fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
    if (!entry.is_symlink()) fs::permissions(entry, fs::perms::others_all, fs::perm_options::remove, ignored);
  }
  close_to_others(folder);
}

/// A folder such as /tmp or the site file's own must stay as it is.
bool holds_only_state(const fs::path& folder) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (std::ranges::count(kOwnNames, name) == 0 && !name.starts_with("history.db")) return false;
  }
  return (fs::status(folder).permissions() & fs::perms::sticky_bit) == fs::perms::none;
}

/// Where GStreamer keeps its list of plugins.
std::string registry_path() {
  for (const char* variable : {"GST_REGISTRY_1_0", "GST_REGISTRY"}) {
    if (const char* path = g_getenv(variable)) return path;
  }
  utsname system{};
  uname(&system);
  return fmt::format("{}/gstreamer-1.0/registry.{}.bin", g_get_user_cache_dir(), system.machine);
}

}  // namespace

void make_new_files_private() { umask(umask(0) | S_IRWXO); }

void make_state_private(const std::string& state_dir) {
  const fs::path folder = state_dir;
  for (const char* part : {"spool", "recordings"}) {
    try {
      close_tree(folder / part);
    } catch (const fs::filesystem_error& error) {
      log(fmt::format("{}/{} stays open to other users: {}.", state_dir, part, error.code().message()));
    }
  }
  try {
    if (holds_only_state(folder)) close_to_others(folder);
  } catch (const fs::filesystem_error&) {
    return;  // it is not there yet, or is a volume that belongs to someone else
  }
}

std::optional<std::string> save_state(const std::string& path, const std::string& text) {
  g_autoptr(GError) error = nullptr;
  const auto safely =
      static_cast<GFileSetContentsFlags>(G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE);
  g_file_set_contents_full(path.c_str(), text.data(), std::ssize(text), safely, 0600, &error);
  return error != nullptr ? std::optional<std::string>(error->message) : std::nullopt;
}

void make_caches_read_only() {
  make_cache_read_only();
  // GStreamer has no read-only mode. It saves its list by way of a new file beside the old, which /proc does
  // not allow, and then goes on with the list in memory. The descriptor stays open.
  const int registry = open(registry_path().c_str(), O_RDONLY | O_CLOEXEC);
  g_setenv("GST_REGISTRY_1_0", fmt::format("/proc/self/fd/{}", registry).c_str(), TRUE);
}

}  // namespace sluice::run
