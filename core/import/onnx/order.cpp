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

// Depth first from the outputs, on a stack of its own: a chain of nodes may be of any length.
void put_in_order(Body& body) {
  enum class Mark : uint8_t { unseen, open, placed };
  struct Visit {
    size_t node;
    Names needs;
    size_t next;
  };

  const auto producers = find_producers(body);
  std::unordered_set<std::string_view> given{""};
  for (const Declared& input : body.inputs) given.insert(input.name);
  std::vector<Mark> marks(body.nodes.size(), Mark::unseen);
  std::vector<size_t> order;
  std::vector<Visit> stack(1);
  for (const Declared& output : body.outputs) stack[0].needs.emplace_back(output.name);

  while (stack.size() > 1 || stack[0].next < stack[0].needs.size()) {
    Visit& top = stack.back();
    if (top.next == top.needs.size()) {
      marks[top.node] = Mark::placed;
      order.push_back(top.node);
      stack.pop_back();
      continue;
    }
    const std::string_view name = top.needs[top.next++];
    const auto producer = producers.find(name);
    if (producer == producers.end()) {
      if (!body.initializers.contains(name) && given.insert(name).second) body.captures.emplace_back(name);
      continue;
    }
    const size_t index = producer->second;
    require(marks[index] != Mark::open, "the graph has a cycle through node '{}'", body.nodes[index].label());
    if (marks[index] == Mark::placed) continue;
    marks[index] = Mark::open;
    stack.push_back({index, dependencies(body.nodes[index]), 0});
  }

  std::vector<Node> sorted;
  for (const size_t index : order) sorted.push_back(std::move(body.nodes[index]));
  body.nodes = std::move(sorted);
}

}  // namespace sluice::onnx
