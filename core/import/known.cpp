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

bool is_few_integers(const Type& type) {
  return is_small(type) && (type.element == Element::i64 || type.element == Element::i32);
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
  const Op& op = node->op;
  const bool moves = op.as<Slice>() != nullptr || op.as<Concat>() != nullptr || op.as<Reshape>() != nullptr ||
                     op.as<Transpose>() != nullptr || op.as<Cast>() != nullptr;
  if (!moves ||
      !std::ranges::all_of(node->inputs, [&](ValueId input) { return is_few_integers(graph.type(input)); }))
    return elements;
  // Running the op on element indices, in place of the data, shows where each element ends up.
  Elements sources;
  std::vector<Tensor> numbers;
  for (const ValueId input : node->inputs) {
    const int64_t first = std::ssize(sources);
    std::ranges::copy(trace(graph, input, steps_left), std::back_inserter(sources));
    numbers.push_back(Tensor::ints(counting(first, std::ssize(sources))).reshaped(graph.shape(input)));
  }
  std::ranges::transform(op.run(numbers)[0].to_ints(), elements.begin(),
                         [&](int64_t number) { return sources[number]; });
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
  if (!is_few_integers(vector.type())) fail("expected a few integers but got {}", to_string(vector.type()));
  int steps_left = 64;
  return trace(vector.graph(), vector.id(), steps_left);
}

Expr fold_known(Expr value) {
  if (value.constant() || !is_few_integers(value.type())) return value;
  Ints numbers;
  for (const std::optional<int64_t>& element : known_elements(value)) {
    if (!element) return value;
    numbers.push_back(*element);
  }
  return value.with(Tensor::ints(numbers).reshaped(value.shape()).cast(value.element()));
}

}  // namespace sluice::importing
