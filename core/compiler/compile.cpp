#include "core/compiler/compile.hpp"

#include <algorithm>
#include <array>

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "devices/cpu/passes/form_bands.hpp"
#include "core/compiler/lowering/lowering.hpp"
#include "core/compiler/partition.hpp"
#include "core/compiler/passes/passes.hpp"
#include "core/compiler/print.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/control.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/quantize.hpp"
#include "core/program/check.hpp"
#include "core/program/memory_plan.hpp"

namespace sluice {
namespace {

bool any_precision(Precision /*precision*/) { return true; }
bool keeps_integers(Precision precision) { return precision != Precision::f32; }
bool is_bf16(Precision precision) { return precision == Precision::bf16; }

template <class T>
constexpr auto kHas = sluice::contains<T>;

bool has_halves(const Graph& graph) {
  for (size_t index = 0; index < graph.value_count(); ++index) {
    const Element element = graph.type(static_cast<ValueId>(index)).element;
    if (element == Element::f16 || element == Element::bf16) return true;
  }
  return false;
}

struct GraphPass {
  std::string_view name;
  Graph (*run)(const Graph&, const Target&);
  bool (*applies)(Precision) = any_precision;
  /// A pass copies the graph even where it changes nothing; this spares that.
  bool (*finds_work)(const Graph&) = [](const Graph& /*any*/) { return true; };
};

constexpr std::array kGraphPasses{
    GraphPass{"delay-dequantize", passes::delay_dequantize, keeps_integers, kHas<ops::Dequantize>},
    GraphPass{"use-integers", passes::use_integers, keeps_integers, kHas<ops::Dequantize>},
    GraphPass{"fold-dequantize", passes::fold_dequantize, any_precision, kHas<ops::Dequantize>},
    GraphPass{"shape-loops", passes::shape_loops, any_precision, kHas<ops::Loop>},
    GraphPass{"decompose", passes::decompose},
    GraphPass{"widen-halves", passes::widen_halves, any_precision, has_halves},
    GraphPass{"simplify", passes::simplify},
    GraphPass{"merge-permutes", passes::merge_permutes, any_precision, kHas<ops::Transpose>},
    GraphPass{"merge-duplicates", passes::merge_duplicates},
    GraphPass{"recognise", passes::recognise},
    GraphPass{"fold-space-to-depth", passes::fold_space_to_depth, any_precision, kHas<ops::Slice>},
    GraphPass{"fold-pads", passes::fold_pads, any_precision, kHas<ops::Pad>},
    GraphPass{"fold-scales", passes::fold_scales},
    GraphPass{"hoist-upsampling", passes::hoist_upsampling},
    GraphPass{"merge-siblings", passes::merge_siblings},
    GraphPass{"fuse-epilogues", passes::fuse_epilogues},
    GraphPass{"fuse-quantize", passes::fuse_quantize, keeps_integers, kHas<ops::Quantize>},
    GraphPass{"use-bf16", passes::use_bf16, is_bf16},
    GraphPass{"splice", passes::splice},
    GraphPass{"fuse-separable", passes::fuse_separable},
    GraphPass{"block-channels", passes::block_channels},
};
constexpr std::string_view kAlias = "alias";
constexpr std::string_view kBands = "form-bands";

bool contains(const std::vector<std::string>& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

Program lower(const Graph& graph, const Target& target, const CompileOptions& options) {
  passes::Lowering lowering(graph, target);
  passes::choose_layouts(lowering);
  if (!contains(options.disabled_passes, kAlias)) passes::alias(lowering);
  Program program = passes::emit(lowering, target);
  target.narrow(program, options.precision);
  if (!contains(options.disabled_passes, kBands)) passes::form_bands(program, target);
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

}  // namespace

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  for (const GraphPass& pass : kGraphPasses) names.emplace_back(pass.name);
  names.emplace_back(kFixedPointPass);
  names.emplace_back(kAlias);
  names.emplace_back(kBands);
  return names;
}

Graph optimise(Graph graph, const Target& target, const CompileOptions& options) {
  for (const std::string& name : options.disabled_passes) {
    require(contains(pass_names(), name), "there is no pass named '{}'", name);
  }
  int dumps = 0;
  const auto dump = [&](std::string_view name) {
    if (options.dump_directory.empty()) return;
    write_file(fmt::format("{}/{:02}-{}.txt", options.dump_directory, dumps++, name), to_text(graph));
  };
  graph = canonical(graph);
  dump("import");
  for (const GraphPass& pass : kGraphPasses) {
    if (!pass.applies(options.precision) || contains(options.disabled_passes, pass.name)) continue;
    if (pass.finds_work(graph)) graph = pass.run(graph, target);
    dump(pass.name);
  }
  return graph;
}

CompiledModel compile(Graph graph, const Target& target, const CompileOptions& options,
                      const Specialisation& inputs) {
  target.check_precision(options.precision);
  require(options.precision != Precision::int8 || target.is_fixed_point() ||
              sluice::contains<ops::Dequantize>(graph),
          "precision int8 needs a quantised model: make one with `sluice quantize`");
  CompiledModel model{target.id()};
  model.state = inputs.state;
  if (inputs.carries_sequences) graph = passes::carry_sequences(graph, model.state);
  for (const Terminal& input : graph.inputs()) model.inputs.push_back({input.name, graph.type(input.value)});
  for (size_t i = 0; i < inputs.inputs.size(); ++i)
    model.inputs.at(i).fixed = static_cast<bool>(inputs.inputs[i].value);
  if (inputs.frames) {
    graph = passes::attach_frames(graph, *inputs.frames);
    model.inputs[inputs.frames->input].fixed = true;
    if (inputs.widening > 1) graph = passes::widen_batch(graph, inputs.widening);
    model.frame_capacity = static_cast<int32_t>(inputs.frames->sample.batch * inputs.widening);
  }

  graph = optimise(std::move(graph), target, options);
  for (const Terminal& output : graph.outputs()) {
    model.output_names.push_back(output.name);
    model.output_types.push_back(graph.type(output.value));
  }

  check_state(model);

  if (target.is_fixed_point() && !contains(options.disabled_passes, kFixedPointPass)) {
    target.to_fixed_point(graph, options, model);
    if (!options.dump_directory.empty())
      write_file(fmt::format("{}/{}.txt", options.dump_directory, kFixedPointPass), to_text(graph));
    for (const StatePorts& ports : model.state)
      model.inputs[ports.input].type = model.output_types[ports.output] =
          graph.type(graph.inputs()[ports.input].value);
  }

  passes::Partitioning split = passes::partition(graph, target);
  if (!model.fixed_point) model.refusals = std::move(split.refusals);
  model.output_slots = std::move(split.output_slots);
  for (passes::Part& part : split.parts) {
    Partition& partition = model.partitions.emplace_back();
    partition.inputs = std::move(part.input_slots);
    if (part.place == passes::Place::host) {
      partition.host = std::make_shared<const Graph>(std::move(part.graph));
    } else {
      partition.on_fallback = part.place == passes::Place::fallback;
      partition.program =
          lower(part.graph, partition.on_fallback ? *target.fallback_target() : target, options);
    }
  }
  return model;
}

}  // namespace sluice
