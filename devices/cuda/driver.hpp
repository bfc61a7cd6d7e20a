#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// The part of CUDA's driver API that Sluice calls, under the reference manual's names less their prefix. The
// library is loaded when a frame first needs it, so one build runs with and without it.

namespace sluice::cuda {

using Result = int;
using Address = const void*;  ///< CUdeviceptr, on the 64-bit hosts that CUDA has
using Handle = void*;         ///< of a context, a stream or an event
using Allocation = uint64_t;
using Uuid = std::array<uint8_t, 16>;

/// One side of CUDA_MEMCPY2D.
struct CopySide {
  static constexpr int kUnified = 4;
  size_t x = 0;
  size_t y = 0;
  int memory_type = kUnified;
  const void* host = nullptr;
  Address address = nullptr;
  Handle array = nullptr;
  size_t pitch = 0;
};

struct Copy2D {
  CopySide from;
  CopySide to;
  size_t row_bytes = 0;
  size_t rows = 0;
};

/// CUmemLocation, of a device.
struct Location {
  int type = 1;
  int device = 0;
};

/// CUmemAllocationProp, of pinned memory that can be exported as a file descriptor.
struct AllocationProperties {
  static constexpr int kFileDescriptor = 1;
  int type = 1;
  int handle_types = kFileDescriptor;
  Location location;
  void* windows_attributes = nullptr;
  uint64_t flags = 0;
};

/// CUmemAccessDesc, for reading and writing.
struct Access {
  Location location;
  int flags = 3;
};

/// Of CUpointer_attribute.
inline constexpr int kPointerContext = 1;
inline constexpr int kPointerDevice = 9;

struct Driver {
  /// Fails if there is no library, or it is too old.
  static const Driver& get();
  /// Fails, with the driver's words for it, unless the call succeeded.
  void check(Result result, const char* call) const;

  Result (*get_error_string)(Result, const char**);
  Result (*device_get_uuid)(Uuid*, int device);
  Result (*pointer_get_attribute)(void* value, int attribute, Address);
  Result (*ctx_push_current)(Handle);
  Result (*ctx_pop_current)(Handle*);
  Result (*ctx_get_flags)(unsigned*);
  Result (*ctx_set_flags)(unsigned);  ///< null before CUDA 12.1
  Result (*memcpy_2d_async)(const Copy2D*, Handle stream);
  Result (*event_create)(Handle*, unsigned flags);
  Result (*event_record)(Handle, Handle stream);
  Result (*event_synchronize)(Handle);
  Result (*event_destroy)(Handle);
  Result (*mem_alloc_host)(void**, size_t);
  Result (*mem_free_host)(void*);
  Result (*mem_get_allocation_granularity)(size_t*, const AllocationProperties*, int option);
  Result (*mem_create)(Allocation*, size_t, const AllocationProperties*, uint64_t flags);
  Result (*mem_release)(Allocation);
  Result (*mem_address_reserve)(Address*, size_t, size_t alignment, Address wanted, uint64_t flags);
  Result (*mem_address_free)(Address, size_t);
  Result (*mem_map)(Address, size_t, size_t offset, Allocation, uint64_t flags);
  Result (*mem_unmap)(Address, size_t);
  Result (*mem_set_access)(Address, size_t, const Access*, size_t count);
  Result (*mem_export_to_shareable_handle)(void* handle, Allocation, int type, uint64_t flags);
};

}  // namespace sluice::cuda
