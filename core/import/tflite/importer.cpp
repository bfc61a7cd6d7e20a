#include "core/import/tflite/importer.hpp"

#include "core/import/tflite/call.hpp"
#include "core/import/tflite/metadata.hpp"

namespace sluice::tflite {
namespace {

constexpr int64_t kMaxOps = 1'000'000;
constexpr int64_t kMaxPictureChannels = 4;

Declared declare(const Model& model, int64_t index) {
  const schema::Tensor& tensor = entry_of(model.subgraph(0).tensors(), index, "tensor");
  const std::string name = text_of(tensor.name());
  return in_context(fmt::format("tensor '{}'", name), [&] {
    Declared port{name.empty() ? fmt::format("tensor_{}", index) : name, declared_type(tensor)};
    port.has_shape = port.type.rank() > 0 || tensor.has_rank();
    if (!is_quantised(tensor)) return port;
    const Scales given = *scales_of(tensor);
    require(given.scales.size() == 1, "an input or output with a scale for each channel is not supported");
    port.quantisation = {given.scales[0], static_cast<int32_t>(given.zero_points[0])};
    return port;
  });
}

/// The name that the model's author gave an output, where the file has one. Its tensor is then called
/// something like "StatefulPartitionedCall:2". An input's tensor has the author's name within its own.
std::optional<std::string> signature_name(const Model& model, int64_t output) {
  for (size_t i = 0; i < count_of(model.root().signature_defs()); ++i) {
    const schema::SignatureDef& signature = *model.root().signature_defs()->Get(i);
    for (size_t j = 0; signature.subgraph_index() == 0 && j < count_of(signature.outputs()); ++j) {
      const schema::TensorMap& entry = *signature.outputs()->Get(j);
      if (entry.tensor_index() == output && count_of(entry.name()) > 0) return text_of(entry.name());
    }
  }
  return std::nullopt;
}

class TfliteImporter final : public Importer {
 public:
  explicit TfliteImporter(ModelFiles& files) : model_(files.model().contents), variables_(model_) {
    require_supported(model_);
  }

  [[nodiscard]] Signature signature() const override {
    Signature signature;
    for (const int64_t input : ints_of(model_.subgraph(0).inputs()))
      signature.inputs.push_back(declare(model_, input));
    for (const int64_t output : ints_of(model_.subgraph(0).outputs())) {
      Declared& port = signature.outputs.emplace_back(declare(model_, output));
      port.name = signature_name(model_, output).value_or(port.name);
    }
    require(!signature.outputs.empty(), "the model has no outputs");
    variables_.add_ports(signature);
    signature.metadata = read_metadata(model_);
    return signature;
  }

  [[nodiscard]] Values convert(Graph& graph, const Values& inputs) const override {
    Exprs values = exprs(graph, inputs);
    Exprs variables = variables_.take_inputs(graph, values);
    // So that the ops before a picture's first convolution work with channels first, as it does.
    for (Expr& value : values) {
      if (value.rank() == 4 && value.size(3) <= kMaxPictureChannels)
        value = channels_last(channels_first(value));
    }
    int64_t ops_left = kMaxOps;
    Exprs outputs = convert_subgraph({model_, graph, ops_left, variables_, variables}, 0, values);
    variables_.add_outputs(variables, outputs);
    return ids(outputs);
  }

 private:
  Model model_;
  Variables variables_;
};

}  // namespace

ModelFormat format() {
  return {.name = "tflite",
          .title = "TFLite",
          .extension = ".tflite",
          // The mark follows the offset of the root table.
          .recognises =
              [](std::string_view contents) {
                return contents.size() >= 8 && schema::ModelBufferHasIdentifier(contents.data());
              },
          .parse = [](ModelFiles& files) -> std::unique_ptr<Importer> {
            return std::make_unique<TfliteImporter>(files);
          },
          .supported_ops = [] { return converters().types(); }};
}

}  // namespace sluice::tflite
