#include "core/import/known.hpp"

#include <algorithm>
#include <set>

#include "core/base/error.hpp"
#include "core/graph/ops/dynamic.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/import/source.hpp"

namespace sluice::importing {
namespace {

using namespace ops;
using Elements = std::vector<std::optional<int64_t>>;

constexpr int64_t kMaxSmallCount = 64;

bool is_small(const Type& type) { return type.is_static() && type.count() <= kMaxSmallCount; }

/// The inputs that `value` is computed from; none if anything large or of unknown size is among its sources.
std::vector<size_t> small_sources(Expr value) {
  constexpr size_t kMaxVisited = 4096;
  const Graph& graph = value.graph();
  std::set<ValueId> seen{value.id()};
  for (Values pending{value.id()}; !pending.empty();) {
    const ValueId next = pending.back();
    pending.pop_back();
    if (graph.constant(next)) continue;
    if (!is_small(graph.type(next)) || seen.size() > kMaxVisited) return {};
    const Node* node = graph.producer(next);
    for (size_t i = 0; node != nullptr && i < node->inputs.size(); ++i) {
      if (seen.insert(node->inputs[i]).second) pending.push_back(node->inputs[i]);
    }
  }
  std::vector<size_t> inputs;
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    if (seen.contains(graph.inputs()[i].value)) inputs.push_back(i);
  }
  return inputs;
}

bool is_short_vector(const Type& type) {
  return is_small(type) && type.rank() <= 1 && (type.element == Element::i64 || type.element == Element::i32);
}

Elements trace(const Graph& graph, ValueId value, int& steps_left) {
  const Type& type = graph.type(value);
  Elements elements(type.count());
  if (const Tensor& constant = graph.constant(value)) std::ranges::copy(constant.to_ints(), elements.begin());
  const Node* node = graph.producer(value);
  if (node == nullptr || --steps_left < 0) return elements;
  if (node->op.as<ShapeOf>() != nullptr) {
    std::ranges::transform(graph.shape(node->inputs[0]), elements.begin(), [](int64_t size) {
      return size == kDynamic ? std::nullopt : std::optional(size);
    });
    return elements;
  }
  const auto* slice = node->op.as<Slice>();
  const bool moves = slice != nullptr || node->op.as<Concat>() != nullptr ||
                     node->op.as<Reshape>() != nullptr || node->op.as<Cast>() != nullptr;
  if (!moves ||
      !std::ranges::all_of(node->inputs, [&](ValueId input) { return is_short_vector(graph.type(input)); }))
    return elements;
  Elements sources;
  for (const ValueId input : node->inputs)
    std::ranges::copy(trace(graph, input, steps_left), std::back_inserter(sources));
  if (slice == nullptr || type.rank() == 0) return sources;
  for (int64_t i = 0; i < std::ssize(elements); ++i)
    elements[i] = sources[slice->starts[0] + i * slice->steps[0]];
  return elements;
}

}  // namespace

void specialise_on(Expr value) {
  const Graph& graph = value.graph();
  std::vector<size_t> inputs = small_sources(value);
  // The inputs of a loop's body have no names.
  const auto is_setting = [&](size_t input) {
    return !graph.inputs()[input].name.empty() && !is_float(graph.type(graph.inputs()[input].value).element);
  };
  if (!inputs.empty() && std::ranges::all_of(inputs, is_setting)) throw NeedsValues{std::move(inputs)};
}

Tensor required_value(Expr value) {
  if (std::vector<size_t> inputs = small_sources(value); !inputs.empty())
    throw NeedsValues{std::move(inputs)};
  return value.constant();
}

Elements known_elements(Expr vector) {
  if (!is_short_vector(vector.type())) fail("expected a few integers but got {}", to_string(vector.type()));
  int steps_left = 64;
  return trace(vector.graph(), vector.id(), steps_left);
}

Expr fold_known(Expr value) {
  if (value.constant() || !is_short_vector(value.type())) return value;
  Ints numbers;
  for (const std::optional<int64_t>& element : known_elements(value)) {
    if (!element) return value;
    numbers.push_back(*element);
  }
  return value.with(Tensor::ints(numbers).reshaped(value.shape()).cast(value.element()));
}

}  // namespace sluice::importing
