#include <algorithm>
#include <map>

#include "core/base/archive.hpp"
#include "core/compiler/passes/passes.hpp"
#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/expr.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/spatial.hpp"

// A convolution with few filters costs as much as one with a whole vector of them. Those that read the same
// value, as the heads of a detector do, become one whose result is sliced; so do depthwise layers after them.

namespace sluice::passes {
namespace {

constexpr int64_t kMaxChannels = 16;

using Siblings = std::vector<const Node*>;

std::string window_key(const Node& node) {
  Writer writer;
  writer.put(node.op.as<ops::Conv>()->window);
  return writer.take();
}

/// The values that a concat takes, directly or after ops that may fuse or merge with their producer. A slice
/// of a merged result could not be written in place there.
ValueMap<bool> concatenated(const Graph& graph) {
  ValueMap<bool> found(graph);
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const auto* conv = node->op.as<ops::Conv>();
    const bool passes = is_view_op(node->op) || is_one_of<ops::Unary, ops::Binary>(node->op) ||
                        (conv != nullptr && graph.shape(node->inputs[1])[1] == 1);
    if (node->op.as<ops::Concat>() == nullptr && !(passes && found[node->outputs[0]])) continue;
    for (const ValueId input : node->inputs) found[input] = true;
  }
  return found;
}

class Merger {
 public:
  explicit Merger(const Graph& graph)
      : graph_(graph), users_(users_of(graph)), group_of_(graph), copier_(graph, result_) {
    std::map<std::pair<ValueId, std::string>, size_t> open;  // the last group for each operand and window
    const ValueMap<bool> in_place = concatenated(graph);
    for (const Node& node : graph.nodes()) {
      if (!is_plain_conv(node) || node.op.as<ops::Conv>()->groups != 1 || in_place[node.outputs[0]]) continue;
      const auto [entry, is_new] = open.try_emplace({node.inputs[0], window_key(node)}, groups_.size());
      if (is_new || channels(groups_[entry->second]) + channels({&node}) > kMaxChannels) {
        entry->second = groups_.size();
        groups_.emplace_back();
      }
      groups_[entry->second].push_back(&node);
      group_of_[node.outputs[0]] = entry->second;
    }
  }

  Graph run() {
    if (std::ranges::none_of(groups_, [](const Siblings& group) { return group.size() > 1; })) return graph_;
    copier_.copy_inputs();
    for (const Node& node : graph_.nodes()) {
      if (copier_.has(node.outputs[0])) continue;
      const std::optional<size_t> group = group_of_[node.outputs[0]];
      if (!group || groups_[*group].size() == 1) {
        copier_.copy_node(node);
        continue;
      }
      const ops::Expr merged = merge(groups_[*group], {result_, copier_.lookup(node.inputs[0])}, 1);
      if (const Siblings next = depthwise_users(groups_[*group]); !next.empty())
        merge(next, merged, merged.size(1));
    }
    copier_.copy_outputs();
    return canonical(result_);
  }

 private:
  [[nodiscard]] bool is_plain_conv(const Node& node) const {
    const auto* conv = node.op.as<ops::Conv>();
    return conv != nullptr && conv->epilogue.empty() && graph_.constant(node.inputs[1]) &&
           graph_.constant(node.inputs[2]) && graph_.type(node.outputs[0]).is_static() &&
           channels({&node}) < kMaxChannels && channels({&node}) > 0;
  }

  [[nodiscard]] int64_t channels(const Siblings& nodes) const {
    int64_t sum = 0;
    for (const Node* node : nodes) sum += graph_.shape(node->outputs[0])[1];
    return sum;
  }

  /// The one user of each, if all those are depthwise convolutions with the same window.
  [[nodiscard]] Siblings depthwise_users(const Siblings& nodes) const {
    Siblings next;
    for (const Node* node : nodes) {
      const Siblings& users = users_[node->outputs[0]];
      if (users.size() != 1 || users[0] == nullptr || !is_plain_conv(*users[0])) return {};
      next.push_back(users[0]);
      if (users[0]->op.as<ops::Conv>()->groups != channels({node}) || channels(users) != channels({node}) ||
          window_key(*users[0]) != window_key(*next[0])) {
        return {};
      }
    }
    return next;
  }

  ops::Expr merge(const Siblings& nodes, ops::Expr data, int64_t groups) {
    ops::Exprs weights;
    ops::Exprs biases;
    for (const Node* node : nodes) {
      weights.emplace_back(result_, copier_.lookup(node->inputs[1]));
      biases.emplace_back(result_, copier_.lookup(node->inputs[2]));
    }
    result_.set_label(nodes[0]->label);
    const ops::Expr merged = ops::emit(ops::Conv{nodes[0]->op.as<ops::Conv>()->window, groups},
                                       {data, ops::concat(weights, 0), ops::concat(biases, 0)});
    int64_t first = 0;
    for (const Node* node : nodes) {
      copier_.set(node->outputs[0], ops::slice(merged, 1, first, channels({node})).id());
      first += channels({node});
    }
    return merged;
  }

  const Graph& graph_;
  ValueMap<Siblings> users_;  // null stands for a graph output
  std::vector<Siblings> groups_;
  ValueMap<std::optional<size_t>> group_of_;
  Graph result_;
  Copier copier_;
};

}  // namespace

Graph merge_siblings(const Graph& graph, const Target& /*target*/) { return Merger(graph).run(); }

}  // namespace sluice::passes
