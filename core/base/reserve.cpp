#include "core/base/reserve.hpp"

#include <sys/statvfs.h>

#include <algorithm>

namespace sluice {

Reserve::Reserve(std::string path, uint64_t wanted_bytes)
    : path_(std::move(path)),
      wanted_bytes_(wanted_bytes),
      file_(open(path_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)) {}

Reserve::~Reserve() {
  if (file_) unlink(path_.c_str());
}

void Reserve::refill() {
  struct statvfs disk {};
  if (fstatvfs(file_.get(), &disk) != 0) return;
  const uint64_t held = file_.size();
  const uint64_t target = std::min(wanted_bytes_, (held + uint64_t{disk.f_bavail} * disk.f_frsize) / 4);
  if (target > held) posix_fallocate(file_.get(), 0, static_cast<off_t>(target));
}

bool Reserve::release(uint64_t bytes) {
  const uint64_t held = file_.size();
  return held > 0 && ftruncate(file_.get(), static_cast<off_t>(held - std::min(held, bytes))) == 0;
}

}  // namespace sluice
