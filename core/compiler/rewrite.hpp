#pragma once

#include <functional>

#include "core/compiler/query.hpp"

namespace sluice {

/// Copies nodes from one graph into another, and maps each old value to its new one. A constant is copied
/// when it is first looked up.
class Copier {
 public:
  Copier(const Graph& from, Graph& to) : from_(from), to_(to), copies_(from) {}

  void set(ValueId value, ValueId copy) { copies_[value] = copy; }
  [[nodiscard]] bool has(ValueId value) const { return copies_[value].has_value(); }
  ValueId lookup(ValueId value);
  Values lookup(const Values& values);
  void copy_inputs();
  void copy_node(const Node& node);
  void copy_outputs();

 private:
  const Graph& from_;
  Graph& to_;
  ValueMap<std::optional<ValueId>> copies_;
};

/// Drops what no output needs and orders the rest depth first from the outputs, so that the result does
/// not depend on the order in which the graph was built.
Graph canonical(const Graph& graph);

/// The op and the operands of the node that produces a value; false if the match failed.
template <class T>
struct Match {
  const T* op = nullptr;
  Values inputs;

  explicit operator bool() const { return op != nullptr; }
  const T* operator->() const { return op; }
};

/// The graph that a pass is building. Rules look back from a node's operands into this graph, where
/// earlier rules have already run, so a chain of any length collapses in one sweep.
class Rewriter : public Graph {
 public:
  template <class T>
  [[nodiscard]] Match<T> match(ValueId value) const {
    const Node* node = producer(value);
    const T* op = node != nullptr ? node->op.as<T>() : nullptr;
    return op != nullptr ? Match<T>{op, node->inputs} : Match<T>{};
  }

  [[nodiscard]] bool has_single_use(ValueId value) const { return uses_[value] == 1; }

  /// Matches only if nothing else uses the value, so that absorbing its producer repeats no work.
  template <class T>
  [[nodiscard]] Match<T> match_single_use(ValueId value) const {
    return has_single_use(value) ? match<T>(value) : Match<T>{};
  }

  /// The value of a float constant that has one element.
  [[nodiscard]] std::optional<float> scalar(ValueId value) const;

  void count_uses(ValueId value, int uses);

 private:
  ValueMap<int> uses_;
};

/// Builds a node's results another way, or returns none to keep it. The node's operands are values of
/// the rewriter.
using Rule = std::function<Values(Rewriter& graph, const Op& op, const Values& inputs)>;

/// Offers each node to `rule` in order, and returns the canonical form of the result.
Graph rewrite(const Graph& graph, const Rule& rule);

}  // namespace sluice
