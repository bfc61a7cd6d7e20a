#include "devices/opencl/execution.hpp"

#include <cstring>
#include <thread>
#include <utility>

namespace sluice::opencl {

Execution::~Execution() {
  // Transfers that a failed run left in the queue still use the staging memory.
  if (queue_() != nullptr) clFinish(queue_());
}

bool Execution::is_ready_for(const RunInputs& given) const {
  return is_bound_ && revision_ == shared_->revision() &&
         (!plan_.sample || frames_.has_room_for(given.frames));
}

void Execution::open(const DeviceProgram& resident) {
  const Context& context = *resident.context;
  {
    const std::lock_guard lock(mutex_);
    context_ = resident.context;
  }
  queue_ = cl::CommandQueue(context.handle, context.adapter.device);
  arena_ = context.allocate(plan_.arena_bytes, "a request");
  uint64_t bytes = aligned_up(plan_.arena_bytes - plan_.inputs_offset);
  std::vector<uint64_t> offsets;
  for (const Plan::Placed& output : plan_.outputs)
    offsets.push_back(std::exchange(bytes, bytes + aligned_up(output.tensor.type().bytes())));
  staging_.emplace(context, queue_, bytes);
  for (size_t i = 0; i < offsets.size(); ++i) {
    const Tensor& output = plan_.outputs[i].tensor;
    outputs_.push_back(output ? output : Tensor::borrow(output.type(), staging_->data() + offsets[i]));
  }
  if (plan_.gather) gather_.emplace(*plan_.gather, context, resident.gather, queue_, arena_, outputs_);
}

bool Execution::prepare(const RunInputs& given) {
  is_bound_ = false;
  if (const uint64_t revision = shared_->revision(); !resident_ || revision != revision_) {
    revision_ = revision;
    const std::shared_ptr<const DeviceProgram> resident = shared_->resident();
    if (!context_) open(*resident);
    if (resident->context == context_) resident_ = resident;  // or this request stays on its old context
    kernels_.clear();
    for (size_t i = 0; i < plan_.steps.size(); ++i)
      kernels_.emplace_back(*context_, resident_->programs[i], resident_->launches[i]);
  }
  if (plan_.sample && !frames_.make_room(given.frames, *context_, queue_)) return false;
  for (size_t i = 0; i < kernels_.size(); ++i) {
    const Constants& constants = *resident_->constants[i];
    kernels_[i].bind(plan_.steps[i].arguments, {arena_, constants.memory, frames_.buffer()},
                     constants.offset);
  }
  is_bound_ = true;
  return true;
}

void Execution::stage(const RunInputs& given, Tensors inputs) const {
  if (plan_.sample) frames_.stage(given.frames);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!given.inputs[i] && inputs[i].count() != 0)
      std::memcpy(staged(plan_.inputs[i].offset), inputs[i].data(), inputs[i].type().bytes());
  }
}

void Execution::upload(const RunInputs& given, Events& events) {
  for (size_t i = 0; i < plan_.inputs.size(); ++i) {
    const auto& [tensor, offset] = plan_.inputs[i];
    if (given.inputs[i]) {
      if (plan_.is_read_in_arena[i]) given.inputs[i]->copy_to(context_, queue_, arena_, offset, events);
    } else if (tensor.count() != 0) {
      queue_.enqueueWriteBuffer(arena_, CL_FALSE, offset, tensor.type().bytes(), staged(offset), nullptr,
                                events.add("an upload"));
    }
  }
  for (const auto& [step, argument, input] : plan_.in_place) {
    const uint64_t offset = plan_.steps[step].arguments[argument].offset;
    if (const std::shared_ptr<DeviceBuffer>& own = given.inputs[input]) {
      kernels_[step].rebind(argument, own->place_in(context_, queue_, events),
                            offset - plan_.inputs[input].offset);
    } else {
      kernels_[step].rebind(argument, arena_, offset);
    }
  }
  if (plan_.has_error_flags)
    queue_.enqueueFillBuffer(arena_, cl_uchar{0}, plan_.error_flags_offset, kernels_.size(), nullptr,
                             events.add("a fill"));
}

void Execution::download(const RunInputs& given, bool gathers, Events& events) {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Tensor& output = outputs_[i];
    const auto& [constant, offset] = plan_.outputs[i];
    if (given.outputs[i]) {
      given.outputs[i]->copy_from(context_, queue_, arena_, offset, events);
    } else if (!constant && output.count() != 0 && !(gathers && plan_.gather.value().covers[i])) {
      queue_.enqueueReadBuffer(arena_, CL_FALSE, offset, output.type().bytes(), output.data(), nullptr,
                               events.add("a download"));
    }
  }
  if (plan_.has_error_flags)
    queue_.enqueueReadBuffer(arena_, CL_FALSE, plan_.error_flags_offset, kernels_.size(), error_flags(),
                             nullptr, events.add("a download"));
}

bool Execution::run(const RunInputs& given) {
  Context& context = *context_;
  ++context.running;
  ++context.runs_begun;
  const std::unique_ptr<Context, void (*)(Context*)> leave(&context, [](Context* of) { --of->running; });
  if (given.profile && seconds_.empty())
    queue_ = cl::CommandQueue(context.handle, context.adapter.device, CL_QUEUE_PROFILING_ENABLE);
  Events events;
  if (plan_.sample && !frames_.begin(given.frames, queue_, events)) return false;
  upload(given, events);

  const size_t first_kernel = events.size();
  {
    const bool each_has_event = given.profile || !context.adapter.sticky_faults;
    const std::lock_guard lock(context.launching);
    for (const BoundKernel& kernel : kernels_)
      kernel.enqueue(queue_, each_has_event ? events.add("a kernel") : nullptr);
  }
  frames_.end(queue_);
  const bool gathers = gather_ && gather_->enqueue(given.least_scores, queue_, events);
  download(given, gathers, events);
  sleep_while_others_run();
  events.finish(queue_);
  if (gathers) gather_->scatter(queue_);
  if (given.profile) {
    seconds_.resize(kernels_.size());
    for (size_t i = 0; i < seconds_.size(); ++i) seconds_[i] = events.seconds(first_kernel + i);
  }
  return true;
}

/// Drivers may spin in `clFinish`, which takes a core and slows the threads that queue kernels. That buys the
/// least delay for one picture alone. A batch, or a run among others, polls and sleeps instead.
void Execution::sleep_while_others_run() {
  const auto should_sleep = [&] {
    return context_->running > 1 || (plan_.sample && plan_.sample->batch > 1);
  };
  if (!should_sleep()) return;
  cl::Event done;
  queue_.enqueueMarkerWithWaitList(nullptr, &done);
  queue_.flush();
  while (should_sleep() && done.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>() > CL_COMPLETE)
    std::this_thread::sleep_for(std::chrono::microseconds(100));
}

void Execution::mark_lost() {
  const std::lock_guard lock(mutex_);
  if (context_) context_->lost = true;
}

}  // namespace sluice::opencl
