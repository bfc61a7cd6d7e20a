#pragma once

#include <gst/gst.h>

#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "core/base/bytes.hpp"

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

}  // namespace sluice::gst
