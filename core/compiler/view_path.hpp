#pragma once

#include "core/compiler/rewrite.hpp"

namespace sluice {

/// `own` broadcasts to `from`. Gives the shape in which the same elements broadcast to `to`, which is a
/// reshape of `from`; nothing if an axis of `to` would both repeat and vary.
std::optional<Shape> reshaped_broadcast(const Shape& own, const Shape& from, const Shape& to);

/// The Reshapes and Transposes that lead to a value, and that nothing else uses. An elementwise op on that
/// value can be done before them instead.
class ViewPath {
 public:
  ViewPath(Rewriter& g, ValueId value);

  [[nodiscard]] ValueId source() const { return source_; }
  /// An operand that broadcasts to the value, as one that broadcasts to the source.
  [[nodiscard]] std::optional<ValueId> carried_back(ValueId operand) const;
  /// The same views of another source.
  [[nodiscard]] ValueId applied_to(ValueId source) const;

 private:
  Rewriter* g_;
  ValueId source_;
  std::vector<Node> views_;  // the last first
};

}  // namespace sluice
