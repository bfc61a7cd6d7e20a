#pragma once

#include "devices/opencl/cuda_interop.hpp"
#include "devices/opencl/kernels/frames.hpp"
#include "devices/opencl/pinned_buffer.hpp"

namespace sluice::opencl {

/// Brings one request's frames into the buffer that its sampling kernel reads: from the host by an upload,
/// and from CUDA's memory by a copy within the GPU.
class FrameTransfer {
 public:
  /// Maps the frames that the adapter cannot read in place; with `imports` false, all of them.
  static FrameLayout lay_out(const ops::Sample& sample, std::span<const Sampling> frames,
                             const Adapter& adapter, bool imports);

  [[nodiscard]] bool has_room_for(const FrameLayout& layout) const;
  /// Copies what the host holds into staging memory. It does not call the driver.
  void stage(const FrameLayout& layout) const;
  [[nodiscard]] const cl::Buffer& buffer() const { return interop_ ? interop_->buffer() : plain_; }

  // These call the drivers. Those that give a bool give false if CUDA's memory cannot be read after all.

  /// The buffer is then a new one.
  [[nodiscard]] bool make_room(const FrameLayout& layout, const Context& context,
                               const cl::CommandQueue& queue);
  /// Before the kernels are queued.
  [[nodiscard]] bool begin(const FrameLayout& layout, const cl::CommandQueue& queue, Events& events) const;
  /// After them.
  void end(const cl::CommandQueue& queue) const;

 private:
  std::optional<PinnedBuffer> staging_;
  cl::Buffer plain_;
  std::optional<InteropBuffer> interop_;  ///< in its place, once a frame has come in CUDA's memory
  size_t room_ = 0;
};

}  // namespace sluice::opencl
