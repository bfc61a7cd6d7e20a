#include "devices/lowpower/passes/layers.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/compiler/print.hpp"
#include "core/graph/ops/control.hpp"
#include "core/graph/ops/conv_transpose.hpp"
#include "core/graph/ops/fixed.hpp"
#include "core/graph/ops/indexing.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/program/layout.hpp"

namespace sluice::lowpower {
namespace {

using namespace ops;

const Epilogue* epilogue_of(const Op& op) {
  if (const auto* conv = op.as<Conv>()) return &conv->epilogue;
  if (const auto* product = op.as<MatMul>()) return &product->epilogue;
  return nullptr;
}

bool is_finite(const Tensor& constant) {
  return std::ranges::all_of(constant.as<float>(), [](float x) { return std::isfinite(x); });
}

Layer refused(std::string reason) { return {.refusal = std::move(reason)}; }

Layer read_move(const Graph& graph, const Node& node) {
  Layer layer{.kind = Kind::move, .data = node.inputs};
  if (node.inputs.size() == 1 || is_one_of<Pad, Concat>(node.op)) return layer;
  if (!graph.constant(node.inputs[1])) return refused("its indices are not constant");
  layer.data.erase(layer.data.begin() + 1);
  return layer;
}

Layer read_product(const Graph& graph, const Node& node) {
  const bool convolves = node.op.as<Conv>() != nullptr;
  const auto is_fixed = [&](ValueId value) {
    return graph.constant(value) && is_finite(graph.constant(value));
  };
  if (!std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_fixed))
    return refused("its weights are not finite constants");
  const Shape& weights = graph.shape(node.inputs[1]);
  if (convolves && weights.size() != 3 && weights.size() != 4)
    return refused("it has more than two spatial axes");
  if (!convolves && element_count(std::span(weights).first(weights.size() - 2)) != 1)
    return refused("it has a batch of weights");
  if (!has_simple_epilogue(node.op, graph.operands(node.inputs))) return refused("it has a fused epilogue");
  return {.kind = Kind::product, .data = {node.inputs[0]}};
}

Layer read_recurrent(const Graph& graph, const Node& node, Cell cell) {
  const Tensor& weights = graph.constant(node.inputs[1]);
  const Tensor& bias = cell == Cell::gru_linear_first ? graph.constant(node.inputs[3]) : weights;
  if (!weights || !bias || !is_finite(weights) || !is_finite(bias))
    return refused("its weights are not finite constants");
  if (weights.shape()[0] > FixedRecurrent::kMaxHidden)
    return refused(fmt::format("it has over {} hidden units", FixedRecurrent::kMaxHidden));
  Layer layer{.kind = Kind::recurrent, .data = {node.inputs[0], node.inputs[2]}};
  if (cell == Cell::lstm) layer.data.push_back(node.inputs[3]);
  return layer;
}

bool can_combine(const Graph& graph, const Node& node, BinaryKind kind) {
  if (kind != BinaryKind::div) return kind <= BinaryKind::prelu;
  const Tensor& divisor = graph.constant(node.inputs[1]);
  return divisor && std::ranges::count(divisor.as<float>(), 0.0F) == 0;
}

Layer read_layer(const Graph& graph, const Node& node) {
  const Op& op = node.op;
  for (const Values* values : {&node.inputs, &node.outputs}) {
    for (const ValueId value : *values) {
      const Type& type = graph.type(value);
      if (!type.is_static()) return refused("a size depends on the data");
      if (type.count() == 0) return refused("a tensor is empty");
      if (value == values->front() && type.element != Element::f32)
        return refused(fmt::format("it computes with {}", name_of(type.element)));
    }
  }
  if (only_moves(op)) return read_move(graph, node);
  if (epilogue_of(op) != nullptr) return read_product(graph, node);
  if (const auto* layer = op.as<Recurrent>()) return read_recurrent(graph, node, layer->cell);
  if (op.as<Unary>() != nullptr) return {.kind = Kind::unary, .data = node.inputs};
  if (const auto* binary = op.as<Binary>(); binary != nullptr && can_combine(graph, node, binary->kind))
    return {.kind = Kind::binary, .data = node.inputs};
  const auto* pool = op.as<Pool>();
  const auto* reduce = op.as<Reduce>();
  if ((pool != nullptr && (pool->window.size.size() == 1 || pool->window.size.size() == 2)) ||
      (reduce != nullptr && reduce->kind <= ReduceKind::max))
    return {.kind = Kind::pool, .data = node.inputs};
  return refused(fmt::format("there is no integer kernel for this {}", title_of(op)));
}

/// Makes `root` a magnitude if it is sqrt(a * a + b * b), perhaps with a guard too small for 16 bits to hold.
void find_magnitude(Layers& layers, Layer& root) {
  constexpr float kLargestGuard = 1e-9F;
  const Graph& graph = layers.graph;
  std::vector<const Node*> parts;
  const auto match = [&](ValueId value, BinaryKind kind) -> const Node* {
    const Node* node = graph.producer(value);
    const auto* binary = node != nullptr ? node->op.as<Binary>() : nullptr;
    if (binary == nullptr || binary->kind != kind || layers.users[value].size() != 1 ||
        graph.type(value) != graph.type(root.data[0]))
      return nullptr;
    return parts.emplace_back(node);
  };
  const Node* sum = match(root.data[0], BinaryKind::add);
  if (sum == nullptr) return;
  if (const Tensor& guard = graph.constant(sum->inputs[1]);
      guard && guard.count() == 1 && std::abs(guard.as<float>()[0]) <= kLargestGuard)
    sum = match(sum->inputs[0], BinaryKind::add);
  if (sum == nullptr) return;
  Values data;
  for (const ValueId term : sum->inputs) {
    const Node* square = match(term, BinaryKind::mul);
    if (square == nullptr || square->inputs[0] != square->inputs[1]) return;
    data.push_back(square->inputs[0]);
  }
  root.kind = Kind::magnitude;
  root.data = data;
  for (const Node* part : parts) layers.all[part - graph.nodes().data()] = {part, Kind::square};
}

void find_spectrum(Layers& layers, ValueId part) {
  const Layer* layer = layers.producer(layers.origin(part));
  if (layer == nullptr || layer->kind != Kind::product || !layers.is_float[layers.origin(layer->data[0])])
    return;
  const Weights weights = weights_of(layers.graph, *layer->node);
  layers.all[layer - layers.all.data()].spectrum =
      weights.result_bound(0) == 0 && std::isinf(weights.low) && std::isinf(weights.high);
}

}  // namespace

