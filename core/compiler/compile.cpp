#include "core/compiler/compile.hpp"

#include <algorithm>
#include <array>

#include "core/base/cancel.hpp"
#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "core/compiler/lowering/lowering.hpp"
#include "core/compiler/partition.hpp"
#include "core/compiler/passes/passes.hpp"
#include "core/compiler/print.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/control.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/narrow.hpp"
#include "core/graph/ops/quantize.hpp"
#include "core/program/check.hpp"
#include "core/program/memory_plan.hpp"

namespace sluice {
namespace {

bool always(const Target& /*target*/, Precision /*precision*/) { return true; }
bool keeps_integers(const Target& target, Precision precision) {
  return precision != Precision::f32 && target.multiplies(Element::u8);
}
bool rounds_to_bf16(const Target& target, Precision precision) {
  return precision == Precision::bf16 && target.multiplies(Element::bf16);
}
bool rounds_to_f16(const Target& target, Precision precision) {
  return precision == Precision::f16 && target.multiplies(Element::f16);
}
bool fuses_chains(const Target& target, Precision /*precision*/) { return target.fuses_chains; }

bool fuses_attention(const Target& target, Precision precision) {
  return target.fuses_chains || (target.attends_in_f16 && precision == Precision::f16);
}

bool has_conversions(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node& node) {
    return is_one_of<ops::Cast, ops::Dequantize, ops::NarrowConv, ops::Chain>(node.op);
  });
}

bool has_halves(const Graph& graph) {
  return std::ranges::any_of(values_of(graph), [&](ValueId value) {
    return graph.type(value).element == Element::f16 || graph.type(value).element == Element::bf16;
  });
}

struct GraphPass {
  std::string_view name;
  Graph (*run)(const Graph&, const Target&);
  bool (*applies)(const Target&, Precision) = always;
  /// If false, the pass is skipped: it would copy the whole graph and change nothing.
  bool (*finds_work)(const Graph&) = [](const Graph& /*any*/) { return true; };
};

constexpr std::array kGraphPasses{
    GraphPass{"delay-dequantize", passes::delay_dequantize, keeps_integers, contains<ops::Dequantize>},
    GraphPass{"use-integers", passes::use_integers, keeps_integers, contains<ops::Dequantize>},
    GraphPass{"fold-dequantize", passes::fold_dequantize, always, contains<ops::Dequantize>},
    GraphPass{"shape-loops", passes::shape_loops, always, contains<ops::Loop>},
    GraphPass{"decompose", passes::decompose},
    GraphPass{"widen-halves", passes::widen_halves, always, has_halves},
    GraphPass{"simplify", passes::simplify},
    GraphPass{"merge-permutes", passes::merge_permutes, always, contains<ops::Transpose>},
    GraphPass{"merge-duplicates", passes::merge_duplicates},
    GraphPass{"recognise", passes::recognise},
    GraphPass{"fold-space-to-depth", passes::fold_space_to_depth, always, contains<ops::Slice>},
    GraphPass{"fold-pads", passes::fold_pads, always, contains<ops::Pad>},
    GraphPass{"fold-scales", passes::fold_scales},
    GraphPass{"hoist-upsampling", passes::hoist_upsampling},
    GraphPass{"merge-siblings", passes::merge_siblings},
    GraphPass{"fuse-quantize", passes::fuse_quantize, keeps_integers, contains<ops::Quantize>},
    GraphPass{"fuse-attention", passes::fuse_attention, fuses_attention, contains<ops::Softmax>},
    GraphPass{"use-bf16", passes::use_bf16, rounds_to_bf16},
    GraphPass{"multiply-f16", passes::multiply_f16, rounds_to_f16},
    GraphPass{"fuse-epilogues", passes::fuse_epilogues},
    GraphPass{"fuse-chains", passes::fuse_chains, fuses_chains, has_conversions},
};
constexpr std::string_view kSparseHeads = "sparse-heads";
constexpr std::string_view kGatherCells = "gather-cells";
constexpr std::string_view kAlias = "alias";

bool is_enabled(std::string_view pass, const CompileOptions& options) {
  return std::ranges::count(options.disabled_passes, pass) == 0;
}

void dump(const Graph& graph, std::string_view name, const CompileOptions& options) {
  if (!options.dump_directory.empty())
    write_file(fmt::format("{}/{}.txt", options.dump_directory, name), to_text(graph));
}

Program lower(const Graph& graph, const Target& target, const CompileOptions& options) {
  passes::Lowering lowering(graph, target);
  passes::choose_layouts(lowering);
  if (is_enabled(kAlias, options)) passes::alias(lowering);
  Program program = passes::emit(lowering, target);
  for (const auto& pass : target.passes.program) {
    if (is_enabled(pass.name, options)) pass.run(program, target, options.precision);
  }
  plan_memory(program);
  const CompileOptions inner{options.precision, options.disabled_passes};
  for (Command& command : program.commands) {
    if (command.kernel != kControlKernel) continue;
    for (const Subgraph& body : ops::bodies_of(command.op))
      command.bodies.push_back(
          std::make_shared<const Program>(lower(optimise(*body, target, inner), target, inner)));
  }
  return program;
}

