#pragma once

#include <cstddef>
#include <mutex>
#include <string_view>

#include "core/base/error.hpp"

namespace sluice {

/// Memory that the host cannot read until it is mapped: a device's, or a decoder's. Tensors and frames may
/// lie in one. A device that knows the kind uses it where it is, and all others map it.
class Buffer {
 public:
  virtual ~Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  /// Names the subclass, as a GstAllocator's `mem_type` does.
  [[nodiscard]] std::string_view kind() const { return kind_; }

  /// The contents in host memory, for reading, until the buffer is next written. Only the first call does any
  /// work. Thread-safe.
  std::byte* map() {
    const std::scoped_lock lock(mutex_);
    if (mapped_ == nullptr) mapped_ = map_contents();
    return mapped_;
  }

  /// Changes a part of the contents, between runs. Fails unless the buffer is one that `Device::import` made.
  virtual void write(size_t /*offset*/, std::string_view /*bytes*/) { fail("{} memory is read-only", kind_); }

 protected:
  /// `kind` is a literal.
  explicit Buffer(std::string_view kind) : kind_(kind) {}

  /// Waits for the fence of whatever last wrote the buffer, and brings the contents to the host.
  virtual std::byte* map_contents() = 0;

  /// For a writer: what `map` gave is out of date.
  void invalidate() {
    const std::scoped_lock lock(mutex_);
    mapped_ = nullptr;
  }

 private:
  std::string_view kind_;
  std::mutex mutex_;
  std::byte* mapped_ = nullptr;
};

}  // namespace sluice
