#include "core/compiler/print.hpp"

#include <fmt/core.h>
#include <array>

#include "core/base/text.hpp"
#include "core/graph/ops/composite.hpp"
#include "core/graph/ops/linear.hpp"
#include "core/graph/ops/spatial.hpp"

namespace sluice {
namespace {

template <class Kind, size_t kCount>
std::string_view named(Kind kind, const std::array<std::string_view, kCount>& names) {
  static_assert(kCount == static_cast<size_t>(last_value(Kind{})) + 1);
  return names.at(static_cast<size_t>(kind));
}

std::string_view name_of(const ops::Unary& op) {
  return named(
      op.kind,
      std::to_array<std::string_view>(
          {"clip",  "leaky_relu", "sigmoid", "silu",     "hard_sigmoid", "hard_swish", "gelu", "elu",  "tanh",
           "erf",   "exp",        "log",     "softplus", "sqrt",         "reciprocal", "neg",  "abs",  "sign",
           "floor", "ceil",       "round",   "sin",      "cos",          "tan",        "asin", "acos", "atan",
           "sinh",  "cosh",       "asinh",   "acosh",    "atanh",        "invert"}));
}

std::string_view name_of(const ops::Binary& op) {
  return named(op.kind,
               std::to_array<std::string_view>({"add", "sub", "mul", "div", "min", "max", "prelu", "pow",
                                                "mod", "fmod", "bit_and", "bit_or", "bit_xor", "shift_left",
                                                "shift_right", "equal", "less", "less_equal"}));
}

template <class T>
std::string epilogue_of(const Op& op) {
  std::string text;
  if (const T* fused = op.as<T>()) {
    for (const ops::EpilogueStep& step : fused->epilogue)
      text += fmt::format(" + {}", step.combines ? name_of(step.combine) : name_of(step.unary));
  }
  return text;
}

std::string describe(const Graph& graph, const Values& values) {
  std::vector<std::string> texts;
  for (const ValueId value : values) {
    texts.push_back(fmt::format("{}{}: {}", graph.constant(value) ? '#' : '%', static_cast<uint32_t>(value),
                                to_string(graph.type(value))));
  }
  return joined(texts);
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

std::string title_of(const Op& op) {
  if (const auto* blocked = op.as<ops::Blocked>()) return title_of(blocked->inner.op) + " in blocks";
  if (const auto* spliced = op.as<ops::Spliced>())
    return title_of(spliced->producer.op) + epilogue_of<ops::Spliced>(op);
  if (const auto* unary = op.as<ops::Unary>()) return fmt::format("Unary {}", name_of(*unary));
  if (const auto* binary = op.as<ops::Binary>()) return fmt::format("Binary {}", name_of(*binary));
  if (const auto* pool = op.as<ops::Pool>())
    return pool->kind == ops::PoolKind::max ? "Pool max" : "Pool average";
  if (const auto* reduce = op.as<ops::Reduce>()) {
    return fmt::format(
        "Reduce {}",
        named(reduce->kind, std::to_array<std::string_view>({"sum", "mean", "max", "min", "product"})));
  }
  return std::string(op.name()) + epilogue_of<ops::Conv>(op) + epilogue_of<ops::MatMul>(op) +
         epilogue_of<ops::Normalize>(op) + epilogue_of<ops::Separable>(op);
}

std::string to_text(const Graph& graph) {
  std::string text;
  for (const Terminal& input : graph.inputs()) {
    text += fmt::format("input {}  ; {}\n", describe(graph, {input.value}), input.name);
  }
  for (const Node& node : graph.nodes()) {
    text += fmt::format("{} = {}({})  ; {}\n", describe(graph, node.outputs), title_of(node.op),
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
    text += fmt::format("  {} [label={}];\n", id, quoted(title_of(node.op), node.label));
    for (const ValueId input : node.inputs) add_edge(input, id);
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    text += fmt::format("  out{} [shape=oval, label={}];\n", i, quoted("output", graph.outputs()[i].name));
    add_edge(graph.outputs()[i].value, fmt::format("out{}", i));
  }
  return text + "}\n";
}

}  // namespace sluice
