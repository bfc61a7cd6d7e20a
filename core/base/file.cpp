#include "core/base/file.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "core/base/error.hpp"

namespace sluice {
namespace {

std::string last_system_error() { return std::generic_category().message(errno); }

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

std::string read_file(const std::string& path, uint64_t limit) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  if (error) fail("cannot read {}: {}", path, error.message());
  require(size <= limit, "{} has {} bytes; the limit is {}", path, size, limit);
  std::string contents(size, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.read(contents.data(), static_cast<std::streamsize>(size))) {
    fail("cannot read {}: {}", path, last_system_error());
  }
  return contents;
}

void write_file(const std::string& path, std::string_view contents) {
  static std::atomic<unsigned> serial{0};
  const std::string partial = fmt::format("{}.{}-{}.part", path, getpid(), serial++);
  std::ofstream file(partial, std::ios::binary);
  file.write(contents.data(), static_cast<std::streamsize>(contents.size()));
  file.close();
  if (!file || std::rename(partial.c_str(), path.c_str()) != 0) {
    const std::string cause = last_system_error();
    unlink(partial.c_str());
    fail("cannot write {}: {}", path, cause);
  }
}

std::string cache_directory() {
  if (auto own = environment("SLUICE_CACHE_DIR"); !own.empty()) return own;
  if (auto xdg = environment("XDG_CACHE_HOME"); xdg.starts_with('/')) return xdg + "/sluice";
  if (auto home = environment("HOME"); !home.empty()) return home + "/.cache/sluice";
  return {};
}

}  // namespace sluice
