#pragma once

#include "devices/cuda/memory.hpp"
#include "devices/opencl/context.hpp"
#include "devices/opencl/events.hpp"

namespace sluice::opencl {

/// What CUDA calls the same GPU, if the device can import memory from it.
std::optional<cuda::Uuid> uuid_for_interop(const cl::Device& device);

/// Memory that CUDA writes and OpenCL reads, by cl_khr_external_memory.
class InteropBuffer {
 public:
  /// `neighbour` is CUDA memory on the context's GPU.
  InteropBuffer(const Context& context, cuda::Address neighbour, size_t bytes);

  [[nodiscard]] const cl::Buffer& buffer() const { return buffer_; }
  [[nodiscard]] std::byte* cuda_address() const { return memory_.address(); }

  /// OpenCL's commands may use the buffer only between these two.
  void acquire(const cl::CommandQueue& queue) const { hand_over(acquire_, queue); }
  void release(const cl::CommandQueue& queue) const { hand_over(release_, queue); }

 private:
  using HandOver = cl_int(cl_command_queue, cl_uint, const cl_mem*, cl_uint, const cl_event*, cl_event*);

  void hand_over(HandOver* call, const cl::CommandQueue& queue) const;

  cuda::SharedMemory memory_;
  cl::Buffer buffer_;
  HandOver* acquire_;
  HandOver* release_;
};

}  // namespace sluice::opencl
