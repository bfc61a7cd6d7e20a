#include "core/runtime/executable.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/graph/interpret.hpp"
#include "core/program/blob.hpp"
#include "core/runtime/remote_device.hpp"
#include "core/runtime/stream_state.hpp"

namespace sluice {
namespace {

/// One value for each of a model's states.
struct Carried final : StreamState::Part {
  explicit Carried(const CompiledModel& model) {
    for (const StatePorts& ports : model.state) values.emplace_back(model.inputs[ports.input].type);
  }

  std::vector<Tensor> values;
};

}  // namespace

Executable::Executable(std::string_view blob, std::shared_ptr<Device> device)
    : device_(std::move(device)),
      model_(std::make_shared<const CompiledModel>(read_blob(blob, device_->target()))) {
  if (const RemoteDevice* remote = as_remote(*device_)) {
    dispatcher_ = remote->adopt(*model_, blob);
    return;
  }
  for (const Partition& partition : model_->partitions) {
    const std::shared_ptr<Device> runner = partition.on_fallback ? device_->fallback_device() : device_;
    programs_.push_back(partition.program ? runner->load(*partition.program) : nullptr);
  }
}

Executable::Executable(const Executable& preferred, std::shared_ptr<Device> list,
                       std::unique_ptr<LoadedProgram> dispatcher)
    : device_(std::move(list)),
      preferred_device_(preferred.preferred_device_),
      model_(preferred.model_),
      dispatcher_(std::move(dispatcher)) {}

Executable::~Executable() = default;

const Types& Executable::output_types() const { return model_->output_types; }

int Executable::frame_capacity() const { return model_->frame_capacity; }

std::unique_ptr<Request> Executable::create_request() const {
  return std::make_unique<Request>(shared_from_this());
}

Request::Request(std::shared_ptr<const Executable> executable) : executable_(std::move(executable)) {
  for (const auto& program : executable_->programs_)
    instances_.push_back(program ? program->instantiate() : nullptr);
  if (executable_->dispatcher_) dispatcher_ = executable_->dispatcher_->instantiate();
}

Request::~Request() = default;

Tensors Request::run(Tensors inputs, std::span<const Sampling> frames, const RunOptions& options) {
  // A list leaves everything to whichever member runs the request.
  if (executable_->preferred_device_ != executable_->device_.get())
    return dispatcher_->run(inputs, frames, options);
  const CompiledModel& model = executable_->model();
  require(std::ssize(frames) <= model.frame_capacity, "the model takes {} frames a run but got {}",
          model.frame_capacity, frames.size());
  slots_.assign(model.inputs.size(), {});
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const ModelInput& input = model.inputs[i];
    if (input.fixed || std::ranges::count(model.state, i, &StatePorts::input) != 0) continue;
    require(i < inputs.size() && inputs[i], "input '{}' was not given", input.name);
    if (inputs[i].type() != input.type) {
      fail("input '{}' must be {} but is {}", input.name, to_string(input.type), to_string(inputs[i].type()));
    }
    slots_[i] = inputs[i];
  }
  if (options.state != nullptr) options.state->enter(executable_);
  if (dispatcher_) return dispatcher_->run(slots_, frames, options);

  StreamState passing;
  StreamState& state = options.state != nullptr ? *options.state : passing;
  const Tensors carried = model.state.empty() ? Tensors() : state.part<Carried>(&model, model).values;
  for (size_t i = 0; i < carried.size(); ++i) slots_[model.state[i].input] = carried[i];
  for (size_t i = 0; i < model.partitions.size(); ++i) {
    const Partition& partition = model.partitions[i];
    arguments_.clear();
    for (const uint32_t slot : partition.inputs) arguments_.push_back(slots_[slot]);
    if (instances_[i]) {
      for (const Tensor& result : instances_[i]->run(arguments_, frames, options)) slots_.push_back(result);
    } else {
      for (Tensor& result : interpret(*partition.host.value(), arguments_))
        slots_.push_back(std::move(result));
    }
  }

  outputs_.clear();
  for (const uint32_t slot : model.output_slots) outputs_.push_back(slots_[slot]);
  // A host partition may hand an input straight on, and states that swap places must change all at once.
  for (Tensor& output : outputs_) {
    if (std::ranges::count(carried, output.data(), &Tensor::data) != 0)
      output = Tensor::copy_of(output.type(), output.data());
  }
  for (size_t i = 0; i < carried.size(); ++i) convert(outputs_[model.state[i].output], carried[i]);
  return outputs_;
}

}  // namespace sluice
