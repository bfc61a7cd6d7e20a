#include <map>
#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/compiler/compile.hpp"
#include "core/compiler/print.hpp"
#include "core/media/catalogue/resolve.hpp"
#include "core/media/speech/recogniser.hpp"
#include "devices/registry.hpp"
#include "pipelines/cli/model_setup.hpp"

namespace sluice::cli {
namespace {

using Json = nlohmann::ordered_json;

void print_json(const Json& json) {
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

std::string_view name_of(CommandKind kind) {
  constexpr std::array<std::string_view, 4> kNames{"compute", "copy", "reorder", "transfer"};
  return kNames.at(static_cast<size_t>(kind));
}

struct Summary {
  Json commands = Json::array();  ///< those of the programs, and the nodes of the host's partition
  uint64_t arena_bytes = 0;
  uint64_t arena_lower_bound = 0;
  uint64_t constant_bytes = 0;
};

Json command_json(const Command& command, const std::string& device, const Type& result) {
  return {{"kernel", command.kernel}, {"device", device},       {"kind", name_of(command.kind)},
          {"op", command.op.name()},  {"label", command.label}, {"result", to_string(result)}};
}

/// Appends the program's commands to `list`, and adds its memory and that of its bodies to `totals`.
void list_commands(const Program& program, const std::string& device, Json& list, Summary& totals) {
  totals.arena_bytes += program.arena_bytes;
  totals.arena_lower_bound += program.arena_lower_bound;
  for (const Storage& storage : program.storages) totals.constant_bytes += storage.data ? storage.bytes : 0;
  for (const Command& command : program.commands) {
    Json& entry = list.emplace_back(command_json(command, device, command.outputs[0].type));
    for (const Subprogram& body : command.bodies)
      list_commands(*body, device, entry["bodies"].emplace_back(Json::array()), totals);
  }
}

Summary summarise(const Executable& executable) {
  const Device& preferred = executable.preferred_device();
  Summary summary;
  for (const Partition& partition : executable.model().partitions) {
    if (partition.program) {
      const Device& device = partition.on_fallback ? *preferred.fallback_device() : preferred;
      list_commands(*partition.program, device.name(), summary.commands, summary);
    } else if (partition.host) {
      const Graph& graph = **partition.host;
      for (const Node& node : graph.nodes()) {
        const Command command{"reference", CommandKind::compute, node.label, node.op};
        summary.commands.push_back(command_json(command, "host", graph.type(node.outputs[0])));
      }
    }
  }
  return summary;
}

/// Null stands for a size that depends on the data.
Json terminal_json(const std::string& name, const Type& type) {
  Json shape = Json::array();
  for (const int64_t size : type.shape) shape.push_back(size == kDynamic ? Json() : Json(size));
  return {{"name", name}, {"type", sluice::name_of(type.element)}, {"shape", shape}};
}

void print_as_json(const ModelSetup& setup, const CompiledModel& model, const Summary& summary) {
  Json report{{"model", setup.model.path()},
              {"target", model.target},
              {"inputs", Json::array()},
              {"outputs", Json::array()},
              {"description", setup.described ? Json(setup.described->toml) : Json()},
              {"assumptions", setup.described ? setup.described->assumptions : std::vector<std::string>()},
              {"warnings", setup.described ? setup.described->warnings : std::vector<std::string>()},
              {"arena_bytes", summary.arena_bytes},
              {"arena_lower_bound_bytes", summary.arena_lower_bound},
              {"constant_bytes", summary.constant_bytes},
              {"partitions", model.partitions.size()},
              {"refusals", Json::array()},
              {"commands", summary.commands}};
  for (const Refusal& refusal : model.refusals)
    report["refusals"].push_back({{"op", refusal.op}, {"label", refusal.label}, {"reason", refusal.reason}});
  for (const ModelInput& input : model.inputs)
    report["inputs"].push_back(terminal_json(input.name, input.type));
  for (size_t i = 0; i < model.output_types.size(); ++i) {
    report["outputs"].push_back(terminal_json(model.output_names[i], model.output_types[i]));
  }
  if (model.fixed_point) {
    report["integer_multiply_share"] = model.fixed_point->integer_share;
    report["notes"] = model.fixed_point->notes;
    for (size_t i = 0; const float factor : model.fixed_point->factors)
      report["inputs"][i++]["scale_factor"] = factor != 0 ? Json(factor) : Json();
  }
  print_json(report);
}

void print_as_text(const ModelSetup& setup, const CompiledModel& model, const Summary& summary) {
  constexpr double kMegabyte = 1e6;
  fmt::print("{}, compiled for {}\n", setup.model.path(), model.target);
  for (const ModelInput& input : model.inputs)
    fmt::print("  input   {} {}\n", input.name, to_string(input.type));
  for (size_t i = 0; i < model.output_types.size(); ++i) {
    fmt::print("  output  {} {}\n", model.output_names[i], to_string(model.output_types[i]));
  }
  fmt::print(
      "  weights {:.2f} MB\n  arena   {:.2f} MB a request (no plan can need under {:.2f} MB)\n\n{} "
      "commands\n",
      static_cast<double>(summary.constant_bytes) / kMegabyte,
      static_cast<double>(summary.arena_bytes) / kMegabyte,
      static_cast<double>(summary.arena_lower_bound) / kMegabyte, summary.commands.size());
  std::map<std::string, int> counts;
  for (const Json& command : summary.commands) {
    const auto field = [&](const char* key) { return command.at(key).get<std::string>(); };
    ++counts[field("kind") == name_of(CommandKind::compute)
                 ? fmt::format("{} by kernel {} on {}", field("op"), field("kernel"), field("device"))
                 : field("kind")];
  }
  for (const auto& [what, count] : counts) fmt::print("  {:5} {}\n", count, what);
  if (model.fixed_point) {
    fmt::print("\n{:.1f}% of the multiplies run in integers.\n", 100 * model.fixed_point->integer_share);
    for (const std::string& note : model.fixed_point->notes) fmt::print("  {}\n", note);
  }
  if (!model.refusals.empty())
    fmt::print("\nThe model runs in {} part{}, since the device leaves these to the CPU:\n",
               model.partitions.size(), model.partitions.size() == 1 ? "" : "s");
  for (const Refusal& refusal : model.refusals)
    fmt::print("  {} '{}': {}\n", refusal.op, refusal.label, refusal.reason);

  if (!setup.described) return fmt::print("\nOn video: {}\n", setup.why_not_described);
  fmt::print("\nOn {}:\n", setup.described->audio ? "audio" : "video");
  for (const std::string& assumption : setup.described->assumptions) fmt::print("  {}\n", assumption);
  fmt::print("\n{}\n", setup.described->toml);
}

/// A speech model is several programs and a tokenizer, so this loads them all and says what it is.
void inspect_speech(const std::string& path, const ModelArguments& arguments, Format format) {
  require(format != Format::dot, "{} turns speech into text, and is not one graph", path);
  const auto model =
      open_recogniser(path, open_device(arguments.device), parse_precision(arguments.precision));
  const double seconds = static_cast<double>(model->longest) / model->rate;
  if (format == Format::json) {
    return print_json({{"model", path},
                       {"element", "sluicetranscribe"},
                       {"rate", model->rate},
                       {"window_seconds", seconds},
                       {"notes", model->notes}});
  }
  fmt::print("{} turns speech into text, in sluicetranscribe or `sluice process`\n", path);
  for (const std::string& note : model->notes) fmt::print("  {}\n", note);
  fmt::print("  it hears {} s at a time, at {} Hz\n", seconds, model->rate);
}

}  // namespace

void inspect(const ModelArguments& arguments, Format format) {
  if (const std::string path = resolve_model(arguments.model); is_speech_model(path))
    return inspect_speech(path, arguments, format);
  ModelSetup setup(arguments, ModelSetup::Missing::invent);
  if (setup.described) print_warnings(setup.described->warnings);
  const std::shared_ptr<const Executable> executable = setup.compile();
  if (format == Format::dot) {
    return fmt::print("{}", to_dot(optimise(setup.model.import(setup.specialisation), setup.device->target(),
                                            setup.options)));
  }
  (format == Format::json ? print_as_json : print_as_text)(setup, executable->model(),
                                                           summarise(*executable));
}

void devices(Format format) {
  Json report = Json::array();
  for (const DeviceStatus& device : list_devices()) {
    if (format == Format::text)
      fmt::print("{:<10} {}{}\n", device.name, device.present ? "" : "absent: ", device.detail);
    report.push_back({{"name", device.name}, {"present", device.present}, {"detail", device.detail}});
  }
  if (format == Format::json) print_json(report);
}

}  // namespace sluice::cli
