#include "core/media/video/recipe/fixed_size.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "core/graph/ops/elementwise.hpp"
#include "core/graph/ops/indexing.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/spatial.hpp"

namespace sluice {
namespace {

/// One node of the model, in the graph of one size.
struct Instance {
  const Graph& graph;
  const Node& node;

  [[nodiscard]] const Shape& data() const { return graph.shape(node.inputs[0]); }
  [[nodiscard]] const Shape& result() const { return graph.shape(node.outputs[0]); }
};

/// The same node for a small picture and for a large one.
struct Growth {
  Instance small;
  Instance large;

  template <class T>
  [[nodiscard]] bool is() const {
    return small.node.op.as<T>() != nullptr;
  }
  [[nodiscard]] bool data_grows(size_t axis) const { return small.data()[axis] != large.data()[axis]; }
};

struct Pairing {
  std::vector<Growth> pairs;
  std::vector<Instance> only_large;  ///< importers leave out a node that does nothing at their size
};

/// Pairs nodes by label, op and order.
Pairing pair_nodes(const Graph& small, const Graph& large) {
  std::multimap<std::pair<std::string_view, std::string_view>, const Node*> unpaired;
  for (const Node& node : small.nodes()) unpaired.insert({{node.label, node.op.name()}, &node});
  Pairing pairing;
  for (const Node& node : large.nodes()) {
    if (node.inputs.empty() || node.outputs.empty()) continue;
    const auto [match, end] = unpaired.equal_range({node.label, node.op.name()});
    if (match == end) {
      pairing.only_large.push_back({large, node});
      continue;
    }
    const Growth pair{{small, *match->second}, {large, node}};
    unpaired.erase(match);
    if (node.inputs.size() == pair.small.node.inputs.size() &&
        pair.small.data().size() == pair.large.data().size() &&
        pair.small.result().size() == pair.large.result().size())
      pairing.pairs.push_back(pair);
  }
  return pairing;
}

/// A Resize, Slice or Gather whose result stays as it is along an axis that grows.
bool has_fixed_extent(const Growth& node) {
  if (const auto* gather = node.small.node.op.as<ops::Gather>()) {
    const Tensor& indices = node.small.graph.constant(node.small.node.inputs[1]);
    return node.data_grows(gather->axis) && indices && indices.count() > 1 &&
           indices.shape() == node.large.graph.shape(node.large.node.inputs[1]);
  }
  if (!node.is<ops::Resize>() && !node.is<ops::Slice>()) return false;
  for (size_t axis = 0; axis < node.small.data().size(); ++axis) {
    const int64_t size = node.small.result()[axis];
    if (node.data_grows(axis) && size > 1 && size == node.large.result()[axis]) return true;
  }
  return false;
}

/// Global pooling that was exported with its window's size. A window of 2 or 3 is an ordinary one.
bool pools_one_size(const Growth& node) {
  if (!node.is<ops::Pool>()) return false;
  const Ints& window = node.small.node.op.as<ops::Pool>()->window.size;
  for (size_t i = 0; i < window.size(); ++i) {
    if (window[i] > 3 && window[i] == node.small.data()[i + 2] && node.small.result()[i + 2] == 1 &&
        node.data_grows(i + 2) && window[i] == node.large.node.op.as<ops::Pool>()->window.size[i])
      return true;
  }
  return false;
}

/// Where a Reshape's data and result both end an axis, they must do so at any size. Otherwise a -1 has taken
/// up the growth of another axis.
bool mixes_axes(const Growth& node) {
  const auto leading = [](const Shape& shape, size_t axes) {
    return element_count(std::span(shape).first(axes));
  };
  std::map<int64_t, bool> is_kept;  // by the count before the boundary, since axes of 1 blur its place
  for (size_t from = 1; from <= node.small.data().size(); ++from) {
    for (size_t to = 1; to <= node.small.result().size(); ++to) {
      const int64_t count = leading(node.small.data(), from);
      if (count == leading(node.small.result(), to))
        is_kept[count] |= leading(node.large.data(), from) == leading(node.large.result(), to);
    }
  }
  return std::ranges::any_of(is_kept, [](const auto& boundary) { return !boundary.second; });
}

using Sides = std::pair<int64_t, int64_t>;

/// A Reshape that makes rows and columns of a flat feature map again must make as many as it has by now.
bool unflattens_to_one_size(const Growth& node, const std::map<Sides, Sides>& feature_maps) {
  const Shape& small = node.small.result();
  const Shape& large = node.large.result();
  bool is_fixed = false;
  for (size_t axis = 1; axis < small.size() && small != large; ++axis) {
    const auto map = feature_maps.find({small[axis - 1], small[axis]});
    if (map == feature_maps.end() ||
        std::ranges::count(node.small.data(), small[axis - 1] * small[axis]) == 0)
      continue;
    if (map->second == Sides{large[axis - 1], large[axis]}) return false;
    is_fixed = true;
  }
  return is_fixed;
}

/// The few numbers, if any, that a node scales or clips by.
std::vector<float> factors_of(const Instance& instance) {
  constexpr int64_t kMostFactors = 16;
  const Node& node = instance.node;
  if (const auto* unary = node.op.as<ops::Unary>()) return {unary->alpha, unary->beta};
  if (node.op.as<ops::Binary>() == nullptr) return {};
  for (const ValueId input : node.inputs) {
    const Tensor& constant = instance.graph.constant(input);
    if (constant && constant.count() <= kMostFactors) return constant.to_floats();
  }
  return {};
}

/// As when boxes are turned from shares of the picture into pixels. Small sides look like any other number.
bool computes_with(const Growth& node, int64_t side) {
  constexpr int64_t kLeastSide = 48;
  const std::vector<float> factors = factors_of(node.small);
  const auto is_side = [whole = static_cast<float>(side)](float factor) {
    return factor == whole || factor == whole - 1 || std::abs(factor * whole - 1) < 1e-6F;
  };
  return side >= kLeastSide && std::ranges::any_of(factors, is_side) && factors == factors_of(node.large);
}

/// `old_sides` are those of the small picture that the graph may have as numbers.
std::optional<std::string> find_fixed_node(const Graph& small, const Graph& large,
                                           std::span<const int64_t> old_sides) {
  std::map<Sides, Sides> feature_maps;
  bool past_first_layer = false;  // before it, a number such as 128 is a level of the pixels
  const Pairing pairing = pair_nodes(small, large);
  for (const Instance& extra : pairing.only_large) {
    if (extra.node.op.as<ops::Reshape>() != nullptr && extra.data().size() == extra.result().size())
      return fmt::format("node '{}' reshapes to fixed sizes", extra.node.label);
  }
  for (const Growth& node : pairing.pairs) {
    const auto found = [&](std::string_view what) {
      return fmt::format("node '{}' {}", node.small.node.label, what);
    };
    const Shape& result = node.small.result();
    if (has_fixed_extent(node)) return found("always gives " + to_string(result));
    if (pools_one_size(node))
      return found("pools all of " + to_string(node.small.data()) + " with a fixed window");
    if (node.is<ops::Reshape>() && (mixes_axes(node) || unflattens_to_one_size(node, feature_maps)))
      return found("reshapes to fixed sizes, " + to_string(result));
    for (const int64_t side : old_sides) {
      if (past_first_layer && computes_with(node, side))
        return found(fmt::format("has the size {} as a constant", side));
    }
    if (!node.is<ops::Conv>() || result.size() != 4) continue;
    past_first_layer = true;
    if (result[2] > 1 && result[3] > 1)
      feature_maps[{result[2], result[3]}] = {node.large.result()[2], node.large.result()[3]};
  }
  return std::nullopt;
}

/// At least twice either side. It is whole steps of their difference away, so it is a multiple of whatever
/// both are.
int64_t larger_side(int64_t declared, int64_t wanted) {
  if (declared == wanted) return declared;
  const int64_t step = std::abs(wanted - declared);
  const int64_t most = std::max(declared, wanted);
  return most + (most + step - 1) / step * step;
}

std::optional<std::string> find_obstacle(const Model& model, const SizeChange& change) {
  const auto& [from, to, inputs_at] = change;
  const PictureSize larger{to.batch, larger_side(from.width, to.width), larger_side(from.height, to.height)};
  std::vector<int64_t> old_sides;
  if (from.width != to.width) old_sides.push_back(from.width);
  if (from.height != to.height) old_sides.push_back(from.height);

  const Graph declared = model.import(inputs_at(from));
  std::string_view failure = "it fails at that size";
  try {
    const Graph wanted = model.import(inputs_at(to));
    failure = "it takes that size only by chance, and fails at a larger one";
    const Graph large = model.import(inputs_at(larger));
    const std::optional<std::string> found = find_fixed_node(declared, large, old_sides);
    return found ? found : find_fixed_node(wanted, large, {});
  } catch (const Error& error) {
    if (error.cause() != Cause::bad_model) throw;
    return fmt::format("{} ({})", failure, error.what());
  }
}

}  // namespace

SizeCheck size_check(const Model& model) {
  // Each family that is tried asks again.
  std::map<std::pair<PictureSize, PictureSize>, std::optional<std::string>> answers;
  return [&model, answers](const SizeChange& change) mutable {
    const std::pair sizes{change.declared, change.wanted};
    if (!answers.contains(sizes)) answers.emplace(sizes, find_obstacle(model, change));
    return answers.at(sizes);
  };
}

}  // namespace sluice
