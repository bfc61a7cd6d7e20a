#include "elements/source/file/file_bytes.hpp"

#include <filesystem>
#include <fstream>
#include <memory>

#include "elements/source/plumbing.hpp"

namespace sluice::gst {
namespace {

/// Enough for the index at the start of an MP4 of a few hours.
constexpr size_t kHeadBytes = 8 << 20;
constexpr size_t kTailBytes = 1 << 20;

}  // namespace

std::optional<FileBytes> bytes_of_file(const std::string& path) {
  std::error_code error;  // also for a pipe, whose data must be left for its reader
  const uint64_t size = std::filesystem::file_size(path, error);
  if (error) return std::nullopt;
  const auto file = std::make_shared<std::ifstream>(path, std::ios::binary);
  if (!*file) return std::nullopt;
  return FileBytes{size, [file, size](uint64_t offset, size_t count) {
                     std::string bytes(offset < size ? std::min<uint64_t>(count, size - offset) : 0, '\0');
                     file->clear();
                     file->seekg(static_cast<std::streamoff>(offset)).read(bytes.data(), std::ssize(bytes));
                     bytes.resize(file->gcount());
                     return bytes;
                   }};
}

void DownloadEnds::add(GstBuffer* buffer) {
  if (!GST_BUFFER_OFFSET_IS_VALID(buffer)) return;
  const std::string bytes = bytes_in(buffer);
  const std::scoped_lock lock(mutex_);
  if (buffer->offset == head_.size() && head_.size() < kHeadBytes) head_ += bytes;
  if (buffer->offset != tail_offset_ + tail_.size()) {  // the demuxer has jumped
    tail_.clear();
    tail_offset_ = buffer->offset;
  }
  tail_ += bytes;
  if (tail_.size() > 2 * kTailBytes) {
    tail_offset_ += tail_.size() - kTailBytes;
    tail_.erase(0, tail_.size() - kTailBytes);
  }
}

FileBytes DownloadEnds::bytes(uint64_t size) const {
  return {size, [this](uint64_t offset, size_t count) {
            const std::scoped_lock lock(mutex_);
            if (offset >= tail_offset_ && offset - tail_offset_ < tail_.size())
              return tail_.substr(offset - tail_offset_, count);
            return offset < head_.size() ? head_.substr(offset, count) : "";
          }};
}

}  // namespace sluice::gst
