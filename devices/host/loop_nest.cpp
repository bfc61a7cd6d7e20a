#include "devices/host/loop_nest.hpp"

#include <algorithm>

#include "core/program/layout.hpp"

namespace sluice::host {

void LoopNest::collect_axes(const Shape& shape, const std::vector<Ints>& strides) {
  const Ints order = order_of(shape, strides[0]);
  for (auto next = order.rbegin(); next != order.rend(); ++next) {
    if (shape[*next] == 1) continue;
    Axis axis{shape[*next]};
    bool merges = !axes_.empty();
    for (size_t tensor = 0; tensor < tensors_; ++tensor) {
      axis.strides.at(tensor) = strides[tensor][*next];
      merges = merges && axis.strides[tensor] == axes_.back().strides[tensor] * axes_.back().size;
    }
    if (merges) {
      axes_.back().size *= axis.size;
    } else {
      axes_.push_back(axis);
    }
  }
  axes_.resize(std::max<size_t>(axes_.size(), 2));
}

LoopNest::LoopNest(const Shape& shape, const std::vector<Ints>& strides, int64_t block_elements)
    : tensors_(strides.size()) {
  constexpr int64_t kTransposedColumns = 32;
  collect_axes(shape, strides);

  // If another tensor is dense along another axis, rows run along that, and a block is about square.
  int64_t most_columns = block_elements;
  for (size_t tensor = 1; tensor < tensors_; ++tensor) {
    if (std::abs(axes_[0].strides[tensor]) <= 1) continue;
    const auto dense =
        std::find_if(axes_.begin() + 1, axes_.end(), [&](const Axis& a) { return a.strides[tensor] == 1; });
    if (dense == axes_.end()) continue;
    std::rotate(axes_.begin() + 1, dense, dense + 1);
    most_columns = std::min(kTransposedColumns, block_elements);
    break;
  }
  axes_[0].step = std::clamp<int64_t>(axes_[0].size, 1, most_columns);
  axes_[1].step = block_elements / axes_[0].step;
  for (const Axis& axis : axes_) blocks_ *= divide_up(axis.size, axis.step);
}

LoopNest::Block LoopNest::block(int64_t index) const {
  Block block;
  for (size_t number = 0; number < axes_.size(); ++number) {
    const Axis& axis = axes_[number];
    const int64_t steps = divide_up(axis.size, axis.step);
    const int64_t start = index % steps * axis.step;
    index /= steps;
    for (size_t tensor = 0; tensor < tensors_; ++tensor)
      block.offsets[tensor] += start * axis.strides[tensor];
    if (number < 2) (number == 0 ? block.columns : block.rows) = std::min(axis.step, axis.size - start);
  }
  return block;
}

}  // namespace sluice::host