bool only_moves(const Op& op) {
  if (const auto* scatter = op.as<ScatterND>()) return !scatter->combine;
  if (const auto* scatter = op.as<ScatterElements>()) return !scatter->combine;
  return is_view_op(op) || is_one_of<Concat, Pad, Gather, GatherElements, GatherND>(op);
}

bool has_simple_epilogue(const Op& op, Operands operands) {
  const Epilogue* epilogue = epilogue_of(op);
  if (epilogue == nullptr) return true;
  std::span steps = *epilogue;
  if (op.as<MatMul>() != nullptr && !steps.empty() && steps[0].combines &&
      steps[0].combine.kind == BinaryKind::add) {
    const Type& bias = operands[2].type;
    if (!operands[2].constant || (bias.count() > 1 && bias.count() != bias.shape.back())) return false;
    steps = steps.subspan(1);
  }
  return steps.empty() || (steps.size() == 1 && !steps[0].combines && steps[0].unary.kind == UnaryKind::clip);
}

double Weights::result_bound(double peak) const {
  double most = 0;
  const float* weight = rows.as<float>().data();
  for (const float shift : bias) {
    double sum = 0;
    for (int64_t i = rows.count() / std::ssize(bias); i > 0; --i) sum += std::abs(*weight++);
    most = std::max(most, sum * peak + std::abs(shift));
  }
  return most;
}

