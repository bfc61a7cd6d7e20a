#include "core/import/onnx/parameters.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/import/onnx/model.hpp"

namespace sluice::onnx {
namespace {

using Parameters = std::map<std::string, Tensor>;
using Constants = std::map<std::string, Tensor, std::less<>>;

/// "layers.0.fc1" for "/layers.0/fc1/MatMul". Empty for any other kind of name.
std::string module_of(const Node& node) {
  constexpr std::string_view kEnd = "/MatMul";
  if (!node.name.starts_with('/') || !node.name.ends_with(kEnd) || node.name == kEnd) return {};
  std::string path = node.name.substr(1, node.name.size() - kEnd.size() - 1);
  std::ranges::replace(path, '/', '.');
  return path;
}

/// Optimum adds a suffix to the names of the weights when it merges two decoders.
void add_if_named(const std::string& name, const Tensor& tensor, Parameters& found) {
  const std::string own = name.substr(0, name.find("_merged_"));
  if (own.ends_with(".weight") || own.ends_with(".bias")) found.try_emplace(own, tensor.cast(Element::f32));
}

void collect(const Body& body, Constants constants, Parameters& found) {
  for (const auto& [name, tensor] : body.initializers) {
    require(size_of(tensor.element()) > 1 || tensor.element() == Element::boolean,
            "it is quantised. Give the plain export, with precision int8 if you want that");
    constants[name] = tensor;
    add_if_named(name, tensor, found);
  }
  for (const Node& node : body.nodes) {
    for (const Attribute& attribute : node.attributes) {
      if (attribute.body) collect(*attribute.body, constants, found);
    }
    const auto constant = node.inputs.empty() ? constants.end() : constants.find(node.inputs.back());
    if (constant == constants.end() || node.outputs.size() != 1) continue;
    const Tensor tensor = constant->second;
    // Equal weights are stored once.
    if (node.type == "Identity") add_if_named(node.outputs[0], constants[node.outputs[0]] = tensor, found);
    if (node.type != "MatMul" || tensor.type().rank() != 2) continue;
    const std::string module = module_of(node);
    require(!module.empty(),
            "the product '{}' is not called after a layer, as it is in Optimum's plain export", node.label());
    if (!found.contains(module + ".weight"))
      found[module + ".weight"] = Op(ops::Transpose{{1, 0}}).run(std::array{tensor.cast(Element::f32)})[0];
  }
}

}  // namespace

std::map<std::string, Tensor> module_parameters(ModelFiles& files) {
  Parameters found;
  collect(parse_model(files).main, {}, found);
  return found;
}

}  // namespace sluice::onnx
