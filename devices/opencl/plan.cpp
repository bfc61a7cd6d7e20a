#include "devices/opencl/plan.hpp"

#include <algorithm>
#include <numeric>

#include "devices/opencl/kernels/kernels.hpp"

namespace sluice::opencl {

Plan::Plan(const Program& program, const Hardware& hardware)
    : is_read_in_arena(program.inputs.size()), inputs_offset(aligned_up(program.arena_bytes)) {
  error_flags_offset = inputs_offset;
  for (const Type& type : program.inputs) {
    inputs.push_back({Tensor(type, nullptr), error_flags_offset});
    error_flags_offset += aligned_up(type.bytes());
  }
  arena_bytes = error_flags_offset + program.commands.size();

  const auto offset_in_storage = [&](const View& view) {
    const Storage& storage = program.storages[view.storage];
    const size_t size = size_of(view.type.element);
    require(storage.bytes / size <= INT32_MAX, "OpenCL kernels take tensors of under 2^31 elements");
    return view.place.offset * size;
  };
  const auto in_arena = [&](const View& view) {
    const Storage& storage = program.storages[view.storage];
    return (storage.space == Space::arena ? storage.position : inputs[storage.position].offset) +
           offset_in_storage(view);
  };
  const auto address_of = [&](const View& view, Step& step) -> Address {
    const Tensor& constant = program.storages[view.storage].data;
    if (!constant) return {Address::Buffer::arena, in_arena(view)};
    uint64_t start = 0;
    for (const Tensor& earlier : step.constants) start += aligned_up(earlier.type().bytes());
    step.constants.push_back(constant);
    constant_bytes = std::max(constant_bytes, start + aligned_up(constant.type().bytes()));
    return {Address::Buffer::constants, start + offset_in_storage(view)};
  };

  for (const Command& command : program.commands) {
    Step step{{}, {}, command.label.empty() ? std::string(command.op.name()) : command.label};
    in_context(step.label, [&] {
      for (const View& view : command.inputs) step.arguments.push_back(address_of(view, step));
      for (const View& view : command.outputs) step.arguments.push_back(address_of(view, step));
      step.launch = generate(command, program, hardware);
    });
    for (size_t i = 0; i < command.inputs.size(); ++i) {
      const Storage& storage = program.storages[command.inputs[i].storage];
      if (storage.space != Space::input) continue;
      if (step.launch.in_place == i) {
        in_place.push_back({steps.size(), i, storage.position});
      } else {
        is_read_in_arena[storage.position] = true;
      }
    }
    if (step.launch.extra == Extra::frames) {
      require(!sample, "a program samples frames twice");
      sample = *command.op.as<ops::Sample>();
      step.arguments.push_back({Address::Buffer::frames});
    } else if (step.launch.extra == Extra::error_flag) {
      has_error_flags = true;
      step.arguments.push_back({Address::Buffer::arena, error_flags_offset + steps.size()});
    }
    steps.push_back(std::move(step));
  }

  for (const View& view : program.outputs) {
    const Tensor& constant = program.storages[view.storage].data;
    outputs.push_back(constant ? Placed{Tensor::copy_of(view.type, constant.data() + offset_in_storage(view))}
                               : Placed{Tensor(view.type, nullptr), in_arena(view)});
  }
  std::vector<uint64_t> offsets;
  for (const Placed& output : outputs) offsets.push_back(output.offset);
  if (sample) gather = GatherPlan::of(program, offsets, sample->batch);
}

BoundKernel::BoundKernel(const Context& context, const cl::Program& program, const Launch& launch)
    : kernel(program, "run"),
      launcher(context.adapter, launch.source),
      shares_buffer(launch.shares_buffer),
      groups(launch.groups),
      threads(launch.threads) {
  if (launch.numbers.empty()) return;
  std::vector<int32_t> copy = launch.numbers;
  numbers = cl::Buffer(context.handle, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, copy.size() * sizeof(int32_t),
                       copy.data());
}

void BoundKernel::bind(const std::vector<Address>& arguments, const std::array<cl::Buffer, 3>& buffers,
                       uint64_t constants_offset) {
  cl_uint index = 0;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!shares_buffer[i]) kernel.setArg(index++, buffers.at(static_cast<size_t>(arguments[i].buffer)));
    const uint64_t start = arguments[i].buffer == Address::Buffer::constants ? constants_offset : 0;
    kernel.setArg(index++, cl_ulong{start + arguments[i].offset});
  }
  if (numbers() != nullptr) kernel.setArg(index, numbers);
}

void BoundKernel::rebind(size_t argument, const cl::Buffer& buffer, uint64_t offset) {
  cl_uint index = 0;
  for (size_t i = 0; i < argument; ++i) index += shares_buffer[i] ? 1 : 2;
  kernel.setArg(index, buffer);
  kernel.setArg(index + 1, cl_ulong{offset});
}

void BoundKernel::enqueue(const cl::CommandQueue& queue, cl::Event* event) const {
  launcher.enqueue(queue, kernel, groups * threads, threads, event);
}

int64_t max_group_size(const Context& context, const cl::Program& program, const Launch& launch) {
  // NVIDIA's driver says 256 of every kernel, but builds one for the size that its source requires.
  if (launch.resident_on_hopper != 0) return launch.threads;
  const size_t limit =
      cl::Kernel(program, "run").getWorkGroupInfo<CL_KERNEL_WORK_GROUP_SIZE>(context.adapter.device);
  return static_cast<int64_t>(std::clamp<size_t>(limit, 1, INT32_MAX));
}

void fit_work_groups(Plan& plan, const Program& program, Context& context) {
  std::vector<size_t> unsettled(plan.steps.size());
  std::iota(unsettled.begin(), unsettled.end(), 0);
  // A smaller variant is another kernel, with a limit of its own. Each round has fewer work-items, so it
  // ends.
  while (!unsettled.empty()) {
    std::vector<const Launch*> launches;
    for (const size_t index : unsettled) launches.push_back(&plan.steps[index].launch);
    const std::vector<cl::Program> built = context.programs.build(launches);
    std::vector<size_t> changed;
    for (size_t i = 0; i < built.size(); ++i) {
      Step& step = plan.steps[unsettled[i]];
      Hardware limited = context.adapter.hardware;
      limited.max_group_size = max_group_size(context, built[i], step.launch);
      if (step.launch.threads <= limited.max_group_size) continue;
      step.launch =
          in_context(step.label, [&] { return generate(program.commands[unsettled[i]], program, limited); });
      changed.push_back(unsettled[i]);
    }
    unsettled = std::move(changed);
  }
}

}  // namespace sluice::opencl