/// Only where one program makes every output, and nothing else reads them.
void attach_gate(CompiledModel& model, ScoreGate gate) {
  if (model.partitions.size() != 1 || !model.state.empty()) return;
  Partition& only = model.partitions.front();
  if (!only.program || only.on_fallback) return;
  for (CellBlock& block : gate) {
    const uint32_t slot = model.output_slots.at(block.output);
    if (std::ranges::count(model.output_slots, slot) != 1) return;
    block.output = slot - static_cast<uint32_t>(model.inputs.size());
  }
  only.program->gate = std::move(gate);
}

}  // namespace

std::vector<std::string> pass_names(std::span<const Passes> targets) {
  std::vector<std::string> names;
  const auto add = [&](const auto& list) {
    for (const auto& pass : list) names.emplace_back(pass.name);
  };
  add(kGraphPasses);
  for (const Passes& own : targets) add(own.graph);
  names.emplace_back(kSparseHeads);
  for (const Passes& own : targets) add(own.model);
  names.emplace_back(kAlias);
  for (const Passes& own : targets) add(own.program);
  names.emplace_back(kGatherCells);
  return names;
}

Graph optimise(Graph graph, const Target& target, const CompileOptions& options) {
  int dumps = 0;
  const auto finish = [&](std::string_view name) {
    dump(graph, fmt::format("{:02}-{}", dumps++, name), options);
  };
  graph = canonical(graph);
  finish("import");
  for (const GraphPass& pass : kGraphPasses) {
    if (!pass.applies(target, options.precision) || !is_enabled(pass.name, options)) continue;
    Cancellable::check();
    if (pass.finds_work(graph)) graph = pass.run(graph, target);
    finish(pass.name);
  }
  for (const auto& pass : target.passes.graph) {
    if (!is_enabled(pass.name, options)) continue;
    graph = pass.run(graph, target);
    finish(pass.name);
  }
  return graph;
}

CompiledModel compile(Graph graph, const Target& target, const CompileOptions& options,
                      const Specialisation& inputs) {
  require(target.has(options.precision), Cause::bad_setting, "{} cannot compute at precision {}: {}",
          target.name, name_of(options.precision), target.precision_advice);
  require(options.precision != Precision::int8 || target.quantises || contains<ops::Dequantize>(graph),
          Cause::bad_setting, "precision int8 needs a quantised model: make one with `sluice quantize`");
  CompiledModel model{target.id};
  model.state = inputs.state;
  if (inputs.carries_sequences) graph = passes::carry_sequences(graph, model.state);
  for (const Terminal& input : graph.inputs()) model.inputs.push_back({input.name, graph.type(input.value)});
  for (size_t i = 0; i < inputs.inputs.size(); ++i)
    model.inputs.at(i).fixed = static_cast<bool>(inputs.inputs[i].value);
  if (inputs.frames) {
    graph = passes::attach_frames(graph, *inputs.frames);
    model.inputs[inputs.frames->input].fixed = true;
    for (const uint32_t later : inputs.frames->later_inputs) model.inputs[later].fixed = true;
    if (inputs.widening > 1) graph = passes::widen_batch(graph, inputs.widening);
    model.frame_capacity = static_cast<int32_t>(inputs.frames->sample.batch * inputs.widening);
  }

  graph = optimise(std::move(graph), target, options);
  if (!inputs.gate.empty() && target.heeds_gates && model.frame_capacity <= 1 &&
      is_enabled(kSparseHeads, options)) {
    graph = passes::sparse_heads(graph, inputs.gate, target);
    dump(graph, kSparseHeads, options);
  }
  for (const Terminal& output : graph.outputs()) {
    model.output_names.push_back(output.name);
    model.output_types.push_back(graph.type(output.value));
  }

  check_state(model);

  for (const auto& pass : target.passes.model) {
    if (!is_enabled(pass.name, options)) continue;
    graph = pass.run(graph, options, model);
    dump(graph, pass.name, options);
  }

  passes::Partitioning split = passes::partition(graph, target);
  // A conversion to fixed point has given its own reasons, which say more.
  if (!model.fixed_point) model.refusals = std::move(split.refusals);
  model.output_slots = std::move(split.output_slots);
  for (passes::Part& part : split.parts) {
    Partition& partition = model.partitions.emplace_back();
    partition.inputs = std::move(part.input_slots);
    if (part.place == passes::Place::host) {
      partition.host = std::make_shared<const Graph>(std::move(part.graph));
    } else {
      partition.on_fallback = part.place == passes::Place::fallback;
      partition.program = lower(part.graph, partition.on_fallback ? *target.fallback : target, options);
    }
  }
  if (target.gathers_cells && is_enabled(kGatherCells, options)) attach_gate(model, inputs.gate);
  return model;
}

}  // namespace sluice
