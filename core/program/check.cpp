#include "core/program/check.hpp"

#include <algorithm>
#include <map>

#include "core/base/error.hpp"
#include "core/graph/ops/control.hpp"
#include "core/program/check_band.hpp"

namespace sluice {
namespace {

constexpr uint64_t kMaxArenaBytes = uint64_t{16} << 30U;

void check_storage(const Storage& storage, const Program& program) {
  switch (storage.space) {
    case Space::arena:
      require(storage.bytes <= program.arena_bytes &&
                  storage.position <= program.arena_bytes - storage.bytes &&
                  storage.position % kAlignment == 0,
              "a storage lies outside the arena");
      break;
    case Space::constant:
      require(storage.data && storage.data.type().bytes() == storage.bytes, "a constant has the wrong size");
      break;
    case Space::input:
      require(storage.position < program.inputs.size() &&
                  program.inputs[storage.position].bytes() == storage.bytes,
              "a storage does not match its input");
      break;
    case Space::local: require(storage.bytes <= kMaxTensorBytes, "a local storage is too large"); break;
  }
}

const Storage& check_view(const View& view, const Program& program) {
  require(view.storage < program.storages.size(), "a view has no storage");
  const Storage& storage = program.storages[view.storage];
  check_limits(view.type);
  const int64_t count = view.type.count();
  if (view.packed) {
    require(storage.space == Space::constant && view.place.offset == 0, "a packed operand is not a constant");
    return storage;
  }
  require(view.strides().size() == view.type.rank(), "a view's strides do not match its rank");
  const auto capacity = static_cast<int64_t>(storage.bytes / size_of(view.type.element));
  require(view.place.offset >= 0 && view.place.offset <= capacity, "a view starts outside its storage");
  int64_t lowest = view.place.offset;
  int64_t highest = view.place.offset;
  for (size_t axis = 0; axis < view.type.rank(); ++axis) {
    const int64_t stride = view.strides()[axis];
    const int64_t limit = 2 * kMaxTensorBytes / std::max<int64_t>(view.shape()[axis] - 1, 1);
    require(stride >= -limit && stride <= limit, "a view's stride is out of range");
    (stride < 0 ? lowest : highest) += stride * (view.shape()[axis] - 1);
  }
  require(count == 0 || (lowest >= 0 && highest < capacity), "a view reaches outside its storage");
  return storage;
}

bool is_plain(const View& view) {
  return !view.packed && Port::plain(view.type.rank()).accepts(view.shape(), view.strides());
}

void check_ports(const std::vector<Port>& ports, const std::vector<View>& views, const Program& program) {
  for (size_t i = 0; i < views.size(); ++i) {
    const Port& port = ports.at(i);
    const View& view = views[i];
    require(view.packed ? port.packed_bytes != 0 && port.packed_bytes == program.storages[view.storage].bytes
                        : port.packed_bytes == 0 && port.accepts(view.shape(), view.strides()),
            "a layout does not suit the kernel");
  }
}

Types types_of(const Graph& graph, const std::vector<Terminal>& terminals) {
  Types types;
  for (const Terminal& terminal : terminals) types.push_back(graph.type(terminal.value));
  return types;
}

void check_bodies(const Command& command, const Target& target) {
  const std::vector<Subgraph> graphs =
      command.kernel == kControlKernel ? ops::bodies_of(command.op) : std::vector<Subgraph>();
  require(command.bodies.size() == graphs.size(), "the command has the wrong number of bodies");
  for (size_t i = 0; i < graphs.size(); ++i) {
    const Graph& graph = *graphs[i];
    const Program& body = *command.bodies[i];
    check_program(body, target);
    require(body.inputs == types_of(graph, graph.inputs()) &&
                std::ranges::equal(body.outputs, types_of(graph, graph.outputs()), {}, &View::type),
            "a body has the wrong types");
  }
}

/// The type that a kernel computes with when it reads or writes the view.
Type computed_type(const View& view, const Target& target) {
  const bool is_narrow = std::ranges::count(target.narrow_storage, view.type.element) != 0;
  return is_narrow ? Type{Element::f32, view.shape()} : view.type;
}

void check_command(const Command& command, const Program& program, const Target& target) {
  std::vector<Operand> operands;
  for (const View& view : command.inputs) {
    const Storage& storage = check_view(view, program);
    const Type type = computed_type(view, target);
    const bool readable =
        storage.space == Space::constant && type == view.type && view.place.offset == 0 && is_plain(view);
    operands.push_back({type, readable ? Tensor::borrow(type, storage.data.data()) : Tensor()});
  }
  for (const View& view : command.outputs) {
    const Space space = check_view(view, program).space;
    require(space == Space::arena || space == Space::local, "a result lies outside the arena");
  }
  const Types results = command.op.infer(operands);
  const auto holds = [&](const View& view, const Type& result) {
    return view.type == result || computed_type(view, target) == result;
  };
  require(std::ranges::equal(command.outputs, results, holds), "the results have the wrong types");

  // A target only asks whether an operand is constant, so the packed form can stand in for it.
  for (size_t i = 0; i < operands.size(); ++i) {
    const View& view = command.inputs[i];
    operands[i].constant = view.packed ? program.storages[view.storage].data : operands[i].constant;
  }
  const KernelChoice choice = target.choose({command.op, operands, results});
  require(choice.kernel == command.kernel && choice.refusal.empty(),
          "the device has no such kernel for this op");
  check_ports(choice.ports.inputs, command.inputs, program);
  check_ports(choice.ports.outputs, command.outputs, program);
  check_bodies(command, target);
}

/// Every view of a storage must have the element type that is written there.
void check_elements(const Program& program) {
  std::map<uint32_t, Element> first_seen;
  const auto check = [&](const View& view) {
    const Storage& storage = program.storages[view.storage];
    const Element held = storage.space == Space::constant ? storage.data.element()
                         : storage.space == Space::input
                             ? program.inputs[storage.position].element
                             : first_seen.try_emplace(view.storage, view.type.element).first->second;
    require(view.packed || view.type.element == held, "a view's type is not what its storage holds");
  };
  for (const Command& command : program.commands) {
    std::ranges::for_each(command.inputs, check);
    std::ranges::for_each(command.outputs, check);
  }
  std::ranges::for_each(program.outputs, check);
}

void check_bands(const Program& program, const Target& target) {
  size_t next = 0;
  for (const Band& band : program.bands) {
    require(band.first >= next && band.count >= 2 && band.count <= kMaxBandCommands && band.step >= 1 &&
                size_t{band.first} + band.count <= program.commands.size(),
            "a band is out of range");
    next = band.first + band.count;
    for (size_t index = band.first; index < next; ++index)
      require(target.runs_by_rows(program.commands[index].kernel), "a kernel of a band does not run by rows");
    const auto [rules, plan] = plan_band(program, band);
    check_band(program, band, rules, plan);
  }

  const auto is_local = [&](const View& view) {
    return program.storages[view.storage].space == Space::local;
  };
  const std::vector<size_t> times = start_times(program);
  for (size_t index = 0; index < times.size(); ++index) {
    const Command& command = program.commands[index];
    const bool banded = times[index] != index || (index + 1 < times.size() && times[index + 1] == index);
    require(banded || (std::ranges::none_of(command.inputs, is_local) &&
                       std::ranges::none_of(command.outputs, is_local)),
            "a local storage is used outside a band");
  }
  require(std::ranges::none_of(program.outputs, is_local), "an output is local");
}

/// Replays the program, holding the ranges of the arena that are alive.
void check_lifetimes(const Program& program) {
  std::vector<size_t> uses_left(program.storages.size(), 0);
  for (const Command& command : program.commands) {
    for (const View& view : command.inputs) ++uses_left[view.storage];
    for (const View& view : command.outputs) ++uses_left[view.storage];
  }
  for (const View& view : program.outputs) ++uses_left[view.storage];

  std::map<uint64_t, uint32_t> alive;  // position to storage
  const auto occupies = [&](const View& view) {
    return program.storages[view.storage].space == Space::arena && program.storages[view.storage].bytes != 0;
  };
  const auto claim = [&](const View& view, bool reads) {
    if (!occupies(view)) return;
    const Storage& storage = program.storages[view.storage];
    const auto after = alive.lower_bound(storage.position);
    if (after != alive.end() && after->second == view.storage) return;
    require(!reads || view.type.count() == 0, "a tensor is read before it is written");
    const bool clear_above = after == alive.end() || after->first >= storage.position + storage.bytes;
    const bool clear_below =
        after == alive.begin() ||
        std::prev(after)->first + program.storages[std::prev(after)->second].bytes <= storage.position;
    require(clear_above && clear_below, "two tensors that are alive together overlap");
    alive.emplace(storage.position, view.storage);
  };
  const auto release = [&](const View& view) {
    if (occupies(view) && --uses_left[view.storage] == 0)
      alive.erase(program.storages[view.storage].position);
  };
  const std::vector<size_t> times = start_times(program);
  for (size_t index = 0; index < times.size(); ++index) {
    for (const View& view : program.commands[index].inputs) claim(view, true);
    for (const View& view : program.commands[index].outputs) claim(view, false);
    if (index + 1 < times.size() && times[index + 1] == times[index]) continue;
    for (size_t ended = times[index]; ended <= index; ++ended) {
      for (const View& view : program.commands[ended].inputs) release(view);
      for (const View& view : program.commands[ended].outputs) release(view);
    }
  }
  for (const View& view : program.outputs) claim(view, true);
}

Types gather(const Types& slots, const std::vector<uint32_t>& numbers) {
  Types types;
  for (const uint32_t number : numbers) {
    require(number < slots.size(), "a slot is read before it is written");
    types.push_back(slots[number]);
  }
  return types;
}

}  // namespace

void check_program(const Program& program, const Target& target) {
  require(program.arena_bytes <= kMaxArenaBytes,
          "the model needs {} bytes of working memory; the limit is 16 GiB", program.arena_bytes);
  for (const Storage& storage : program.storages) check_storage(storage, program);
  for (const Command& command : program.commands) {
    in_context(command.label.empty() ? command.kernel : command.label,
               [&] { check_command(command, program, target); });
  }
  for (const View& view : program.outputs) {
    const Storage& storage = check_view(view, program);
    require(storage.space != Space::input && is_plain(view), "an output is not plain");
  }
  check_elements(program);
  check_bands(program, target);
  check_lifetimes(program);
}

void check_state(const CompiledModel& model) {
  for (const StatePorts& ports : model.state) {
    require(ports.input < model.inputs.size() && ports.output < model.output_types.size() &&
                std::ranges::count(model.state, ports.input, &StatePorts::input) == 1,
            "a state's ports are missing or repeated");
    const ModelInput& input = model.inputs[ports.input];
    const Type& output = model.output_types[ports.output];
    require(!input.fixed, "input '{}' cannot be both state and constant", input.name);
    require(input.type == output, "output '{}' is {}, so it cannot feed input '{}', which is {}",
            model.output_names[ports.output], to_string(output), input.name, to_string(input.type));
  }
}

void check_model(const CompiledModel& model, const Target& target) {
  require(model.target == target.id, "it was compiled for {}, not {}", model.target, target.id);
  Types slots;
  for (const ModelInput& input : model.inputs) slots.push_back(input.type);
  for (const Partition& partition : model.partitions) {
    for (const uint32_t slot : partition.inputs) {
      require(slot >= model.inputs.size() || !model.inputs[slot].fixed, "a partition reads a fixed input");
    }
    const Types given = gather(slots, partition.inputs);
    if (partition.program) {
      require(!partition.on_fallback || target.fallback != nullptr, "the device has no fallback");
      check_program(*partition.program, partition.on_fallback ? *target.fallback : target);
      require(given == partition.program->inputs, "a partition's inputs have the wrong types");
      for (const View& view : partition.program->outputs) slots.push_back(view.type);
    } else {
      require(partition.host.has_value(), "a partition is empty");
      const Graph& graph = **partition.host;
      require(given == types_of(graph, graph.inputs()), "a partition's inputs have the wrong types");
      for (Type& type : types_of(graph, graph.outputs())) slots.push_back(std::move(type));
    }
  }
  for (const uint32_t slot : model.output_slots)
    require(slot >= model.inputs.size(), "an output is an input's slot");
  require(gather(slots, model.output_slots) == model.output_types &&
              model.output_names.size() == model.output_types.size(),
          "the outputs have the wrong types");
  check_state(model);
}

}  // namespace sluice
