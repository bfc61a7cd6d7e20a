#include "core/runtime/model.hpp"

#include <strings.h>

#include <algorithm>

#include "core/base/archive.hpp"
#include "core/base/file.hpp"
#include "core/base/hash.hpp"
#include "core/compiler/compile.hpp"
#include "core/program/blob.hpp"
#include "core/runtime/compile_cache.hpp"
#include "core/runtime/failover/failover.hpp"

namespace sluice {
namespace {

constexpr uint64_t kMaxSavedBytes = uint64_t{8} << 30U;

// The sections of a saved model. Every later release reads "source", "shapes", "calibration" and "scales" as
// they are written here; "scales" may be absent. "program" is used only when "key" matches.
constexpr std::string_view kSource = "source";
constexpr std::string_view kShapes = "shapes";
constexpr std::string_view kCalibration = "calibration";
constexpr std::string_view kScales = "scales";
constexpr std::string_view kKey = "key";
constexpr std::string_view kProgram = "program";

bool is_saved_model(const std::string& path) {
  constexpr size_t kLength = 4;
  return path.size() >= kLength && strcasecmp(path.c_str() + path.size() - kLength, ".slb") == 0;
}

template <class... Ts>
std::string stored(const Ts&... values) {
  Writer writer;
  writer.put(values...);
  return writer.take();
}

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

}  // namespace

Model::Model(std::string path) : path_(std::move(path)) {
  if (is_saved_model(path_)) {
    const std::string bytes = read_file(path_, kMaxSavedBytes);
    in_context(path_, [&] {
      const std::vector<Section> sections = split_sections(bytes);
      source_ = parse_source(Reader(find_section(sections, kSource)).get<std::vector<SourceFile>>());
      saved_shapes_ = Reader(find_section(sections, kShapes)).get<std::vector<Shape>>();
      require(saved_shapes_.size() == signature().inputs.size(), "its shapes do not match its inputs");
      calibration_ = Reader(find_section(sections, kCalibration)).get<Calibration>();
      if (std::ranges::count(sections, kScales, &Section::name) != 0)
        Reader(find_section(sections, kScales)).into(saved_scaling_.factors, saved_scaling_.ranges);
      saved_key_ = find_section(sections, kKey);
      saved_blob_ = find_section(sections, kProgram);
    });
  } else {
    source_ = read_source(path_);
  }
  for (const SourceFile& file : source_->files()) source_digest_ += digest(file.contents);
}

Model::~Model() = default;

void Model::calibrate(Calibration calibration) { calibration_ = std::move(calibration); }

Graph Model::graph_for(const Specialisation& inputs) const {
  Graph graph = source_->import(inputs.inputs);
  return calibration_.empty() ? std::move(graph) : apply_calibration(graph, calibration_);
}

Graph Model::import(const Specialisation& inputs) const {
  return in_context(path_, [&] { return graph_for(inputs); });
}

Types Model::output_types(const Specialisation& inputs) const {
  const Graph graph = import(inputs);
  Types types;
  for (const Terminal& output : graph.outputs()) types.push_back(graph.type(output.value));
  return types;
}

Scaling Model::scaling_for(Scaling given) const {
  given.factors.resize(signature().inputs.size());
  for (size_t i = 0; i < std::min(given.factors.size(), saved_scaling_.factors.size()); ++i) {
    if (given.factors[i] == 0) given.factors[i] = saved_scaling_.factors[i];
  }
  if (given.ranges.empty()) given.ranges = saved_scaling_.ranges;
  return given;
}

std::string Model::key(const Specialisation& inputs, const Target& target,
                       const CompileOptions& options) const {
  return digest(stored(build_fingerprint(), source_digest_, calibration_, target.id, inputs,
                       options.precision, options.disabled_passes,
                       target.quantises ? scaling_for(options.scaling) : Scaling()));
}

std::string Model::build(const Specialisation& inputs, const Target& target,
                         const CompileOptions& options) const {
  CompileOptions scaled = options;
  scaled.scaling = scaling_for(options.scaling);
  return write_blob(sluice::compile(graph_for(inputs), target, scaled, inputs));
}

std::shared_ptr<const Executable> Model::compile(const Specialisation& inputs,
                                                 const std::shared_ptr<Device>& device,
                                                 const CompileOptions& options) const {
  if (!device->traits().members.empty()) {
    // This may be called long after, for a member that is plugged in then, so it owns all that it needs.
    return with_failover(
        device, [model = *this, inputs = owning(inputs), options,
                 first = device->traits().members.front()](const std::shared_ptr<Device>& member) {
          return model.compile(inputs, member, member == first ? options : for_standby(*member, options));
        });
  }
  return in_context(path_, [&] {
    const Target& target = device->target();
    if (!options.dump_directory.empty()) {
      return std::make_shared<const Executable>(build(inputs, target, options), device);
    }
    const std::string wanted = key(inputs, target, options);
    return cached_executable(
        wanted, device, [&] { return wanted == saved_key_ ? saved_blob_ : build(inputs, target, options); });
  });
}

void Model::save(const std::string& path, const Specialisation& inputs, const Device& device,
                 const CompileOptions& options) const {
  require(is_saved_model(path), "cannot save to {}: the name must end in .slb", path);
  std::vector<Shape> shapes;
  for (const InputBinding& input : inputs.inputs) shapes.push_back(input.shape);
  const std::string blob = in_context(path_, [&] { return build(inputs, device.target(), options); });
  const Scaling scaling = scaling_for(options.scaling);
  write_file(path, join_sections({{kSource, stored(source_->files())},
                                  {kShapes, stored(shapes)},
                                  {kCalibration, stored(calibration_)},
                                  {kScales, stored(scaling.factors, scaling.ranges)},
                                  {kKey, key(inputs, device.target(), options)},
                                  {kProgram, blob}}));
}

}  // namespace sluice
