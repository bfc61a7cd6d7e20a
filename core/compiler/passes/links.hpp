#pragma once

#include "core/compiler/rewrite.hpp"
#include "core/graph/ops/chain.hpp"

// Elementwise nodes as steps of a chain.

namespace sluice::passes {

/// A value as a chain on another of the same shape.
struct Link {
  ValueId source{};
  ops::Chain chain;
  Values extras;

  /// Goes on with the steps of `next`, whatever its source.
  void append(const Link& next);
};

/// The ways in which an op is a link: one for each operand that could be the source, the latest first. An
/// extra operand is read in its narrow type where it has one.
std::vector<Link> links_of(Rewriter& g, const Op& op, const Values& inputs);

/// The link that gives `value`, if all that it does is to turn a narrow value into f32.
std::optional<Link> widening_of(Rewriter& g, ValueId value);

}  // namespace sluice::passes
