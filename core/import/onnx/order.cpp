#include "core/import/order.hpp"

#include <unordered_map>
#include <unordered_set>

#include "core/base/error.hpp"
#include "core/import/onnx/model.hpp"

namespace sluice::onnx {
namespace {

using Names = std::vector<std::string_view>;

Names dependencies(const Node& node) {
  Names names(node.inputs.begin(), node.inputs.end());
  for (const Attribute& attribute : node.attributes) {
    if (attribute.body)
      names.insert(names.end(), attribute.body->captures.begin(), attribute.body->captures.end());
  }
  return names;
}

std::unordered_map<std::string_view, size_t> find_producers(const Body& body) {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t index = 0; index < body.nodes.size(); ++index) {
    for (const std::string& name : body.nodes[index].outputs) {
      require(name.empty() || producers.emplace(name, index).second, "two nodes produce the value '{}'",
              name);
    }
  }
  return producers;
}

}  // namespace

void put_in_order(Body& body) {
  const auto producers = find_producers(body);
  std::unordered_set<std::string_view> given{""};
  for (const Declared& input : body.inputs) given.insert(input.name);
  // A name that the body neither produces nor is given is a capture.
  const auto resolve = [&](const Names& names) {
    std::vector<size_t> nodes;
    for (const std::string_view name : names) {
      if (const auto producer = producers.find(name); producer != producers.end()) {
        nodes.push_back(producer->second);
      } else if (!body.initializers.contains(name) && given.insert(name).second) {
        body.captures.emplace_back(name);
      }
    }
    return nodes;
  };
  Names outputs;
  for (const Declared& output : body.outputs) outputs.emplace_back(output.name);
  const std::vector<size_t> order = importing::needed_in_order(
      body.nodes.size(), resolve(outputs),
      [&](size_t node) { return resolve(dependencies(body.nodes[node])); },
      [&](size_t node) { return fmt::format("node '{}'", body.nodes[node].label()); });

  std::vector<Node> sorted;
  for (const size_t index : order) sorted.push_back(std::move(body.nodes[index]));
  body.nodes = std::move(sorted);
}

}  // namespace sluice::onnx
