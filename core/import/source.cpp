#include "core/import/source.hpp"

#include <filesystem>

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "core/import/formats.hpp"

namespace sluice {

Source::Source(ModelFiles files) {
  const ModelFormat& format = format_of(files.model().contents);
  importer_ = format.parse(files);
  signature_ = importer_->signature();
  signature_.format = format.name;
  files_ = files.take();
}

Source::~Source() = default;

Graph Source::import(const std::vector<InputBinding>& bindings) const {
  require(bindings.size() == signature_.inputs.size(), "the model has {} inputs but {} are bound",
          signature_.inputs.size(), bindings.size());
  Graph graph;
  Values inputs;
  for (size_t i = 0; i < bindings.size(); ++i) {
    const Type type{signature_.inputs[i].type.element, bindings[i].shape};
    const ValueId input = graph.add_input(signature_.inputs[i].name, type);
    const Tensor& value = bindings[i].value;
    inputs.push_back(value ? graph.add_constant(value.cast(type.element).reshaped(type.shape)) : input);
  }
  const Values outputs = importer_->convert(graph, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) graph.add_output(signature_.outputs[i].name, outputs[i]);
  graph.set_label({});
  return graph;
}

std::unique_ptr<Source> read_source(const std::string& path) {
  constexpr uint64_t kMaxModelBytes = INT32_MAX;  // protobuf's own limit
  const std::filesystem::path location(path);
  std::vector<SourceFile> model;
  model.push_back({location.filename(), read_file(path, kMaxModelBytes)});
  return in_context(
      path, [&] { return std::make_unique<Source>(ModelFiles(std::move(model), location.parent_path())); });
}

std::unique_ptr<Source> parse_source(std::vector<SourceFile> files) {
  return std::make_unique<Source>(ModelFiles(std::move(files), std::nullopt));
}

}  // namespace sluice
