#pragma once

#include "core/graph/graph.hpp"
#include "core/graph/ops/elementwise.hpp"
#include "core/graph/ops/linear.hpp"

// Graphs written as formulas, for importers and decompositions. Axes may count from the end.

namespace sluice::ops {

/// A value together with its graph. Accessors return copies, so they survive additions to the graph.
class Expr {
 public:
  Expr() = default;
  Expr(Graph& graph, ValueId id) : graph_(&graph), id_(id) {}

  /// False for an optional operand that is absent.
  explicit operator bool() const { return graph_ != nullptr; }
  [[nodiscard]] Graph& graph() const { return *graph_; }
  [[nodiscard]] ValueId id() const { return id_; }
  [[nodiscard]] Type type() const { return graph_->type(id_); }
  [[nodiscard]] Shape shape() const { return graph_->shape(id_); }
  [[nodiscard]] Element element() const { return graph_->type(id_).element; }
  [[nodiscard]] int64_t rank() const { return std::ssize(graph_->shape(id_)); }
  [[nodiscard]] bool is_static() const { return graph_->type(id_).is_static(); }
  /// An empty tensor unless the value is a constant.
  [[nodiscard]] Tensor constant() const { return graph_->constant(id_); }
  /// Counts from the end if negative; fails if there is no such axis.
  [[nodiscard]] int64_t axis(int64_t axis) const;
  [[nodiscard]] int64_t size(int64_t along) const { return graph_->shape(id_)[axis(along)]; }

  /// A constant in the same graph.
  [[nodiscard]] Expr with(Tensor tensor) const { return {*graph_, graph_->add_constant(std::move(tensor))}; }
  /// A rank-0 constant of this value's element type.
  [[nodiscard]] Expr scalar(double value) const { return with(Tensor::scalar(element(), value)); }

 private:
  Graph* graph_ = nullptr;
  ValueId id_{};
};

using Exprs = std::vector<Expr>;
Exprs exprs(Graph& graph, const Values& values);
Values ids(const Exprs& values);

/// Adds a node. There must be at least one operand.
Exprs emit_all(const Op& op, const Exprs& operands);
Expr emit(const Op& op, const Exprs& operands);

/// An axis among `rank`, counted from the end if negative.
int64_t resolve_axis(int64_t axis, int64_t rank);
/// The same for several, which must differ. They keep their order.
Ints resolve_axes(Ints axes, int64_t rank);
/// begin, begin + 1, ... end - 1
Ints counting(int64_t begin, int64_t end);

Expr unary(UnaryKind kind, Expr x, float alpha = 0, float beta = 0);
Expr binary(BinaryKind kind, Expr a, Expr b);
Expr select(Expr condition, Expr if_true, Expr if_false);
Expr cast(Expr x, Element element);
/// For integers too. Either bound may be absent.
Expr clamp(Expr x, Expr low, Expr high);
Expr relu(Expr x);

inline Expr operator+(Expr a, Expr b) { return binary(BinaryKind::add, a, b); }
inline Expr operator-(Expr a, Expr b) { return binary(BinaryKind::sub, a, b); }
inline Expr operator*(Expr a, Expr b) { return binary(BinaryKind::mul, a, b); }
inline Expr operator/(Expr a, Expr b) { return binary(BinaryKind::div, a, b); }
inline Expr operator+(Expr a, double b) { return b == 0 ? a : a + a.scalar(b); }
inline Expr operator-(Expr a, double b) { return b == 0 ? a : a - a.scalar(b); }
inline Expr operator*(Expr a, double b) { return b == 1 ? a : a * a.scalar(b); }
inline Expr operator/(Expr a, double b) { return b == 1 ? a : a / a.scalar(b); }
inline Expr less(Expr a, Expr b) { return binary(BinaryKind::less, a, b); }
inline Expr less_equal(Expr a, Expr b) { return binary(BinaryKind::less_equal, a, b); }
inline Expr equal(Expr a, Expr b) { return binary(BinaryKind::equal, a, b); }

/// As an i64 vector: a constant unless a size depends on the data.
Expr shape_of(Expr x);

// These add no node where they would change nothing.

/// One size may be -1, for whatever is left.
Expr reshape(Expr x, Shape shape);
/// `axes` are those of the result.
Expr unsqueeze(Expr x, const Ints& axes);
Expr squeeze(Expr x, const Ints& axes);
/// Makes a vector lie along one of `rank` axes, ready to broadcast.
Expr along_axis(Expr vector, int64_t axis, int64_t rank);
Expr transpose(Expr x, const Ints& order);
Expr swap_axes(Expr x, int64_t a, int64_t b);
Expr broadcast(Expr x, const Shape& shape);
Expr concat(const Exprs& parts, int64_t axis);
/// `count` elements from `start` on one axis.
Expr slice(Expr x, int64_t axis, int64_t start, int64_t count, int64_t step = 1);
/// With zeros.
Expr pad(Expr x, const Ints& before, const Ints& after);

/// The axes stay, with size 1.
Expr reduce(ReduceKind kind, Expr x, const Ints& axes);
/// NumPy's matmul: an operand may be a vector.
Expr matmul(Expr a, Expr b);

}  // namespace sluice::ops
