#include "devices/opencl/execution.hpp"

#include <algorithm>
#include <cstring>
#include <thread>
#include <utility>

#include "core/runtime/worker.hpp"
#include "devices/opencl/device_buffer.hpp"
#include "devices/opencl/events.hpp"
#include "devices/opencl/kernels/frames.hpp"
#include "devices/opencl/plan.hpp"

// Each request has a queue, an arena and pinned staging memory of its own, so one request's upload, another's
// kernels and a third's download overlap. It calls the driver only on a worker thread, which it abandons if
// the driver hangs.

namespace sluice::opencl {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// A plan's kernels and constants in one context.
struct DeviceProgram {
  DeviceProgram(const Plan& plan, std::shared_ptr<Context> in)
      : context(std::move(in)), constants(context->constants.upload(plan.steps, *context)) {
    std::vector<const Launch*> launches;
    for (const Step& step : plan.steps) launches.push_back(&step.launch);
    programs = context->build(launches);
  }

  std::shared_ptr<Context> context;
  // For each step.
  std::vector<std::shared_ptr<const Constants>> constants;
  std::vector<cl::Program> programs;
};

/// What the requests of one program share.
class SharedPlan {
 public:
  SharedPlan(Plan made, std::shared_ptr<ContextProvider> provider)
      : plan(std::move(made)), provider_(std::move(provider)) {}

  std::shared_ptr<const DeviceProgram> resident() {
    const std::lock_guard lock(mutex_);
    if (!resident_ || resident_->context->lost) {
      resident_.reset();
      const std::shared_ptr<Context> context = provider_->context();
      try {
        resident_ = std::make_shared<const DeviceProgram>(plan, context);
      } catch (const cl::Error&) {
        context->lost = true;
        throw;
      }
    }
    return resident_;
  }

  const Plan plan;

 private:
  std::shared_ptr<ContextProvider> provider_;
  std::mutex mutex_;
  std::shared_ptr<const DeviceProgram> resident_;
};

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

/// The inputs and outputs of a run that lie on the device; null for each of the others.
struct Bindings {
  std::vector<std::shared_ptr<DeviceBuffer>> inputs;
  std::vector<std::shared_ptr<DeviceBuffer>> outputs;
};

/// One request's queue, buffers and kernels. Its members that call the driver run on the worker.
class Execution {
 public:
  explicit Execution(std::shared_ptr<SharedPlan> shared) : shared_(std::move(shared)), plan_(shared_->plan) {}
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;
  ~Execution() {
    // Transfers that a failed run left in the queue still use the staging memory.
    if (queue_() != nullptr) clFinish(queue_());
  }

  [[nodiscard]] bool ready_for(uint64_t frame_bytes) const {
    return frames_ && frames_->bytes >= frame_bytes;
  }

  /// Allocates, and sets the kernels' arguments. Only larger frames make that necessary again.
  void prepare(uint64_t frame_bytes) {
    if (!resident_) open();
    const Context& context = *resident_->context;
    const uint64_t room = frame_bytes + frame_bytes / 4;
    device_frames_ = context.allocate(room, "its frames", CL_MEM_READ_ONLY);
    for (size_t i = 0; i < kernels_.size(); ++i) {
      const Constants& constants = *resident_->constants[i];
      kernels_[i].bind(plan_.steps[i].arguments, {arena_, constants.memory, device_frames_},
                       constants.offset);
    }
    frames_.emplace(context, queue_, room);
  }

  [[nodiscard]] std::byte* input(size_t index) const {
    return staging_->data() + (plan_.inputs[index].offset - plan_.inputs_offset);
  }
  [[nodiscard]] std::byte* frames() const { return frames_->data(); }
  [[nodiscard]] std::byte* error_flags() const {
    return staging_->data() + (plan_.error_flags_offset - plan_.inputs_offset);
  }
  [[nodiscard]] Tensors outputs() const { return outputs_; }
  [[nodiscard]] const std::vector<double>& seconds() const { return seconds_; }

