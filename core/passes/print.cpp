#include "core/passes/print.hpp"

#include <fmt/core.h>

namespace sluice {
namespace {

std::string describe(const Graph& graph, const Values& values) {
  std::string text;
  for (const ValueId value : values) {
    text += fmt::format("{}{}{}: {}", text.empty() ? "" : ", ", graph.constant(value) ? '#' : '%',
                        static_cast<uint32_t>(value), to_string(graph.type(value)));
  }
  return text;
}

/// Names are users' text, and must stay text inside a quoted string.
std::string quoted(std::string_view title, std::string_view name) {
  std::string text = fmt::format("\"{}\\n", title);
  for (const char letter : name) {
    if (letter == '"' || letter == '\\') text += '\\';
    text += letter == '&' ? "&amp;" : std::string(1, static_cast<unsigned char>(letter) < ' ' ? ' ' : letter);
  }
  return text + '"';
}

/// A node goes by the number of its first result.
uint32_t dot_id(const Graph& graph, ValueId value) {
  const Node* producer = graph.producer(value);
  return static_cast<uint32_t>(producer != nullptr ? producer->outputs[0] : value);
}

}  // namespace

std::string to_text(const Graph& graph) {
  std::string text;
  for (const Terminal& input : graph.inputs()) {
    text += fmt::format("input {}  ; {}\n", describe(graph, {input.value}), input.name);
  }
  for (const Node& node : graph.nodes()) {
    text += fmt::format("{} = {}({})  ; {}\n", describe(graph, node.outputs), node.op.name(),
                        describe(graph, node.inputs), node.label);
  }
  for (const Terminal& output : graph.outputs()) {
    text += fmt::format("output {}  ; {}\n", describe(graph, {output.value}), output.name);
  }
  return text;
}

std::string to_dot(const Graph& graph) {
  std::string text =
      "digraph model {\n  node [shape=box, fontname=sans];\n  edge [fontname=sans, fontsize=10];\n";
  const auto add_edge = [&](ValueId value, const std::string& to) {
    if (graph.constant(value)) return;
    text +=
        fmt::format("  v{} -> {} [label=\" {}\"];\n", dot_id(graph, value), to, to_string(graph.type(value)));
  };
  for (const Terminal& input : graph.inputs()) {
    text += fmt::format("  v{} [shape=oval, label={}];\n", dot_id(graph, input.value),
                        quoted("input", input.name));
  }
  for (const Node& node : graph.nodes()) {
    const std::string id = fmt::format("v{}", dot_id(graph, node.outputs[0]));
    text += fmt::format("  {} [label={}];\n", id, quoted(node.op.name(), node.label));
    for (const ValueId input : node.inputs) add_edge(input, id);
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    text += fmt::format("  out{} [shape=oval, label={}];\n", i, quoted("output", graph.outputs()[i].name));
    add_edge(graph.outputs()[i].value, fmt::format("out{}", i));
  }
  return text + "}\n";
}

}  // namespace sluice
