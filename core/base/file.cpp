#include "core/base/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <fstream>

#include "core/base/environment.hpp"
#include "core/base/errno_cause.hpp"
#include "core/base/error.hpp"
#include "core/base/hash.hpp"

namespace sluice {
namespace {

/// `action` is `cannot_read` or `cannot_write`; it is the cause unless the error number tells a closer one.
[[noreturn]] void fail_on_file(Cause action, const std::string& path, int number) {
  fail(cause_of_errno(number, action), "cannot {} {}: {}", action == Cause::cannot_read ? "read" : "write",
       path, std::generic_category().message(number));
}

}  // namespace

InputFile::InputFile(std::string path, uint64_t limit) : path_(std::move(path)) {
  // Opening a named pipe would wait for a writer. O_NONBLOCK is no cure, since it also refuses a file on
  // which a file server holds a lease.
  struct stat status {};
  if (stat(path_.c_str(), &status) != 0) fail_on_file(Cause::cannot_read, path_, errno);
  if (!S_ISREG(status.st_mode))
    fail_on_file(Cause::cannot_read, path_, S_ISDIR(status.st_mode) ? EISDIR : ENOTSUP);
  const int opened = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (opened < 0) fail_on_file(Cause::cannot_read, path_, errno);
  descriptor_ = std::shared_ptr<const int>(new int(opened), [](const int* descriptor) {
    close(*descriptor);
    delete descriptor;
  });
  if (fstat(opened, &status) != 0) fail_on_file(Cause::cannot_read, path_, errno);
  size_ = status.st_size;
  require(size_ <= limit, Cause::cannot_read, "{} has {} bytes; the limit is {}", path_, size_, limit);
}

void InputFile::read_at(uint64_t offset, std::string& bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(pread(*descriptor_, &bytes[done], bytes.size() - done, offset + done));
    if (count < 0) fail_on_file(Cause::cannot_read, path_, errno);
    require(count != 0, Cause::cannot_read, "cannot read {}: it was overwritten while it was open", path_);
    done += count;
  }
}

std::string InputFile::read(uint64_t most) const {
  std::string contents(std::min(size_, most), '\0');
  read_at(0, contents);
  return contents;
}

std::string InputFile::digest() const {
  constexpr uint64_t kPieceBytes = 128 << 10;  // stays in the core's own cache
  std::string piece;
  return digest_of_pieces([&, offset = uint64_t{0}]() mutable -> std::string_view {
    offset += piece.size();
    piece.resize(std::min(kPieceBytes, size_ - offset));
    read_at(offset, piece);
    return piece;
  });
}

std::shared_ptr<std::byte> InputFile::map() const {
  void* address = mmap(nullptr, size_, PROT_READ, MAP_SHARED, *descriptor_, 0);
  if (address == MAP_FAILED) fail_on_file(Cause::cannot_read, path_, errno);
  std::shared_ptr<std::byte> mapping(static_cast<std::byte*>(address),
                                     [size = size_](std::byte* start) { munmap(start, size); });
  madvise(address, size_, MADV_HUGEPAGE);
  // Reading it all in now is faster than page by page, and makes a bad disk an error, not a SIGBUS.
  if (madvise(address, size_, MADV_POPULATE_READ) != 0 && errno == EFAULT)
    fail_on_file(Cause::cannot_read, path_, EIO);
  return mapping;
}

std::string read_file(const std::string& path, uint64_t limit) { return InputFile(path, limit).read(); }

void write_file(const std::string& path, std::string_view contents, IfPresent if_present) {
  static std::atomic<unsigned> serial{0};
  const std::string partial = fmt::format("{}.{}-{}.part", path, getpid(), serial++);
  std::ofstream file(partial, std::ios::binary);
  file.write(contents.data(), static_cast<std::streamsize>(contents.size()));
  file.close();
  if (if_present == IfPresent::keep && file && access(path.c_str(), F_OK) == 0) {
    unlink(partial.c_str());
  } else if (!file || std::rename(partial.c_str(), path.c_str()) != 0) {
    const int number = errno;
    unlink(partial.c_str());
    fail_on_file(Cause::cannot_write, path, number);
  }
}

std::string cache_directory() {
  if (auto own = environment("SLUICE_CACHE_DIR"); !own.empty()) return own;
  if (auto xdg = environment("XDG_CACHE_HOME"); xdg.starts_with('/')) return xdg + "/sluice";
  if (auto home = environment("HOME"); !home.empty()) return home + "/.cache/sluice";
  return {};
}

}  // namespace sluice
