#pragma once

#include <gst/gst.h>

#include <functional>
#include <mutex>
#include <optional>
#include <string>

namespace sluice::gst {

/// A file's contents, for reading its headers.
struct FileBytes {
  uint64_t size = 0;
  /// Gives fewer bytes than asked for at the end of the file, and where the contents are not at hand.
  std::function<std::string(uint64_t offset, size_t count)> read;
};

/// Empty unless the path names a regular file that can be read.
std::optional<FileBytes> bytes_of_file(const std::string& path);

/// Keeps the first and the latest part of a download, which is where containers say how long they are.
class DownloadEnds {
 public:
  void add(GstBuffer* buffer);
  /// Refers to this object. `size` is that of the whole file.
  [[nodiscard]] FileBytes bytes(uint64_t size) const;

 private:
  mutable std::mutex mutex_;
  std::string head_;
  std::string tail_;
  uint64_t tail_offset_ = 0;
};

/// An unsigned number of `count` bytes, at most 8, at `offset`. Bytes past the end count as zeros.
uint64_t big_endian(std::string_view bytes, size_t offset, size_t count);
uint64_t little_endian(std::string_view bytes, size_t offset, size_t count);

/// Whether `text` stands at `offset`.
inline bool has_at(std::string_view bytes, size_t offset, std::string_view text) {
  return offset <= bytes.size() && bytes.substr(offset).starts_with(text);
}

}  // namespace sluice::gst
