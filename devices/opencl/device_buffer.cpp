#include "devices/opencl/device_buffer.hpp"

#include <utility>

#include "core/runtime/worker.hpp"

namespace sluice::opencl {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kKind = "opencl";

}  // namespace

struct DeviceBuffer::Placement {
  std::shared_ptr<Context> context;
  cl::Buffer memory;
  std::vector<cl::Event> fence;  ///< the last write, if the host's copy is out of date
};

DeviceBuffer::DeviceBuffer(Tensor contents) : Buffer(kKind), host_(std::move(contents)) {}

DeviceBuffer::~DeviceBuffer() {
  // Releasing is a call into the driver, which may never return once the context is lost.
  if (placement_ && placement_->context->lost) std::thread([last = std::move(placement_)] {}).detach();
}

std::shared_ptr<DeviceBuffer> DeviceBuffer::of(const Tensor& tensor) {
  const std::shared_ptr<Buffer>& buffer = tensor.buffer();
  return buffer && buffer->kind() == kKind ? std::static_pointer_cast<DeviceBuffer>(buffer) : nullptr;
}

void DeviceBuffer::write(size_t offset, std::string_view bytes) {
  // While another device of a list runs the model, nothing is sent, and the list must not grow for ever.
  constexpr size_t kMostParts = 1024;
  bytes.copy(reinterpret_cast<char*>(map() + offset), bytes.size());
  const std::scoped_lock lock(unsent_mutex_);
  if (!bytes.empty()) unsent_.emplace_back(offset, bytes.size());
  if (unsent_.size() > kMostParts) unsent_ = {{0, host_.type().bytes()}};
}

void DeviceBuffer::copy_to(const std::shared_ptr<Context>& context, const cl::CommandQueue& queue,
                           const cl::Buffer& arena, uint64_t offset, Events& events) {
  queue.enqueueCopyBuffer(place_in(context, queue, events), arena, 0, offset, host_.type().bytes(), nullptr,
                          events.add("a copy"));
}

void DeviceBuffer::copy_from(const std::shared_ptr<Context>& context, const cl::CommandQueue& queue,
                             const cl::Buffer& arena, uint64_t offset, Events& events) {
  const cl::Buffer& memory = place_in(context, queue, events);
  cl::Event* written = events.add("a copy");
  queue.enqueueCopyBuffer(arena, memory, offset, 0, host_.type().bytes(), nullptr, written);
  placement_->fence = {*written};
  invalidate();
}

std::byte* DeviceBuffer::map_contents() {
  if (!placement_ || placement_->fence.empty()) return host_.data();
  Worker worker;
  worker.start([from = placement_, to = host_] {
    translate_errors([&] {
      const cl::CommandQueue queue(from->context->handle, from->context->adapter.device);
      Events events;
      queue.enqueueReadBuffer(from->memory, CL_TRUE, 0, to.type().bytes(), to.data(), &from->fence,
                              events.add("a download"));
      events.finish(queue);
    });
  });
  require(worker.wait(1min), Cause::device_lost, "OpenCL: the device did not answer within 60 s");
  return host_.data();
}

/// From another context, such as one that was given up for lost, the contents come by way of the host.
const cl::Buffer& DeviceBuffer::place_in(const std::shared_ptr<Context>& context,
                                         const cl::CommandQueue& queue, Events& events) {
  std::unique_lock lock(unsent_mutex_);
  auto unsent = std::exchange(unsent_, {});
  lock.unlock();
  if (!placement_ || placement_->context != context) {
    const cl::Buffer memory(context->handle, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, host_.type().bytes(),
                            map());
    placement_ = std::make_shared<Placement>(Placement{context, memory});
    unsent.clear();
  }
  for (const auto& [offset, size] : unsent) {
    queue.enqueueWriteBuffer(placement_->memory, CL_FALSE, offset, size, host_.data() + offset, nullptr,
                             events.add("an upload"));
  }
  return placement_->memory;
}

}  // namespace sluice::opencl
