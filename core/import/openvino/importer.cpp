#include "core/import/openvino/importer.hpp"

#include <algorithm>

#include "core/import/control.hpp"
#include "core/import/known.hpp"
#include "core/import/openvino/call.hpp"

namespace sluice::openvino {
namespace {

constexpr int64_t kMaxLayers = 1'000'000;
constexpr int64_t kNewestOpset = 16;  // that the converters were written and tested for

Results variable(const Call& call) {
  require(static_cast<bool>(call.context().variables), "variables are not supported inside a loop or branch");
  return call.context().variables(call.layer(), call.optional(0));
}

Converters terminal_converters() {
  using C = const Call&;
  using R = Results;
  return {
      {"Assign", variable},
      {"Const",
       [](C c) -> R {
         return c.constant(c.layer().constant.cast(computed_as(c.layer().constant.element())));
       }},
      {"Parameter", nullptr},
      {"ReadValue", variable},
      {"Result", [](C c) -> R { return c[0]; }},
  };
}

const ConverterTable<Call>& converters() {
  static const ConverterTable<Call> table{
      common_converters<Call>(), control_converters(), detection_converters(),
      math_converters(),         network_converters(), quantised_converters(),
      signal_converters(),       tensor_converters(),  terminal_converters()};
  return table;
}

/// The layers that are needed, with those of their bodies.
void list_layers(const Body& body, std::vector<const Layer*>& layers) {
  for (const size_t index : body.order) {
    layers.push_back(&body.layers[index]);
    for (const Body& inner : body.layers[index].bodies) list_layers(inner, layers);
  }
}

/// Fails if an op is not supported. Gives the newest opset in use.
int64_t check_ops(const Body& body) {
  std::vector<const Layer*> layers;
  list_layers(body, layers);
  UnsupportedOps unsupported;
  int64_t newest = 0;
  for (const Layer* layer : layers) {
    newest = std::max(newest, layer->opset);
    if (converters().find(layer->type, layer->opset) == nullptr)
      unsupported[layer->type].push_back(fmt::format("{}, layer '{}'", layer->version, layer->name));
  }
  require_none(unsupported);
  return newest;
}

/// Whether a variable has no first value, or one that is plainly zeros.
bool starts_as_zeros(const Body& body, const Layer* layer) {
  while (!layer->inputs.empty()) {
    if (layer->type != "ReadValue" && layer->type != "Broadcast" && layer->type != "Convert") return false;
    layer = &body.layers[layer->inputs[0].layer];
  }
  return layer->constant ? layer->constant.bytes().find_first_not_of('\0') == std::string_view::npos
                         : layer->type == "ReadValue";
}

/// Each variable is an extra input and output, which start as zeros. If some start as something else, one
/// more pair says whether the stream has started.
class IrImporter final : public Importer {
 public:
  explicit IrImporter(ModelFiles& files) : model_(parse_model(files)) {
    const Body& main = model_.main;
    signature_.warnings = opset_warnings("OpenVINO", check_ops(main), kNewestOpset);
    for (const size_t index : main.parameters) signature_.inputs.push_back(main.layers[index].outputs[0]);
    for (const size_t index : main.results) signature_.outputs.push_back(main.layers[index].outputs[0]);
    signature_.metadata = model_.metadata;
    for (const size_t index : main.order) {
      const Layer& layer = main.layers[index];
      if (layer.type != "ReadValue") continue;
      const std::string name(layer.attributes.text("variable_id"));
      if (variables_.emplace(name, signature_.state.size()).second)
        add_state(signature_, name, layer.outputs[0].type);
      has_first_values_ |= !starts_as_zeros(main, &layer);
    }
    if (has_first_values_) add_state(signature_, "started", {Element::boolean, {}});
  }

  [[nodiscard]] Signature signature() const override { return signature_; }

  [[nodiscard]] Values convert(Graph& graph, const Values& given) const override {
    Exprs inputs = exprs(graph, given);
    for (Expr& input : inputs) input = cast(input, computed_as(input.element()));
    Exprs state(inputs.begin() + std::ssize(model_.main.parameters), inputs.end());
    if (has_first_values_) state.back() = state.back().scalar(1);

    const auto variables = [&](const Layer& layer, Expr operand) {
      const auto found = variables_.find(layer.attributes.text("variable_id"));
      if (found == variables_.end()) return operand;
      if (layer.type == "Assign") return state[found->second] = operand;
      const Expr stored = inputs[signature_.state[found->second].input];
      const Expr value = has_first_values_ && operand ? select(inputs.back(), stored, operand) : stored;
      if (state[found->second].id() == stored.id()) state[found->second] = value;
      return value;
    };
    int64_t layers_left = kMaxLayers;
    Exprs outputs = convert_body({graph, layers_left, variables}, model_.main, inputs);
    outputs.insert(outputs.end(), state.begin(), state.end());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Element declared = signature_.outputs[i].type.element;
      if (computed_as(declared) == outputs[i].element()) outputs[i] = cast(outputs[i], declared);
    }
    return ids(outputs);
  }

 private:
  Model model_;
  Signature signature_;
  std::map<std::string, size_t, std::less<>> variables_;  // their places in the signature's state
  bool has_first_values_ = false;
};

}  // namespace

Exprs convert_body(Context context, const Body& body, const Exprs& parameters) {
  context.layers_left -= std::ssize(body.layers);
  require(context.layers_left >= 0, "the model expands to more than {} layers", kMaxLayers);
  std::vector<Exprs> values(body.layers.size());
  for (size_t i = 0; i < body.parameters.size(); ++i) values[body.parameters[i]] = {parameters.at(i)};
  for (const size_t index : body.order) {
    const Layer& layer = body.layers[index];
    if (layer.type == "Parameter") continue;
    Exprs inputs;
    for (const Edge& edge : layer.inputs) {
      const Exprs& given = values[edge.layer];
      require(edge.output < given.size() && given[edge.output],
              "output {} of layer '{}' ({}) is not supported", edge.output, body.layers[edge.layer].name,
              body.layers[edge.layer].type);
      inputs.push_back(fold_known(given[edge.output]));
    }
    context.graph.set_label(layer.name);
    values[index] = in_context(fmt::format("layer '{}' ({})", layer.name, layer.type), [&] {
      return converters().find(layer.type, layer.opset)->convert({context, layer, std::move(inputs)}).values;
    });
  }
  Exprs results;
  for (const size_t index : body.results) results.push_back(values[index][0]);
  return results;
}

ModelFormat format() {
  return {.name = "openvino",
          .title = "OpenVINO IR",
          .extension = ".xml",
          .weights_extension = ".bin",
          .recognises = [](std::string_view contents) { return as_text(contents).starts_with('<'); },
          .parse = [](ModelFiles& files) -> std::unique_ptr<Importer> {
            return std::make_unique<IrImporter>(files);
          },
          .supported_ops = [] { return converters().types(); }};
}

}  // namespace sluice::openvino
