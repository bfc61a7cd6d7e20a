#include "core/compiler/passes/cell_labels.hpp"

#include <algorithm>
#include <numeric>

#include "core/graph/ops/linear.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/narrow.hpp"
#include "core/graph/ops/support.hpp"
#include "core/program/layout.hpp"

namespace sluice::passes {
namespace {

int32_t merged(int32_t a, int32_t b) { return a == b || b == 0 ? a : a == 0 ? b : CellLabels::kAlways; }

/// The axes along which each element of a result reads all of the operand, while it reads its own place along
/// the others. Nothing if the op does not work like that.
std::optional<Ints> mixed_axes(const Op& op, size_t operand) {
  if (op.locality() == Locality::elementwise) return Ints{};
  if (const auto* softmax = op.as<ops::Softmax>()) return Ints{softmax->axis};
  if (const auto* reduce = op.as<ops::Reduce>()) return reduce->axes;
  const ops::Conv* conv = ops::conv_of(op);
  return conv != nullptr && operand == 0 && is_pointwise(*conv) ? std::optional(Ints{1}) : std::nullopt;
}

}  // namespace

CellLabels CellLabels::always() {
  CellLabels labels;
  labels.all_ = kAlways;
  return labels;
}

CellLabels CellLabels::of_output(const Shape& shape, const ScoreGate& gate, uint32_t output, bool scores,
                                 int32_t others) {
  CellLabels labels;
  labels.all_ = others;
  for (const CellBlock& block : gate) {
    if (block.output != output || block.is_score != scores) continue;
    Ints cells(block.sizes[0]);
    std::iota(cells.begin(), cells.end(), block.first_cell + 1);
    const Tensor numbers = Tensor::ints(cells).cast(Element::i32);
    labels.add(shape, block.sizes, block.start, block.steps, numbers.as<int32_t>().data(), {1, 0, 0});
  }
  if (labels.each_) std::ranges::replace(labels.each_.as<int32_t>(), 0, others);
  return labels;
}

void CellLabels::add(const Shape& shape, const Shape& walked, int64_t offset, const Ints& strides,
                     const int32_t* from, const Ints& from_strides) {
  if (!each_) each_ = Tensor({Element::i32, shape});
  int32_t* to = each_.as<int32_t>().data() + offset;
  for (ops::Rows rows(walked, {strides, from_strides}); rows; rows.next()) {
    for (int64_t i = 0; i < rows.length; ++i) {
      int32_t& label = to[rows.start[0] + i * rows.step[0]];
      label = merged(label, from[rows.start[1] + i * rows.step[1]]);
    }
  }
}

void CellLabels::add(const CellLabels& other) {
  if (other.is_always()) *this = other;
  if (is_always() || !other.each_) return;
  const Shape& shape = other.each_.shape();
  add(shape, shape, 0, dense_strides(shape), other.each_.as<int32_t>().data(), dense_strides(shape));
}

CellLabels CellLabels::merged_along(const Ints& axes) const {
  if (!each_ || axes.empty()) return *this;
  const Shape& shape = each_.shape();
  Shape fewer = shape;
  for (const int64_t axis : axes) fewer[axis] = 1;
  CellLabels result;
  result.add(fewer, shape, 0, ops::broadcast_strides(fewer, shape), each_.as<int32_t>().data(),
             dense_strides(shape));
  return result;
}

void CellLabels::add_use(const Graph& graph, const Node& node, size_t operand, const CellLabels& result) {
  if (is_always() || result.is_unused()) return;
  const Shape& shape = graph.shape(node.inputs[operand]);
  if (result.is_always() || !is_static(shape) || element_count(shape) == 0) {
    *this = always();
    return;
  }
  const Shape& whole = result.each_.shape();
  const int32_t* from = result.each_.as<int32_t>().data();
  const Ints dense = dense_strides(shape);
  if (is_view_op(node.op)) {
    const Placement place = view_result(node.op, shape, {0, dense}).value();
    add(shape, whole, place.offset, place.strides, from, dense_strides(whole));
  } else if (const auto* concat = node.op.as<ops::Concat>()) {
    for (const ValueId before : std::span(node.inputs).first(operand))
      from += graph.shape(before)[concat->axis] * dense_strides(whole)[concat->axis];
    add(shape, shape, 0, dense, from, dense_strides(whole));
  } else if (const std::optional<Ints> axes = mixed_axes(node.op, operand)) {
    const Tensor fewer = result.merged_along(*axes).each_;
    const Shape walked = axes->empty() ? whole : shape;
    add(shape, walked, 0, ops::broadcast_strides(shape, walked), fewer.as<int32_t>().data(),
        ops::broadcast_strides(fewer.shape(), walked));
  } else {
    *this = always();
    return;
  }
  const std::span<const int32_t> labels = each_.as<int32_t>();
  if (labels[0] <= 0 && std::ranges::count(labels, labels[0]) == std::ssize(labels)) {
    all_ = labels[0];
    each_ = {};
  }
}

}  // namespace sluice::passes
