#include "core/import/source.hpp"

#include <filesystem>

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "core/graph/ops/quantize.hpp"
#include "core/import/foreign.hpp"
#include "core/import/formats.hpp"
#include "core/import/sidecars.hpp"

namespace sluice {
namespace {

/// `conversion` is `quantize` or `dequantize`. A port that is not quantised needs neither.
ValueId convert_port(decltype(ops::quantize) conversion, ops::Expr value, const Declared& port) {
  if (!port.quantisation) return value.id();
  const ops::Expr scale = value.with(Tensor::scalar(Element::f32, port.quantisation->scale));
  const ops::Expr zero_point = value.with(Tensor::scalar(port.type.element, port.quantisation->zero_point));
  return conversion(value, scale, zero_point, 0).id();
}

}  // namespace

Source::Source(ModelFiles files) {
  const ModelFormat& format = format_of(files.model().contents);
  importer_ = format.parse(files);
  signature_ = importer_->signature();
  signature_.format = format.name;
  files_ = files.take();
  adopt_sidecars(files_, files.folder(), signature_);
}

Source::~Source() = default;

Graph Source::import(const std::vector<InputBinding>& bindings, bool real_ports) const {
  require(bindings.size() == signature_.inputs.size(), "the model has {} inputs but {} are bound",
          signature_.inputs.size(), bindings.size());
  Graph graph;
  Values inputs;
  for (size_t i = 0; i < bindings.size(); ++i) {
    const Declared& port = signature_.inputs[i];
    const Type type{real_ports && port.quantisation ? Element::f32 : port.type.element, bindings[i].shape};
    ValueId input = graph.add_input(port.name, type);
    if (const Tensor& value = bindings[i].value)
      input = graph.add_constant(value.cast(type.element).reshaped(type.shape));
    inputs.push_back(real_ports ? input : convert_port(ops::dequantize, {graph, input}, port));
  }
  const Values outputs = importer_->convert(graph, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Declared& port = signature_.outputs[i];
    graph.add_output(port.name,
                     real_ports ? outputs[i] : convert_port(ops::quantize, {graph, outputs[i]}, port));
  }
  graph.set_label({});
  return graph;
}

std::unique_ptr<Source> read_source(const std::string& path) {
  constexpr uint64_t kMaxModelBytes = INT32_MAX;  // protobuf's own limit
  const std::filesystem::path location(path);
  refuse_foreign_file(path);
  std::vector<SourceFile> model;
  model.push_back({location.filename(), read_file(path, kMaxModelBytes)});
  for (SourceFile& sidecar : read_sidecars(path)) model.push_back(std::move(sidecar));
  return in_context(
      path, [&] { return std::make_unique<Source>(ModelFiles(std::move(model), location.parent_path())); });
}

std::unique_ptr<Source> parse_source(std::vector<SourceFile> files) {
  return std::make_unique<Source>(ModelFiles(std::move(files), std::nullopt));
}

}  // namespace sluice
