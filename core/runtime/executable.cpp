#include "core/runtime/executable.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/frame/frame_buffer.hpp"
#include "core/graph/ops/sample.hpp"
#include "core/program/blob.hpp"
#include "core/runtime/stream_state.hpp"
#include "core/runtime/weights.hpp"

namespace sluice {
namespace {

bool samples_on_device(const CompiledModel& model) {
  const auto samples = [](const Command& command) { return command.op.as<ops::Sample>() != nullptr; };
  return std::ranges::any_of(model.partitions, [&](const Partition& partition) {
    return partition.program && !partition.on_fallback &&
           std::ranges::any_of(partition.program->commands, samples);
  });
}

}  // namespace

Executable::Executable(std::string_view blob, const std::shared_ptr<Device>& device)
    : Executable(read_blob(blob, device->target(), Weights::share), device) {}

Executable::Executable(CompiledModel model, std::shared_ptr<Device> device)
    : device_(std::move(device)),
      model_(std::make_shared<const CompiledModel>(std::move(model))),
      program_(device_->load_model(*model_)),
      imports_frames_(device_->traits().imports_frames && samples_on_device(*model_)) {}

Executable::Executable(const Executable& preferred, std::shared_ptr<Device> list,
                       std::unique_ptr<LoadedProgram> dispatcher)
    : device_(std::move(list)),
      preferred_device_(preferred.preferred_device_),
      model_(preferred.model_),
      program_(std::move(dispatcher)) {}

const Types& Executable::output_types() const { return model_->output_types; }

int Executable::frame_capacity() const { return model_->frame_capacity; }

std::unique_ptr<Request> Executable::create_request() const {
  return std::make_unique<Request>(shared_from_this());
}

std::unique_ptr<ProgramInstance> Executable::instantiate() const { return create_request(); }

Request::Request(std::shared_ptr<const Executable> executable)
    : executable_(std::move(executable)), instance_(executable_->program_->instantiate()) {}

Tensors Request::run(Tensors inputs, std::span<const Sampling> frames, const RunOptions& options) {
  // A list leaves the rest to the member that runs the request, whose inputs may have other types.
  if (executable_->preferred_device_ != executable_->device_.get())
    return instance_->run(inputs, frames, options);

  const CompiledModel& model = executable_->model();
  require(std::ssize(frames) <= model.frame_capacity, "the model takes {} frames a run but got {}",
          model.frame_capacity, frames.size());
  inputs_.assign(model.inputs.size(), {});
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const ModelInput& input = model.inputs[i];
    if (input.fixed || std::ranges::count(model.state, i, &StatePorts::input) != 0) continue;
    require(i < inputs.size() && inputs[i], "input '{}' was not given", input.name);
    if (inputs[i].type() != input.type) {
      fail("input '{}' must be {} but is {}", input.name, to_string(input.type), to_string(inputs[i].type()));
    }
    inputs_[i] = inputs[i];
  }
  frames_.assign(frames.begin(), frames.end());
  if (!executable_->imports_frames_) std::ranges::transform(frames, frames_.begin(), mapped);
  RunOptions own = options;
  if (options.state != nullptr) own.program_state = &options.state->enter(executable_);
  return instance_->run(inputs_, frames_, own);
}

}  // namespace sluice