Weights weights_of(const Graph& graph, const Node& node) {
  Weights weights{graph.constant(node.inputs[1])};
  if (node.op.as<Conv>() == nullptr) {
    const int64_t columns = weights.rows.shape().back();
    const Tensor matrix = weights.rows.reshaped({weights.rows.count() / columns, columns});
    weights.rows = Op(Transpose{{1, 0}}).run({&matrix, 1})[0];
  }
  weights.bias.resize(weights.rows.shape()[0]);
  if (const auto* layer = node.op.as<Recurrent>()) {
    if (layer->cell != Cell::gru_linear_first) return weights;
    const std::span inner = graph.constant(node.inputs[3]).as<float>();
    std::ranges::copy_backward(inner, weights.bias.end());
    return weights;
  }
  if (node.inputs.size() > 2) {
    const std::span given = graph.constant(node.inputs[2]).as<float>();
    for (size_t i = 0; i < weights.bias.size(); ++i) weights.bias[i] = given[i % given.size()];
  }
  if (const Epilogue& steps = *epilogue_of(node.op); !steps.empty() && !steps.back().combines) {
    weights.low = steps.back().unary.alpha;
    weights.high = steps.back().unary.beta;
  }
  return weights;
}

Layers::Layers(const Graph& source, const ValueMap<bool>& keep_float, const std::string& why_float)
    : graph(source), users(users_of(source)), is_float(source, true) {
  for (const Node& node : graph.nodes()) {
    Layer& layer = all.emplace_back(read_layer(graph, node));
    if (layer.kind > Kind::move && keep_float[node.outputs[0]]) layer = refused(why_float);
    layer.node = &node;
    const bool floats =
        layer.kind == Kind::fallback ||
        (layer.kind == Kind::move && std::ranges::all_of(layer.data, [&](ValueId v) { return is_float[v]; }));
    for (const ValueId output : node.outputs) is_float[output] = floats;
  }
  for (Layer& layer : all) {
    if (layer.kind != Kind::unary || layer.node->op.as<Unary>()->kind != UnaryKind::sqrt) continue;
    find_magnitude(*this, layer);
    if (layer.kind != Kind::magnitude) continue;
    for (const ValueId part : layer.data) find_spectrum(*this, part);
  }
}

const Layer* Layers::producer(ValueId value) const {
  const Node* node = graph.producer(value);
  return node != nullptr ? &all[node - graph.nodes().data()] : nullptr;
}

bool Layers::is_scale_invariant(const Layer& layer) const {
  const auto is_zero = [&](ValueId value) {
    const Tensor& constant = graph.constant(value);
    return constant && std::ranges::count(constant.as<float>(), 0.0F) == constant.count();
  };
  return layer.kind == Kind::move && std::all_of(layer.data.begin() + 1, layer.data.end(), is_zero);
}

ValueId Layers::origin(ValueId value) const {
  while (producer(value) != nullptr && is_scale_invariant(*producer(value))) value = producer(value)->data[0];
  return value;
}

double multiplies_of(const Graph& graph, const Node& node) {
  double inside = 0;
  for (const Subgraph& body : bodies_of(node.op)) {
    for (const Node& inner : body->nodes()) inside += multiplies_of(*body, inner);
  }
  if (const auto* loop = node.op.as<Loop>())
    return inside * static_cast<double>(loop->max_iterations(graph.operands(node.inputs)).value_or(1));
  const auto count = [&](ValueId value) {
    return graph.type(value).is_static() ? static_cast<double>(graph.type(value).count()) : 0;
  };
  const auto per_first_axis = [&](ValueId value) {
    return count(value) / static_cast<double>(std::max<int64_t>(graph.shape(value)[0], 1));
  };
  if (node.outputs.empty() || node.inputs.empty()) return inside;
  const double results = count(node.outputs[0]);
  if (is_one_of<Conv, Recurrent>(node.op)) return results * per_first_axis(node.inputs[1]);
  if (node.op.as<ConvTranspose>() != nullptr) return count(node.inputs[0]) * per_first_axis(node.inputs[1]);
  if (node.op.as<MatMul>() != nullptr)
    return results * static_cast<double>(std::max<int64_t>(graph.shape(node.inputs[0]).back(), 0));
  if (node.op.as<Normalize>() != nullptr) return 2 * results;
  const auto* binary = node.op.as<Binary>();
  const bool scales =
      binary != nullptr && (binary->kind == BinaryKind::mul || binary->kind == BinaryKind::div);
  return scales || node.op.as<Softmax>() != nullptr ? results : inside;
}

}  // namespace sluice::lowpower
