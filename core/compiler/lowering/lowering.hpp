#pragma once

#include "core/compiler/query.hpp"
#include "core/program/program.hpp"
#include "core/program/target.hpp"

// The steps from a graph of static shapes to a program: choose_layouts, alias, emit.

namespace sluice::passes {

enum class Role : uint8_t {
  compute,  ///< a kernel writes the results
  view,     ///< the result is the operand's memory, seen another way
  copy,     ///< a Concat, or a Reshape that cannot be a view: its operands are copied into its result
};

struct Use {
  const Node* node = nullptr;
  size_t operand = 0;
};

/// Where a value that is not a view is stored.
struct Location {
  ValueId owner{};  ///< the value whose storage holds it, often itself
  Placement place;
};

struct Lowering {
  Lowering(const Graph& source, const Target& target);

  [[nodiscard]] size_t index(const Node& node) const {
    return static_cast<size_t>(&node - graph.nodes().data());
  }
  [[nodiscard]] Role role(const Node& node) const { return roles[index(node)]; }
  [[nodiscard]] const Ports& ports(const Node& node) const { return kernels[index(node)].ports; }
  [[nodiscard]] bool keeps_order(const Node& node) const {
    return role(node) == Role::compute && ports(node).keeps_order;
  }
  /// Whether the producer of `value`, which is not a view, can write it with these strides.
  [[nodiscard]] bool can_write(ValueId value, const Ints& strides) const;

  /// A value that would be copied, and the layout that would avoid it.
  struct Mismatch {
    ValueId value{};
    Ints wanted;
  };
  /// The copies that the users of `value` and of its views would need if it had these strides.
  [[nodiscard]] std::vector<Mismatch> mismatches(ValueId value, const Ints& strides) const;
  [[nodiscard]] size_t copied_bytes(ValueId value, const Ints& strides) const;

  /// Follows Reshape and Transpose views back to the value that owns the memory, and gives the placement that
  /// it needs for `value` to end up at `place`; nothing if no placement does that.
  [[nodiscard]] std::optional<Location> trace_back(ValueId value, Placement place) const;
  /// Where each operand of a `Role::copy` node belongs, given the place of its result.
  [[nodiscard]] std::vector<Placement> destinations(const Node& node, const Placement& result) const;

  const Graph& graph;
  std::vector<Role> roles;            ///< per node
  std::vector<KernelChoice> kernels;  ///< per node that computes
  ValueMap<std::vector<Use>> uses;
  ValueMap<bool> is_output;
  ValueMap<Location> locations;
};

/// Gives each value the axis order that costs the fewest reorders.
void choose_layouts(Lowering& lowering);

/// Makes producers write straight into the result of a concat or reshape, wherever that saves a copy.
void alias(Lowering& lowering);

/// Writes the commands, with the copies and reorders that remain. The memory is not yet planned.
Program emit(const Lowering& lowering, const Target& target);

}  // namespace sluice::passes
