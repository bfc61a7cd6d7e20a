#include "core/import/onnx/importer.hpp"

#include <set>
#include <unordered_map>

#include "core/import/known.hpp"
#include "core/import/onnx/call.hpp"

namespace sluice::onnx {
namespace {

constexpr int64_t kMaxNodes = 1'000'000;
constexpr int64_t kNewestOpset = 26;  // that the converters were written and tested for

const ConverterTable<Call>& converters() {
  static const ConverterTable<Call> table{
      common_converters<Call>(), control_converters(), dynamic_converters(), indexing_converters(),
      math_converters(),         network_converters(), norm_converters(),    quantised_converters(),
      resampling_converters(),   signal_converters(),  tensor_converters(),  transformer_converters()};
  return table;
}

const Function* find_function(const Model& model, const Node& node) {
  const auto found = model.functions.find({node.type, node.overload});
  return found == model.functions.end() ? nullptr : &found->second;
}

/// Among the ops that the main graph reaches.
UnsupportedOps find_unsupported(const Model& model) {
  UnsupportedOps unsupported;
  std::set<const Function*> seen;
  std::vector<const Body*> bodies{&model.main};
  for (size_t next = 0; next < bodies.size(); ++next) {
    for (const Node& node : bodies[next]->nodes) {
      for (const Attribute& attribute : node.attributes) {
        if (attribute.body) bodies.push_back(attribute.body.get());
      }
      if (const Function* function = find_function(model, node)) {
        if (seen.insert(function).second) bodies.push_back(&function->body);
      } else if (converters().find(node.type, node.opset) == nullptr) {
        unsupported[node.type].push_back(fmt::format("opset {}, node '{}'", node.opset, node.label()));
      }
    }
  }
  return unsupported;
}

/// The values of one body by name. An initializer enters the graph when it is first used.
class Scope {
 public:
  Scope(const Body& body, Graph& graph) : body_(body), graph_(graph) {}

  void define(const std::string& name, Expr value) {
    if (!name.empty()) values_[name] = value;
  }

  Expr find(const std::string& name) {
    if (name.empty()) return {};
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    const auto initializer = body_.initializers.find(name);
    require(initializer != body_.initializers.end(), "nothing produces the value '{}'", name);
    return values_[name] = Expr(graph_, graph_.add_constant(initializer->second));
  }

  Exprs find(const std::vector<std::string>& names) {
    Exprs found;
    for (const std::string& name : names) found.push_back(find(name));
    return found;
  }

 private:
  const Body& body_;
  Graph& graph_;
  std::unordered_map<std::string_view, Expr> values_;
};

void convert_node(const Context& context, const Node& node, Scope& scope) {
  require(--context.nodes_left >= 0, "the model expands to more than {} nodes", kMaxNodes);
  Exprs inputs = scope.find(node.inputs);
  std::vector<Exprs> captures;
  for (const Attribute& attribute : node.attributes) {
    captures.push_back(attribute.body ? scope.find(attribute.body->captures) : Exprs());
  }
  const Call call(context, node, std::move(inputs), std::move(captures));
  context.graph.set_label(node.label());
  Exprs results;
  if (const Function* function = find_function(context.model, node)) {
    Context inside = context;
    inside.caller = &call;
    results = convert_body(inside, function->body, call.inputs(), {});
  } else {
    const Converter<Call>* converter = converters().find(node.type, node.opset);
    require(converter != nullptr, "the op is not supported");
    results = converter->convert(call).values;
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!call.wants(i)) continue;
    require(i < results.size() && results[i], "output {} is not supported", i);
    scope.define(node.outputs[i], fold_known(results[i]));
  }
}

class OnnxImporter final : public Importer {
 public:
  explicit OnnxImporter(ModelFiles& files) : model_(parse_model(files)) {
    require_none(find_unsupported(model_));
  }

  [[nodiscard]] Signature signature() const override {
    return {.inputs = model_.main.inputs,
            .outputs = model_.main.outputs,
            .metadata = model_.metadata,
            .warnings = opset_warnings("ONNX", model_.opset, kNewestOpset)};
  }

  [[nodiscard]] Values convert(Graph& graph, const Values& inputs) const override {
    int64_t nodes_left = kMaxNodes;
    return ids(convert_body({model_, graph, nodes_left}, model_.main, exprs(graph, inputs), {}));
  }

 private:
  Model model_;
};

}  // namespace

Exprs convert_body(Context context, const Body& body, const Exprs& inputs, const Exprs& captures) {
  require(context.depth++ <= kMaxNesting, "functions and graphs are nested more than {} deep", kMaxNesting);
  require(inputs.size() <= body.inputs.size(), "a graph with {} inputs is given {}", body.inputs.size(),
          inputs.size());
  Scope scope(body, context.graph);
  for (size_t i = 0; i < captures.size(); ++i) scope.define(body.captures.at(i), captures[i]);
  for (size_t i = 0; i < body.inputs.size(); ++i)
    scope.define(body.inputs[i].name, i < inputs.size() ? inputs[i] : Expr());
  for (const Node& node : body.nodes) {
    in_context(fmt::format("node '{}' ({})", node.label(), node.type),
               [&] { convert_node(context, node, scope); });
  }
  Exprs outputs;
  for (const Declared& output : body.outputs) outputs.push_back(scope.find(output.name));
  return outputs;
}

ModelFormat format() {
  return {.name = "onnx",
          .title = "ONNX",
          .extension = ".onnx",
          .recognises = starts_as_model,
          .parse = [](ModelFiles& files) -> std::unique_ptr<Importer> {
            return std::make_unique<OnnxImporter>(files);
          },
          .supported_ops = [] { return converters().types(); }};
}

}  // namespace sluice::onnx
