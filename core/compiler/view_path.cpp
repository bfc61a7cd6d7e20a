#include "core/compiler/view_path.hpp"

#include "core/graph/ops/expr.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/program/layout.hpp"

namespace sluice {

std::optional<Shape> reshaped_broadcast(const Shape& own, const Shape& from, const Shape& to) {
  const std::optional<Ints> strides =
      reshaped_strides(from, broadcast_strides(own, dense_strides(own), from), to);
  if (!strides) return std::nullopt;
  Shape shape = to;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if ((*strides)[axis] == 0) shape[axis] = 1;
  }
  return shape;
}

ViewPath::ViewPath(Rewriter& g, ValueId value) : g_(&g), source_(value) {
  constexpr size_t kMaxViews = 8;  // bounds the work for each op
  while (views_.size() < kMaxViews && g.has_single_use(source_)) {
    const Node* node = g.producer(source_);
    if (node == nullptr || !is_one_of<ops::Reshape, ops::Transpose>(node->op)) break;
    const Type& type = g.type(node->inputs[0]);
    if (!type.is_static() || type.count() == 0) break;
    source_ = views_.emplace_back(*node).inputs[0];
  }
}

std::optional<ValueId> ViewPath::carried_back(ValueId operand) const {
  ops::Expr value(*g_, operand);
  if (views_.empty()) return operand;
  if (!value.is_static()) return std::nullopt;
  if (value.type().count() == 1) return ops::reshape(value, {}).id();
  for (const Node& view : views_) {
    const Shape after = g_->shape(view.outputs[0]);
    if (const auto* transpose = view.op.as<ops::Transpose>()) {
      Ints back(after.size());
      for (int64_t axis = 0; axis < std::ssize(after); ++axis) back[transpose->order[axis]] = axis;
      value = ops::transpose(ops::unsqueeze(value, ops::counting(0, std::ssize(after) - value.rank())), back);
    } else if (const auto shape = reshaped_broadcast(value.shape(), after, g_->shape(view.inputs[0]))) {
      value = ops::reshape(value, *shape);
    } else {
      return std::nullopt;
    }
  }
  return value.id();
}

ValueId ViewPath::applied_to(ValueId source) const {
  for (auto view = views_.rbegin(); view != views_.rend(); ++view) {
    g_->count_uses(source, 1);
    g_->set_label(view->label);
    source = g_->add(view->op, {source});
  }
  return source;
}

}  // namespace sluice
