// Preloaded, makes the folder that SLUICE_TEST_DISK names behave like a faulty disk. Opening, writing and
// syncing there wait for as long as a file FOLDER.hang exists. While FOLDER.size exists, the folder's files
// cannot grow past the size of that file in all.

#include <dlfcn.h>
#include <linux/fcntl.h>
#include <sys/types.h>

#include <cerrno>
#include <chrono>
#include <cstdarg>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <thread>

namespace {

namespace fs = std::filesystem;

std::string disk() {
  const char* folder = std::getenv("SLUICE_TEST_DISK");
  return folder != nullptr ? folder : "/nonexistent";
}

/// Returns whether the path is on the faulty disk, once that does not hang.
bool reach(const std::string& path) {
  if (!path.starts_with(disk() + "/")) return false;
  std::error_code ignored;
  while (fs::exists(disk() + ".hang", ignored)) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return true;
}

std::string path_of(int descriptor) {
  std::error_code ignored;
  return fs::read_symlink("/proc/self/fd/" + std::to_string(descriptor), ignored);
}

/// `offset` is negative for the file's end.
bool is_refused(int descriptor, off64_t offset, size_t bytes) {
  const std::string path = path_of(descriptor);
  std::error_code error;
  if (!reach(path)) return false;
  const uintmax_t capacity = fs::file_size(disk() + ".size", error);
  if (error) return false;
  const uintmax_t size = fs::file_size(path, error);
  const uintmax_t end = (offset < 0 ? size : static_cast<uintmax_t>(offset)) + bytes;
  if (error || end <= size) return false;
  uintmax_t used = end - size;
  for (const auto& entry : fs::recursive_directory_iterator(disk())) {
    const uintmax_t one = entry.file_size(error);
    used += error ? 0 : one;
  }
  errno = ENOSPC;
  return used > capacity;
}

template <class Function>
Function* real(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int open64(const char* path, int flags, ...) {
  va_list more;
  va_start(more, flags);
  const bool has_mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = has_mode ? va_arg(more, mode_t) : 0;
  va_end(more);
  reach(path);
  return real(open64, "open64")(path, flags, mode);
}

ssize_t write(int descriptor, const void* data, size_t bytes) {
  return is_refused(descriptor, -1, bytes) ? -1 : real(write, "write")(descriptor, data, bytes);
}

ssize_t pwrite64(int descriptor, const void* data, size_t bytes, off64_t offset) {
  return is_refused(descriptor, offset, bytes) ? -1
                                               : real(pwrite64, "pwrite64")(descriptor, data, bytes, offset);
}

int posix_fallocate64(int descriptor, off64_t offset, off64_t bytes) {
  if (is_refused(descriptor, offset, static_cast<size_t>(bytes))) return ENOSPC;
  return real(posix_fallocate64, "posix_fallocate64")(descriptor, offset, bytes);
}

int fdatasync(int descriptor) {
  reach(path_of(descriptor));
  return real(fdatasync, "fdatasync")(descriptor);
}
}
#pragma GCC visibility pop
