#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "devices/cuda/driver.hpp"

// Memory that other code has allocated with CUDA, such as a decoder's frames. Sluice makes no context of its
// own, which would take half a gigabyte: each call works in the context that owns an address it is given.

namespace sluice::cuda {

/// The `kind` of a Buffer whose addresses are CUDA's.
inline constexpr std::string_view kKind = "cuda";

/// The GPU that holds the memory; nothing if CUDA does not know the address, or is not there.
std::optional<Uuid> device_holding(Address address);

/// Threads that wait for the GPU in this memory's context will sleep and not spin, unless the context's maker
/// has chosen how they wait.
void wait_without_spinning(Address address);

struct Rows {
  Address from = nullptr;  ///< on a GPU
  size_t from_stride = 0;
  void* to = nullptr;  ///< on the same GPU, or on the host
  size_t to_stride = 0;
  size_t bytes = 0;  ///< of each
  size_t count = 0;
};

/// Sleeps until all have been copied.
void copy(std::span<const Rows> copies);

/// Host memory that a GPU writes directly. The context of `neighbour` must outlive it.
std::shared_ptr<std::byte> allocate_pinned(Address neighbour, size_t bytes);

/// Memory on a GPU that every context there can write, and that another API can import.
class SharedMemory {
 public:
  /// On the GPU that holds `neighbour`, and of at least that size.
  SharedMemory(Address neighbour, size_t least_bytes);

  [[nodiscard]] std::byte* address() const { return mapping_.get(); }
  [[nodiscard]] size_t bytes() const { return bytes_; }
  /// A new file descriptor, which the caller owns.
  [[nodiscard]] int export_descriptor() const;

 private:
  size_t bytes_ = 0;
  Allocation handle_ = 0;
  // Each undoes one step of making it.
  std::shared_ptr<void> allocation_;
  std::shared_ptr<void> reservation_;
  std::shared_ptr<std::byte> mapping_;
};

}  // namespace sluice::cuda
