#pragma once

#include <unistd.h>

#include <string>
#include <utility>

namespace sluice::brokers {

/// Owns a file descriptor, or nothing if that is negative.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

  /// Empty unless all `size` bytes can be read.
  [[nodiscard]] std::string read(off_t offset, size_t size) const {
    std::string bytes(size, '\0');
    return pread(number_, bytes.data(), size, offset) == static_cast<ssize_t>(size) ? bytes : std::string();
  }

 private:
  int number_;
};

}  // namespace sluice::brokers
