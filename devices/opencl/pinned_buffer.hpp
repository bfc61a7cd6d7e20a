#pragma once

#include "devices/opencl/context.hpp"
#include "devices/opencl/events.hpp"

namespace sluice::opencl {

/// Host memory that the device reads and writes directly.
class PinnedBuffer {
 public:
  PinnedBuffer(const Context& context, const cl::CommandQueue& queue, uint64_t size)
      : bytes(std::max<uint64_t>(size, 1)),
        queue_(queue),
        buffer_(context.allocate(bytes, "transfers", CL_MEM_ALLOC_HOST_PTR)) {
    Events events;
    data_ = static_cast<std::byte*>(queue.enqueueMapBuffer(buffer_, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                                                           bytes, nullptr, events.add("a mapping")));
    events.finish(queue);
  }
  PinnedBuffer(const PinnedBuffer&) = delete;
  PinnedBuffer& operator=(const PinnedBuffer&) = delete;
  ~PinnedBuffer() { clEnqueueUnmapMemObject(queue_(), buffer_(), data_, 0, nullptr, nullptr); }

  [[nodiscard]] std::byte* data() const { return data_; }

  const uint64_t bytes;

 private:
  cl::CommandQueue queue_;
  cl::Buffer buffer_;
  std::byte* data_ = nullptr;
};

}  // namespace sluice::opencl
