#include "core/runtime/compile_cache.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "core/runtime/fingerprint.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxCacheBytes = uint64_t{2} << 30U;
constexpr size_t kMaxCacheFiles = 256;

/// Removes the least recently used files that are over the limits.
void trim(const fs::path& folder) {
  std::vector<std::pair<fs::file_time_type, fs::directory_entry>> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.is_regular_file()) files.emplace_back(entry.last_write_time(), entry);
  }
  std::sort(files.begin(), files.end(), [](const auto& a, const auto& b) { return a.first > b.first; });
  uint64_t bytes = 0;
  for (size_t i = 0; i < files.size(); ++i) {
    bytes += files[i].second.file_size();
    if (i >= kMaxCacheFiles || bytes > kMaxCacheBytes) fs::remove(files[i].second);
  }
}

std::shared_ptr<const Executable> try_load(const fs::path& file, const std::shared_ptr<Device>& device) {
  try {
    auto executable = std::make_shared<const Executable>(read_file(file, kMaxCacheBytes), device);
    std::error_code ignored;
    fs::last_write_time(file, fs::file_time_type::clock::now(), ignored);
    return executable;
  } catch (const Error&) {
    return nullptr;
  }
}

void try_store(const fs::path& file, std::string_view blob) {
  try {
    fs::create_directories(file.parent_path());
    write_file(file, blob);
    trim(file.parent_path());
  } catch (const std::runtime_error&) {
    return;  // a read-only or full disk, or another process trimming
  }
}

std::shared_ptr<const Executable> load_or_build(const std::string& key, const std::shared_ptr<Device>& device,
                                                const std::function<std::string()>& build) {
  const std::string root = cache_directory();
  if (root.empty()) return std::make_shared<const Executable>(build(), device);
  const fs::path file = fs::path(root) / "compiled" / (key + ".blob");
  if (auto executable = try_load(file, device)) return executable;
  const std::string blob = build();
  auto executable = std::make_shared<const Executable>(blob, device);
  try_store(file, blob);
  return executable;
}

/// Held while one key is being built, so that elements starting together compile it once.
struct Shared {
  std::mutex building;
  std::weak_ptr<const Executable> executable;
};

std::shared_ptr<Shared> shared_entry(const std::string& key, const Device* device) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, const Device*>, std::shared_ptr<Shared>> entries;
  const std::lock_guard lock(mutex);
  std::erase_if(entries, [](const auto& entry) {
    if (entry.second.use_count() != 1) return false;
    const std::lock_guard idle(entry.second->building);
    return entry.second->executable.expired();
  });
  std::shared_ptr<Shared>& entry = entries[{key, device}];
  if (!entry) entry = std::make_shared<Shared>();
  return entry;
}

}  // namespace

std::string_view build_fingerprint() { return SLUICE_FINGERPRINT; }

std::shared_ptr<const Executable> cached_executable(const std::string& key,
                                                    const std::shared_ptr<Device>& device,
                                                    const std::function<std::string()>& build) {
  const std::shared_ptr<Shared> shared = shared_entry(key, device.get());
  const std::lock_guard lock(shared->building);
  std::shared_ptr<const Executable> executable = shared->executable.lock();
  if (!executable) shared->executable = executable = load_or_build(key, device, build);
  return executable;
}

}  // namespace sluice
