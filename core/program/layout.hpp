#pragma once

#include <optional>

#include "core/graph/op.hpp"

// A layout is data: one stride per axis, in elements. An order lists axes from outermost to innermost.

namespace sluice {

Ints plain_order(size_t rank);

/// The strides of a dense tensor laid out in `order`.
Ints strides_for(const Shape& shape, const Ints& order);

/// The order that `strides` follow.
Ints order_of(const Shape& shape, const Ints& strides);

/// Whether two layouts of one shape agree on every axis of size over 1.
bool same_strides(const Shape& shape, const Ints& a, const Ints& b);

/// Whether they walk the axes of size over 1 in the same order, whatever gaps they leave.
bool same_order(const Shape& shape, const Ints& a, const Ints& b);

/// The strides under which the same memory reads as shape `to`, if there are any.
std::optional<Ints> reshaped_strides(const Shape& from, const Ints& strides, const Shape& to);

/// The strides of a tensor broadcast to `to`: 0 on the axes that repeat.
Ints broadcast_strides(const Shape& from, const Ints& strides, const Shape& to);

/// Where a tensor lies within some memory, in elements.
struct Placement {
  int64_t offset = 0;
  Ints strides;
};

/// Reshape, Transpose, Slice and Broadcast: ops whose result can be a view of their operand.
bool is_view_op(const Op& op);

/// Where the result of a view op lies, given its operand's shape and place; nothing if it needs a copy.
std::optional<Placement> view_result(const Op& op, const Shape& shape, const Placement& operand);

/// The reverse: where the operand must lie for the result to lie at `result`. Only a Reshape or a
/// Transpose has an answer.
std::optional<Placement> view_operand(const Op& op, const Shape& shape, const Placement& result);

/// What a kernel demands of one operand or result.
struct Port {
  /// These axes, outermost first, must be packed without gaps, the last at stride 1; the others may have
  /// any stride. None: any layout. {1}: channels last, at any pixel stride. All in order: plain.
  Ints dense_axes;
  /// If not 0, the operand is a constant that the target packs into this many bytes of its own format.
  size_t packed_bytes = 0;

  static Port plain(size_t rank) { return {plain_order(rank)}; }
  [[nodiscard]] bool accepts(const Shape& shape, const Ints& strides) const;
  /// The accepted order that is nearest to `order`.
  [[nodiscard]] Ints adapt(Ints order) const;
};

}  // namespace sluice
