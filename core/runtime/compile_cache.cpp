#include "core/runtime/compile_cache.hpp"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <map>

#include "core/base/error.hpp"
#include "core/base/shared_instances.hpp"
#include "core/program/blob.hpp"
#include "core/runtime/weights.hpp"

namespace sluice {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxCacheBytes = uint64_t{2} << 30U;
constexpr size_t kMaxCacheFiles = 256;
constexpr std::string_view kCompiled = "compiled";

std::atomic<bool> read_only = false;

/// Empty if there is no cache.
fs::path cache_folder(std::string_view folder) {
  const std::string root = cache_directory();
  return root.empty() ? fs::path() : fs::path(root) / folder;
}

/// Nothing if the program, or a constant that it names, is missing or damaged.
std::optional<CompiledModel> read_program(const std::string& name, const Target& target) {
  try {
    return read_blob(open_cache_file(kCompiled, name).read(), target, Weights::load);
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Gives the model as a later start will read it, with its constants shared and mapped.
CompiledModel write_program(const std::string& name, const CompiledModel& built, const Target& target) {
  Weights weights;
  const std::string blob = write_blob(built, [&](std::string_view data) { return weights.store(data); });
  CompiledModel model = read_blob(blob, target, Weights::load);
  write_cache_file(kCompiled, name, blob);
  trim_cache(kCompiled, kMaxCacheFiles);
  Weights::trim();
  return model;
}

}  // namespace

InputFile open_cache_file(std::string_view folder, const std::string& name) {
  const fs::path path = cache_folder(folder);
  require(!path.empty(), "there is no cache");
  InputFile file(path / name, kMaxCacheBytes);
  std::error_code ignored;
  if (!read_only) fs::last_write_time(path / name, fs::file_time_type::clock::now(), ignored);
  return file;
}

void write_cache_file(std::string_view folder, const std::string& name, std::string_view bytes,
                      IfPresent if_present) {
  const fs::path path = cache_folder(folder);
  if (path.empty() || read_only) return;
  try {
    fs::create_directories(path);
    write_file(path / name, bytes, if_present);
  } catch (const std::runtime_error&) {
    return;  // a read-only or full disk
  }
}

std::optional<std::string> read_cache_entry(std::string_view folder, const std::string& key) {
  try {
    return std::string(find_section(split_sections(open_cache_file(folder, key).read()), key));
  } catch (const Error&) {
    return std::nullopt;
  }
}

void write_cache_entry(std::string_view folder, const std::string& key, std::string_view bytes) {
  write_cache_file(folder, key, join_sections({{key, bytes}}));
}

void trim_cache(std::string_view folder, size_t most_files) {
  if (read_only) return;
  try {
    std::vector<std::pair<fs::file_time_type, fs::directory_entry>> files;
    for (const fs::directory_entry& entry : fs::directory_iterator(cache_folder(folder))) {
      if (entry.is_regular_file()) files.emplace_back(entry.last_write_time(), entry);
    }
    std::sort(files.begin(), files.end(), [](const auto& a, const auto& b) { return a.first > b.first; });
    uint64_t bytes = 0;
    for (size_t i = 0; i < files.size(); ++i) {
      bytes += files[i].second.file_size();
      if (i >= most_files || bytes > kMaxCacheBytes) fs::remove(files[i].second);
    }
  } catch (const fs::filesystem_error&) {
    return;  // no such folder, or another process trimming
  }
}

void make_cache_read_only() { read_only = true; }

bool can_write_cache() { return !read_only && !cache_directory().empty(); }

std::string fingerprint_of(std::string_view folder) {
  static const std::map<std::string_view, std::string_view> fingerprints{
#include "core/runtime/fingerprints.inc"
  };
  return std::string(fingerprints.at(folder));
}

std::shared_ptr<const Executable> cached_executable(const std::string& key,
                                                    const std::shared_ptr<Device>& device,
                                                    const std::function<CompiledModel()>& build) {
  static SharedInstances<std::pair<std::string, const Device*>, const Executable> executables;
  return executables.get({key, device.get()}, [&] {
    const std::string name = key + ".blob";
    std::optional<CompiledModel> model = read_program(name, device->target());
    if (!model) model = write_program(name, build(), device->target());
    return std::make_shared<const Executable>(std::move(*model), device);
  });
}

}  // namespace sluice
