// Runs a compiled model's partitions in turn, and carries its state from one run to the next.

#include <algorithm>

#include "core/graph/interpret.hpp"
#include "core/program/program.hpp"
#include "core/runtime/device.hpp"

namespace sluice {
namespace {

struct ModelState final : ProgramState {
  std::vector<Tensor> values;                           ///< for each of the model's states
  std::vector<std::unique_ptr<ProgramState>> programs;  ///< for each partition
};

class Partitions final : public LoadedProgram {
 public:
  /// Where a state's next value is made.
  struct Source {
    size_t partition = 0;
    size_t output = 0;
  };

  Partitions(const Device& device, const CompiledModel& compiled) : model(compiled), device_(device) {
    for (const Partition& partition : model.partitions) {
      const Device& runner = partition.on_fallback ? *device.fallback_device() : device;
      programs.push_back(partition.program ? runner.load(*partition.program) : nullptr);
    }
    for (const StatePorts& ports : model.state) on_device.push_back(updater_of(ports));
  }

  [[nodiscard]] std::unique_ptr<ProgramInstance> instantiate() const override;

  [[nodiscard]] std::unique_ptr<ProgramState> create_state() const override {
    auto state = std::make_unique<ModelState>();
    for (size_t i = 0; i < model.state.size(); ++i) {
      Tensor zeros(model.inputs[model.state[i].input].type);
      state->values.push_back(on_device[i] ? device_.import(std::move(zeros)) : std::move(zeros));
    }
    for (const auto& program : programs)
      state->programs.push_back(program ? program->create_state() : nullptr);
    return state;
  }

  const CompiledModel& model;
  std::vector<std::unique_ptr<LoadedProgram>> programs;  ///< null for a host partition
  /// For each state that can stay in the device's memory, the output that is written over it.
  std::vector<std::optional<Source>> on_device;

 private:
  /// A program of the device that makes the next value for this state alone, and is the only one to see the
  /// last.
  [[nodiscard]] std::optional<Source> updater_of(const StatePorts& ports) const {
    const uint32_t slot = model.output_slots[ports.output];
    const auto shares_it = [&](const StatePorts& other) { return model.output_slots[other.output] == slot; };
    if (std::ranges::count_if(model.state, shares_it) > 1 ||
        std::ranges::count(model.output_slots, ports.input) != 0)
      return std::nullopt;
    std::optional<Source> source;
    size_t first = model.inputs.size();
    for (size_t index = 0; index < model.partitions.size(); ++index) {
      const Partition& partition = model.partitions[index];
      const size_t outputs =
          partition.program ? partition.program->outputs.size() : partition.host.value()->outputs().size();
      if (slot >= first && slot < first + outputs && partition.program && !partition.on_fallback) {
        const Program& program = *partition.program;
        if (program.storages[program.outputs[slot - first].storage].space != Space::arena)
          return std::nullopt;
        source = Source{index, slot - first};
      } else if (std::ranges::count(partition.inputs, ports.input) != 0) {
        return std::nullopt;
      }
      first += outputs;
    }
    return source;
  }

  const Device& device_;
};

class Instance final : public ProgramInstance {
 public:
  explicit Instance(const Partitions& loaded) : loaded_(loaded), model_(loaded.model) {
    for (const auto& program : loaded.programs)
      instances_.push_back(program ? program->instantiate() : nullptr);
  }

  Tensors run(Tensors inputs, std::span<const Sampling> frames, const RunOptions& options) override {
    auto* state = static_cast<ModelState*>(options.program_state);
    if (state == nullptr && zeros_.empty()) {
      for (const StatePorts& ports : model_.state) zeros_.emplace_back(model_.inputs[ports.input].type);
    }
    const Tensors values = state != nullptr ? state->values : zeros_;
    slots_.assign(inputs.begin(), inputs.end());
    for (size_t i = 0; i < values.size(); ++i) slots_[model_.state[i].input] = values[i];

    for (size_t index = 0; index < model_.partitions.size(); ++index) {
      const Partition& partition = model_.partitions[index];
      arguments_.clear();
      for (const uint32_t slot : partition.inputs) arguments_.push_back(slots_[slot]);
      if (!instances_[index]) {
        std::ranges::move(interpret(*partition.host.value(), arguments_), std::back_inserter(slots_));
        continue;
      }
      RunOptions own = options;
      if (state != nullptr) {
        own.program_state = state->programs[index].get();
        own.destinations = destinations(index, values);
      }
      std::ranges::copy(instances_[index]->run(arguments_, frames, own), std::back_inserter(slots_));
    }

    outputs_.clear();
    for (const uint32_t slot : model_.output_slots) outputs_.push_back(slots_[slot]);
    if (state != nullptr) update_on_host(values);
    // The stream and the caller may let go of their memory before this runs again.
    slots_.clear();
    arguments_.clear();
    destinations_.clear();
    return outputs_;
  }

 private:
  Tensors destinations(size_t partition, Tensors values) {
    destinations_.assign(model_.partitions[partition].program.value().outputs.size(), {});
    for (size_t i = 0; i < values.size(); ++i) {
      const std::optional<Partitions::Source>& source = loaded_.on_device[i];
      if (source && source->partition == partition) destinations_[source->output] = values[i];
    }
    return destinations_;
  }

  /// For the values that no device has updated.
  void update_on_host(Tensors values) {
    // A host partition may hand an input straight on, and states that swap places must change all at once.
    for (Tensor& output : outputs_) {
      const auto holds_it = [&](const Tensor& value) {
        return !value.buffer() && value.data() == output.data();
      };
      if (!output.buffer() && std::ranges::any_of(values, holds_it))
        output = Tensor::copy_of(output.type(), output.data());
    }
    for (size_t i = 0; i < values.size(); ++i) {
      if (!values[i].buffer()) convert(outputs_[model_.state[i].output], values[i]);
    }
  }

  const Partitions& loaded_;
  const CompiledModel& model_;
  std::vector<std::unique_ptr<ProgramInstance>> instances_;
  std::vector<Tensor> zeros_;  // the state of a run that has no stream
  std::vector<Tensor> slots_;
  std::vector<Tensor> arguments_;
  std::vector<Tensor> destinations_;
  std::vector<Tensor> outputs_;
};

std::unique_ptr<ProgramInstance> Partitions::instantiate() const { return std::make_unique<Instance>(*this); }

}  // namespace

std::unique_ptr<LoadedProgram> Device::load_model(const CompiledModel& model) const {
  return std::make_unique<Partitions>(*this, model);
}

}  // namespace sluice
