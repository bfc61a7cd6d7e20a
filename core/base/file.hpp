#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace sluice {

/// An open regular file. It stays the same file if its name is deleted or given to another. Errors name it.
class InputFile {
 public:
  /// Fails if it cannot be read or is over `limit` bytes.
  explicit InputFile(std::string path, uint64_t limit = UINT64_MAX);

  /// As it was when the file was opened.
  [[nodiscard]] uint64_t size() const { return size_; }
  /// From its start, up to `most` bytes.
  [[nodiscard]] std::string read(uint64_t most = UINT64_MAX) const;
  /// The same as `digest(read())`, without holding the contents.
  [[nodiscard]] std::string digest() const;
  /// Maps it read-only. This is only for files that nobody changes in place: touching a page that has been
  /// cut off kills the process.
  [[nodiscard]] std::shared_ptr<std::byte> map() const;

 private:
  void read_at(uint64_t offset, std::string& bytes) const;

  std::string path_;
  std::shared_ptr<const int> descriptor_;
  uint64_t size_ = 0;
};

/// Reads a regular file whole. Fails, naming the file, if it cannot be read or is over `limit` bytes.
std::string read_file(const std::string& path, uint64_t limit);

/// What to do if a file of that name is already there.
enum class IfPresent : uint8_t { replace, keep };

/// Writes a file in one step: readers see the old contents or the new, never a part.
void write_file(const std::string& path, std::string_view contents,
                IfPresent if_present = IfPresent::replace);

/// Where compiled models and downloads live: $SLUICE_CACHE_DIR, else $XDG_CACHE_HOME/sluice, else
/// ~/.cache/sluice. Empty if none of these is set. The folder may not exist yet.
std::string cache_directory();

}  // namespace sluice
