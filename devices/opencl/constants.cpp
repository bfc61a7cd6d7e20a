#include "devices/opencl/constants.hpp"

#include "devices/opencl/events.hpp"
#include "devices/opencl/plan.hpp"

namespace sluice::opencl {
namespace {

uint64_t bytes_of(const Constants& constants) {
  uint64_t bytes = 0;
  for (const Tensor& tensor : constants.on_host) bytes += aligned_up(tensor.type().bytes());
  return bytes;
}

/// Puts as many as fit, and at least one, into a new buffer. Gives the rest.
std::span<Constants*> fill_buffer(std::span<Constants*> waiting, const Context& context) {
  size_t count = 0;
  uint64_t bytes = 0;
  do {
    waiting[count]->offset = bytes;
    bytes += bytes_of(*waiting[count++]);
  } while (count < waiting.size() && bytes + bytes_of(*waiting[count]) <= context.adapter.largest_buffer);

  const cl::Buffer memory = context.allocate(bytes, "its weights", CL_MEM_READ_ONLY);
  const cl::CommandQueue queue(context.handle, context.adapter.device);
  Events events;
  for (Constants* constants : waiting.first(count)) {
    constants->memory = memory;
    uint64_t offset = constants->offset;
    for (const Tensor& tensor : constants->on_host) {
      if (tensor.count() != 0)
        queue.enqueueWriteBuffer(memory, CL_TRUE, offset, tensor.type().bytes(), tensor.data(), nullptr,
                                 events.add("an upload of weights"));
      offset += aligned_up(tensor.type().bytes());
    }
  }
  events.finish(queue);
  return waiting.subspan(count);
}

}  // namespace

std::vector<std::shared_ptr<const Constants>> ConstantCache::upload(const std::vector<Step>& steps,
                                                                    const Context& context) {
  const std::lock_guard lock(uploading_);
  std::vector<std::shared_ptr<const Constants>> all;
  std::vector<Constants*> fresh;
  for (const Step& step : steps) {
    std::vector<std::pair<const void*, size_t>> key;
    for (const Tensor& tensor : step.constants) key.emplace_back(tensor.data(), tensor.type().bytes());
    all.push_back(known_.get(key, [&] {
      auto made = std::make_shared<Constants>(Constants{step.constants});
      fresh.push_back(made.get());
      return made;
    }));
  }
  for (std::span waiting(fresh); !waiting.empty();) waiting = fill_buffer(waiting, context);
  return all;
}

}  // namespace sluice::opencl
