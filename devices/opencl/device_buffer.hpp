#pragma once

#include "core/base/buffer.hpp"
#include "devices/opencl/context.hpp"
#include "devices/opencl/events.hpp"

namespace sluice::opencl {

/// A tensor that stays on the device between runs. It goes there when a run first uses it.
class DeviceBuffer final : public Buffer {
 public:
  /// `contents` then serves as the host's copy.
  explicit DeviceBuffer(Tensor contents);
  ~DeviceBuffer() override;

  /// The buffer that a tensor lies in; null if it is not one of these.
  static std::shared_ptr<DeviceBuffer> of(const Tensor& tensor);

  /// Changes the host's copy. The part goes to the device with the next run.
  void write(size_t offset, std::string_view bytes) override;

  // These call the driver, so they belong on a request's worker.

  /// The memory on the device, which is up to date for whatever is queued next.
  const cl::Buffer& place_in(const std::shared_ptr<Context>& context, const cl::CommandQueue& queue,
                             Events& events);
  /// Queues a copy of the contents to a place in a request's arena.
  void copy_to(const std::shared_ptr<Context>& context, const cl::CommandQueue& queue,
               const cl::Buffer& arena, uint64_t offset, Events& events);
  /// Queues a copy the other way.
  void copy_from(const std::shared_ptr<Context>& context, const cl::CommandQueue& queue,
                 const cl::Buffer& arena, uint64_t offset, Events& events);

 private:
  struct Placement;

  std::byte* map_contents() override;

  Tensor host_;
  std::shared_ptr<Placement> placement_;           // null while the host's copy is the only one
  std::mutex unsent_mutex_;                        // a worker that was given up may still run
  std::vector<std::pair<size_t, size_t>> unsent_;  // the offsets and sizes of what `write` has changed
};

}  // namespace sluice::opencl
