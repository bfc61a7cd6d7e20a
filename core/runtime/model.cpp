#include "core/runtime/model.hpp"

#include <algorithm>

#include "core/base/archive.hpp"
#include "core/base/cancel.hpp"
#include "core/base/hash.hpp"
#include "core/compiler/compile.hpp"
#include "core/graph/ops/linear.hpp"
#include "core/graph/ops/spatial.hpp"
#include "core/program/blob.hpp"
#include "core/runtime/compile_cache.hpp"
#include "core/runtime/failover/failover.hpp"
#include "core/runtime/model_file.hpp"

namespace sluice {
namespace {

/// A device that stands by for another computes what the file says if it lacks the precision asked for.
CompileOptions for_standby(const Device& device, CompileOptions options) {
  if (!device.target().has(options.precision)) options.precision = Precision::as_file;
  options.dump_directory.clear();
  return options;
}

Specialisation owning(Specialisation inputs) {
  for (InputBinding& input : inputs.inputs) {
    if (input.value) input.value = Tensor::copy_of(input.value.type(), input.value.data());
  }
  return inputs;
}

double nominal_gflop(const Graph& graph) {
  double operations = 0;
  for (const Node& node : graph.nodes()) {
    const bool convolves = node.op.as<ops::Conv>() != nullptr;
    const Type& result = graph.type(node.outputs[0]);
    if ((!convolves && node.op.as<ops::MatMul>() == nullptr) || !result.is_static()) continue;
    const int64_t depth = convolves ? element_count(std::span(graph.shape(node.inputs[1])).subspan(1))
                                    : graph.shape(node.inputs[0]).back();
    operations += 2 * static_cast<double>(result.count()) * static_cast<double>(depth);
  }
  return operations / 1e9;
}

}  // namespace

/// What importing for some inputs gives, apart from the graph. The cache keeps it, since callers try several
/// sizes before they compile one, and a warm start must not read the model for that.
struct Model::Outline {
  Types outputs;
  double gflop = 0;
  std::optional<NeedsValues> needs;
  std::optional<std::string> refusal;

