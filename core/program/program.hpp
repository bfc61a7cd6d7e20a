#pragma once

#include <string>

#include "core/graph/graph.hpp"
#include "core/program/layout.hpp"
#include "core/program/score_gate.hpp"

namespace sluice {

enum class Space : uint8_t {
  arena,
  constant,
  input,
  local,  ///< used within one band only, and never there whole
};
constexpr Space last_value(Space /*tag*/) { return Space::local; }

/// A block of memory, by handle: only the device knows where it is.
struct Storage {
  Space space = Space::arena;
  uint64_t bytes = 0;
  uint64_t position = 0;  ///< the offset in the arena, or the number of the input
  Tensor data;            ///< a constant's contents
};

/// Its element type is the one in memory, which `Target::narrow_storage` may let differ from the op's.
struct View {
  uint32_t storage = 0;
  Type type;
  Placement place;
  bool packed = false;  ///< a constant in the kernel's own format, which has no `place`

  [[nodiscard]] const Shape& shape() const { return type.shape; }
  [[nodiscard]] const Ints& strides() const { return place.strides; }
};

enum class CommandKind : uint8_t { compute, copy, reorder, transfer };
constexpr CommandKind last_value(CommandKind /*tag*/) { return CommandKind::transfer; }

struct Program;
using Subprogram = std::shared_ptr<const Program>;
void save(Writer& writer, const Subprogram& program);
void load(Reader& reader, Subprogram& program);

/// The kernel that runs a Loop or an If by running the command's bodies.
inline constexpr std::string_view kControlKernel = "control";

/// One kernel call. A copy or reorder has a Broadcast to the same shape as its op.
struct Command {
  std::string kernel;
  CommandKind kind = CommandKind::compute;
  std::string label;
  Op op;
  std::vector<View> inputs;
  std::vector<View> outputs;
  std::vector<Subprogram> bodies;  ///< for kControlKernel: the op's graphs, compiled
};

/// Commands that run together, row by row: see band.hpp.
struct Band {
  uint32_t first = 0;
  uint32_t count = 0;
  uint32_t step = 0;  ///< the most units that a thread computes at a time
};

/// How and where to compute a graph of static shapes. Inputs and outputs have the plain layout.
struct Program {
  Types inputs;  ///< unused ones too
  std::vector<Storage> storages;
  std::vector<Command> commands;
  std::vector<View> outputs;
  uint64_t arena_bytes = 0;
  uint64_t arena_lower_bound = 0;  ///< the most bytes alive at once
  std::vector<Band> bands;         ///< in order, and apart
  ScoreGate gate;                  ///< on the outputs, for a target that `gathers_cells`
};

/// A part of a model: a program for the device, or a graph for the host, which sizes its tensors as it
/// runs. Partitions pass tensors through numbered slots: first the model's inputs, then each partition's
/// outputs in turn.
struct Partition {
  std::optional<Program> program;
  std::optional<Subgraph> host;
  std::vector<uint32_t> inputs;
  bool on_fallback = false;  ///< the program is for the device's fallback
};

/// Why a node runs on the fallback device.
struct Refusal {
  std::string op;
  std::string label;
  std::string reason;
};

struct ModelInput {
  std::string name;
  Type type;
  bool fixed = false;  ///< compiled in or fed by frames, so that a request need not give it
};

/// What a fixed-point target made of a model.
struct FixedPointReport {
  double integer_share = 0;        ///< of the multiplies
  std::vector<float> factors;      ///< for each input; 0 for one that does not become integers
  std::vector<std::string> notes;  ///< sentences for the user, on the scales chosen and what they cost
};

struct CompiledModel {
  std::string target;
  std::vector<ModelInput> inputs;
  std::vector<Partition> partitions;
  std::vector<std::string> output_names;
  std::vector<uint32_t> output_slots;
  Types output_types;
  int32_t frame_capacity = 0;
  std::vector<Refusal> refusals;
  std::vector<StatePorts> state;
  std::optional<FixedPointReport> fixed_point;
};

}  // namespace sluice