  void run(const Bindings& bindings, uint64_t frame_bytes, bool profile) {
    const Context& context = *resident_->context;
    if (profile && seconds_.empty())
      queue_ = cl::CommandQueue(context.handle, context.adapter.device, CL_QUEUE_PROFILING_ENABLE);
    Events events;
    for (size_t i = 0; i < plan_.inputs.size(); ++i) {
      const auto& [tensor, offset] = plan_.inputs[i];
      if (bindings.inputs[i]) {
        bindings.inputs[i]->copy_to(resident_->context, queue_, arena_, offset, events);
      } else if (tensor.count() != 0) {
        queue_.enqueueWriteBuffer(arena_, CL_FALSE, offset, tensor.type().bytes(), input(i), nullptr,
                                  events.add("an upload"));
      }
    }
    if (frame_bytes != 0)
      queue_.enqueueWriteBuffer(device_frames_, CL_FALSE, 0, frame_bytes, frames(), nullptr,
                                events.add("an upload"));
    if (plan_.has_error_flags)
      queue_.enqueueFillBuffer(arena_, cl_uchar{0}, plan_.error_flags_offset, kernels_.size(), nullptr,
                               events.add("a fill"));

    const size_t first_kernel = events.size();
    launch(profile || !context.adapter.sticky_faults ? &events : nullptr);

    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Tensor& output = outputs_[i];
      const auto& [constant, offset] = plan_.outputs[i];
      if (bindings.outputs[i]) {
        bindings.outputs[i]->copy_from(resident_->context, queue_, arena_, offset, events);
      } else if (!constant && output.count() != 0) {
        queue_.enqueueReadBuffer(arena_, CL_FALSE, offset, output.type().bytes(), output.data(), nullptr,
                                 events.add("a download"));
      }
    }
    if (plan_.has_error_flags)
      queue_.enqueueReadBuffer(arena_, CL_FALSE, plan_.error_flags_offset, kernels_.size(), error_flags(),
                               nullptr, events.add("a download"));
    wait_for_launchers();
    events.finish(queue_);
    if (!profile) return;
    seconds_.resize(kernels_.size());
    for (size_t i = 0; i < seconds_.size(); ++i) seconds_[i] = events.seconds(first_kernel + i);
  }

  /// Safe while the worker is inside another member.
  void mark_lost() {
    const std::lock_guard lock(mutex_);
    if (context_) context_->lost = true;
  }

 private:
  /// With an event for each kernel, or none.
  void launch(Events* events) {
    Context& context = *resident_->context;
    ++context.launchers;
    const std::unique_ptr<Context, void (*)(Context*)> leave(&context, [](Context* of) { --of->launchers; });
    const std::lock_guard lock(context.launching);
    for (const BoundKernel& kernel : kernels_)
      kernel.enqueue(queue_, events != nullptr ? events->add("a kernel") : nullptr);
  }

  /// Drivers may busy-wait in `clFinish`, which slows other threads that enqueue kernels. So while any thread
  /// is enqueuing, this one polls and sleeps instead.
  void wait_for_launchers() {
    const std::atomic<int>& launchers = resident_->context->launchers;
    if (launchers > 0) {
      cl::Event done;
      queue_.enqueueMarkerWithWaitList(nullptr, &done);
      queue_.flush();
      while (launchers > 0 && done.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>() > CL_COMPLETE)
        std::this_thread::sleep_for(50us);
    }
  }

  void open() {
    const std::shared_ptr<const DeviceProgram> resident = shared_->resident();
    const Context& context = *resident->context;
    {
      const std::lock_guard lock(mutex_);
      context_ = resident->context;
    }
    queue_ = cl::CommandQueue(context.handle, context.adapter.device);
    arena_ = context.allocate(plan_.arena_bytes, "a request");
    for (size_t i = 0; i < plan_.steps.size(); ++i)
      kernels_.emplace_back(context, resident->programs[i], plan_.steps[i].launch);

    // Staging mirrors the end of the arena, and then holds the outputs.
    uint64_t bytes = aligned_up(plan_.arena_bytes - plan_.inputs_offset);
    std::vector<uint64_t> offsets;
    for (const Plan::Placed& output : plan_.outputs)
      offsets.push_back(std::exchange(bytes, bytes + aligned_up(output.tensor.type().bytes())));
    staging_.emplace(context, queue_, bytes);
    for (size_t i = 0; i < offsets.size(); ++i) {
      const Tensor& output = plan_.outputs[i].tensor;
      outputs_.push_back(output ? output : Tensor::borrow(output.type(), staging_->data() + offsets[i]));
    }
    resident_ = resident;
  }

  std::shared_ptr<SharedPlan> shared_;
  const Plan& plan_;
  std::mutex mutex_;
  std::shared_ptr<Context> context_;  // under the mutex
  std::shared_ptr<const DeviceProgram> resident_;
  cl::CommandQueue queue_;
  cl::Buffer arena_;
  cl::Buffer device_frames_;
  std::vector<BoundKernel> kernels_;
  std::optional<PinnedBuffer> staging_;
  std::optional<PinnedBuffer> frames_;
  std::vector<Tensor> outputs_;
  std::vector<double> seconds_;
};