  static Outline of(const Graph& graph) {
    Outline outline{.gflop = nominal_gflop(graph)};
    for (const Terminal& output : graph.outputs()) outline.outputs.push_back(graph.type(output.value));
    return outline;
  }
};

Model::Model(std::string path)
    : file_(std::make_shared<const ModelFile>(std::move(path))), calibration_(file_->saved().calibration) {}

Model::~Model() = default;

const std::string& Model::path() const { return file_->path(); }

const Signature& Model::signature() const { return file_->signature(); }

const std::string& Model::source_digest() const { return file_->source_digest(); }

const std::vector<Shape>& Model::saved_shapes() const { return file_->saved().shapes; }

void Model::calibrate(Calibration calibration) { calibration_ = std::move(calibration); }

std::string Model::outline_key(const Specialisation& inputs) const {
  return digest(to_bytes(fingerprint_of("core"), file_->source_digest(), calibration_, inputs.inputs,
                         inputs.real_ports));
}

std::optional<Model::Outline> Model::recall_outline(const Specialisation& inputs) const {
  const std::optional<std::string> bytes = file_->recall(outline_key(inputs));
  if (!bytes) return std::nullopt;
  auto known = Reader(*bytes).get<Outline>();
  if (known.needs) throw NeedsValues(*known.needs);
  if (known.refusal) throw Error(*known.refusal, Cause::bad_model);
  return known;
}

Graph Model::graph_for(const Specialisation& inputs, bool calibrated) const {
  const bool is_known = recall_outline(inputs).has_value();
  const auto remember = [&](const Outline& outline) {
    if (!is_known) file_->remember(outline_key(inputs), to_bytes(outline));
  };
  const auto contents = file_->contents();
  try {
    Graph graph = with_cause(Cause::bad_model,
                             [&] { return contents->source->import(inputs.inputs, inputs.real_ports); });
    if (calibrated && !calibration_.empty()) graph = apply_calibration(graph, calibration_);
    remember(Outline::of(graph));
    return graph;
  } catch (const NeedsValues& needs) {
    remember({.needs = needs});
    throw;
  } catch (const Error& error) {
    // Being cancelled, or running out of memory, says nothing about the model.
    Cancellable::check();
    if (error.cause() == Cause::bad_model) remember({.refusal = error.what()});
    throw;
  }
}

Model::Outline Model::outline(const Specialisation& inputs) const {
  return in_context(path(), [&] {
    const std::optional<Outline> known = recall_outline(inputs);
    return known ? *known : Outline::of(graph_for(inputs, false));
  });
}

Graph Model::import(const Specialisation& inputs) const {
  return in_context(path(), [&] { return graph_for(inputs, true); });
}

Types Model::output_types(const Specialisation& inputs) const { return outline(inputs).outputs; }

double Model::gflop(const Specialisation& inputs) const { return outline(inputs).gflop; }

Scaling Model::scaling_for(Scaling given) const {
  const Scaling& saved = file_->saved().scaling;
  given.factors.resize(signature().inputs.size());
  for (size_t i = 0; i < std::min(given.factors.size(), saved.factors.size()); ++i) {
    if (given.factors[i] == 0) given.factors[i] = saved.factors[i];
  }
  if (given.ranges.empty()) given.ranges = saved.ranges;
  return given;
}

std::string Model::key(const Specialisation& inputs, const Target& target,
                       const CompileOptions& options) const {
  return digest(to_bytes(fingerprint_of("core"), target.fingerprint,
                         target.fallback ? target.fallback->fingerprint : "", file_->source_digest(),
                         calibration_, target.id, inputs, options.precision, options.disabled_passes,
                         target.quantises ? scaling_for(options.scaling) : Scaling()));
}

CompiledModel Model::build(const Specialisation& inputs, const Target& target,
                           const CompileOptions& options) const {
  CompileOptions scaled = options;
  scaled.scaling = scaling_for(options.scaling);
  // A calibrated file holds the float model too, which is what runs wherever integers would not be faster.
  const bool calibrated = target.gains_by_calibration && options.precision != Precision::f32;
  if (!calibrated && !calibration_.empty() && options.precision == Precision::int8)
    scaled.precision = Precision::as_file;
  return with_cause(Cause::bad_model,
                    [&] { return sluice::compile(graph_for(inputs, calibrated), target, scaled, inputs); });
}

std::shared_ptr<const Executable> Model::compile(const Specialisation& inputs,
                                                 const std::shared_ptr<Device>& device,
                                                 const CompileOptions& options) const {
  if (!device->traits().members.empty()) {
    // This may be called long after, for a member that is plugged in then, so it owns all that it needs.
    return with_failover(
        device,
        [model = *this, inputs = owning(inputs), options,
         first = device->traits().members.front()](const std::shared_ptr<Device>& member) {
          return model.compile(inputs, member, member == first ? options : for_standby(*member, options));
        },
        options.start_on_standby ? key(inputs, device->target(), options) : "");
  }
  return in_context(path(), [&] {
    const Target& target = device->target();
    if (!options.dump_directory.empty()) {
      return std::make_shared<const Executable>(write_blob(build(inputs, target, options)), device);
    }
    const std::string wanted = key(inputs, target, options);
    auto executable = cached_executable(wanted, device, [&] {
      return wanted == file_->saved().key ? read_blob(file_->contents()->program, target)
                                          : build(inputs, target, options);
    });
    file_->release();
    return executable;
  });
}

void Model::save(const std::string& saved_path, const Specialisation& inputs, const Device& device,
                 const CompileOptions& options) const {
  ModelFile::check_saved_name(saved_path);
  SavedSettings settings{{}, calibration_, scaling_for(options.scaling)};
  for (const InputBinding& input : inputs.inputs) settings.shapes.push_back(input.shape);
  const std::string blob =
      in_context(path(), [&] { return write_blob(build(inputs, device.target(), options)); });
  settings.key = key(inputs, device.target(), options);
  file_->write_saved(saved_path, settings, blob);
}

}  // namespace sluice
