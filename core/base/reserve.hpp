#pragma once

#include <cstdint>
#include <string>

#include "core/base/descriptor.hpp"

namespace sluice {

/// A file that only takes up room, which it gives back when others have filled the disk. It goes with this
/// object. If it cannot be made, there is no reserve.
class Reserve {
 public:
  /// Takes over the file if a crash has left it.
  Reserve(std::string path, uint64_t wanted_bytes);
  ~Reserve();
  Reserve(const Reserve&) = delete;
  Reserve& operator=(const Reserve&) = delete;

  /// Grows towards the wanted size, but to no more than a quarter of the room that there is.
  void refill();
  /// False if nothing was left to give.
  bool release(uint64_t bytes);

 private:
  std::string path_;
  uint64_t wanted_bytes_;
  Descriptor file_;
};

}  // namespace sluice
