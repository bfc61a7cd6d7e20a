#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <string>
#include <utility>

namespace sluice {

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

  /// Never waits, even if the path names a FIFO.
  static Descriptor open_to_read(const std::string& path) {
    return Descriptor(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  }

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

  /// Of the file; 0 if there is none.
  [[nodiscard]] uint64_t size() const {
    struct stat status {};
    return fstat(number_, &status) == 0 ? static_cast<uint64_t>(status.st_size) : 0;
  }

  /// Empty unless all `count` bytes can be read.
  [[nodiscard]] std::string read(off_t offset, size_t count) const {
    std::string bytes(count, '\0');
    return pread(number_, bytes.data(), count, offset) == std::ssize(bytes) ? bytes : std::string();
  }

 private:
  int number_;
};

}  // namespace sluice