class Instance final : public ProgramInstance {
 public:
  explicit Instance(std::shared_ptr<SharedPlan> shared) : shared_(std::move(shared)) {}
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance() override { close(2s); }

  Tensors run(Tensors inputs, std::span<const Sampling> frames, const RunOptions& options) override {
    const Plan& plan = shared_->plan;
    const Clock::time_point start = Clock::now();
    const Clock::duration limit = options.timeout != 0s ? options.timeout : default_timeout();
    if (!execution_) {
      execution_ = std::make_shared<Execution>(shared_);
      worker_ = std::make_unique<Worker>();
    }
    const uint64_t frame_bytes = plan.sample ? pack_frames(*plan.sample, frames, nullptr) : 0;
    if (!execution_->ready_for(frame_bytes))
      call(limit, [=](Execution& execution) { execution.prepare(frame_bytes); });
    if (plan.sample) pack_frames(*plan.sample, frames, execution_->frames());
    Bindings bindings;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!bindings.inputs.emplace_back(DeviceBuffer::of(inputs[i])) && inputs[i].count() != 0)
        std::memcpy(execution_->input(i), inputs[i].data(), inputs[i].type().bytes());
    }
    std::ranges::transform(options.destinations, std::back_inserter(bindings.outputs), DeviceBuffer::of);
    bindings.outputs.resize(plan.outputs.size());
    const bool profile = options.command_seconds != nullptr;
    call(limit, [=](Execution& execution) { execution.run(bindings, frame_bytes, profile); });
    last_run_ = Clock::now() - start;

    if (profile)
      options.command_seconds->insert(options.command_seconds->end(), execution_->seconds().begin(),
                                      execution_->seconds().end());
    for (size_t i = 0; plan.has_error_flags && i < plan.steps.size(); ++i)
      require(execution_->error_flags()[i] == std::byte{0}, "{}: an index is outside its axis",
              plan.steps[i].label);
    outputs_.clear();
    for (size_t i = 0; i < plan.outputs.size(); ++i)
      outputs_.push_back(bindings.outputs[i] ? options.destinations[i] : execution_->outputs()[i]);
    return outputs_;
  }

 private:
  /// The default timeout is long: with no device to fail over to, a false alarm costs more than the wait. A
  /// driver may compile kernels when they first run.
  [[nodiscard]] Clock::duration default_timeout() const {
    return last_run_ == 0s ? 15min : std::max<Clock::duration>(1min, 10 * last_run_);
  }

  void call(Clock::duration limit, const std::function<void(Execution&)>& action) {
    worker_->start([execution = execution_, action] { translate_errors([&] { action(*execution); }); });
    try {
      require(worker_->wait(limit), Cause::device_lost, "OpenCL: the device did not answer within {:.1f} s",
              std::chrono::duration<double>(limit).count());
    } catch (const Error&) {
      execution_->mark_lost();
      close(100ms);
      throw;
    }
  }

  /// Releasing OpenCL objects can hang too, so the worker does it.
  void close(Clock::duration limit) {
    if (!worker_) return;
    try {
      if (worker_->wait(0s)) {
        worker_->start([execution = std::move(execution_)] {});
        worker_->wait(limit);
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): that call was given up
    }
    execution_.reset();
    worker_.reset();
  }

  std::shared_ptr<SharedPlan> shared_;
  std::shared_ptr<Execution> execution_;
  std::unique_ptr<Worker> worker_;
  std::vector<Tensor> outputs_;
  Clock::duration last_run_{};
};

struct Loaded final : LoadedProgram {
  [[nodiscard]] std::unique_ptr<ProgramInstance> instantiate() const override {
    return std::make_unique<Instance>(shared);
  }

  std::shared_ptr<SharedPlan> shared;
};

}  // namespace

std::unique_ptr<LoadedProgram> load_program(const Program& program,
                                            const std::shared_ptr<ContextProvider>& provider) {
  return translate_errors([&] {
    Plan plan(program, provider->adapter.hardware);
    const std::shared_ptr<Context> context = provider->context();
    // What could never run is refused before any kernel is built.
    context->require_room(plan.constant_bytes, "its weights");
    context->require_room(plan.arena_bytes, "a request");
    try {
      apply_tuning(plan, program, *provider);
      fit_work_groups(plan, program, *context);
    } catch (const cl::Error&) {
      context->lost = true;
      throw;
    }
    auto loaded = std::make_unique<Loaded>();
    loaded->shared = std::make_shared<SharedPlan>(std::move(plan), provider);
    loaded->shared->resident();
    return loaded;
  });
}

}  // namespace sluice::opencl
