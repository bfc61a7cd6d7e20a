#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "core/media/catalogue/catalogue.hpp"

namespace sluice {

/// Takes a download on disk. The file has no name, so nothing is left of it even if the process is killed.
class PinnedFile {
 public:
  /// Fails if the disk of `folder` has no room for the file and a copy.
  PinnedFile(std::string folder, Pin pin);

  /// Fails if that makes it longer than its pin says.
  void append(std::string_view bytes);
  /// Fails unless it is what its pin says.
  void finish();

  /// A path by which this process can read it.
  [[nodiscard]] std::string path() const;
  /// Writes a copy, and waits until that is on the disk.
  void save_as(const std::string& target) const;

 private:
  std::string folder_;
  Pin pin_;
  uint64_t size_ = 0;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

/// Whether there is a file at `path`, and it is what the pin says.
bool matches(const Pin& pin, const std::string& path);

}  // namespace sluice
