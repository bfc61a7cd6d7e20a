#include <cstring>
#include <utility>

#include "core/base/error.hpp"
#include "core/compiler/query.hpp"
#include "core/graph/ops/indexing.hpp"
#include "devices/cpu/kernels/kernels.hpp"
#include "devices/host/loop_nest.hpp"

// The three gathers, in any layouts. Along each axis of the result, the data and the indices each either move
// or stay; the indices there then say how much further into the data to go.

namespace sluice::cpu {
namespace {

/// An axis of the data that an index chooses on.
struct Pick {
  int64_t size;
  int64_t stride;
};

/// Strides along the axes of the result.
struct Walk {
  Ints data;
  Ints indices;
  std::vector<Pick> picks;
  int64_t pick_step = 0;  // from one index of a tuple to the next
};

Walk walk_of(const Command& command) {
  const View& data = command.inputs[0];
  const View& indices = command.inputs[1];
  Walk walk;
  const auto add_axes = [&](int64_t data_axis, int64_t index_axis, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      walk.data.push_back(data_axis < 0 ? 0 : data.strides()[data_axis + i]);
      walk.indices.push_back(index_axis < 0 ? 0 : indices.strides()[index_axis + i]);
    }
  };
  const auto pick = [&](int64_t axis) { walk.picks.push_back({data.shape()[axis], data.strides()[axis]}); };
  const int64_t data_rank = std::ssize(data.shape());
  const int64_t index_rank = std::ssize(indices.shape());
  if (const auto* elements = command.op.as<ops::GatherElements>()) {
    add_axes(0, 0, data_rank);
    walk.data[elements->axis] = 0;
    pick(elements->axis);
  } else if (const auto* slices = command.op.as<ops::Gather>()) {
    add_axes(0, 0, slices->batch_axes);
    add_axes(slices->batch_axes, -1, slices->axis - slices->batch_axes);
    add_axes(-1, slices->batch_axes, index_rank - slices->batch_axes);
    add_axes(slices->axis + 1, -1, data_rank - slices->axis - 1);
    pick(slices->axis);
  } else {
    const int64_t batch_axes = command.op.as<ops::GatherND>()->batch_axes;
    const int64_t rest = batch_axes + indices.shape().back();
    add_axes(0, 0, batch_axes);
    add_axes(-1, batch_axes, index_rank - 1 - batch_axes);
    add_axes(rest, -1, data_rank - rest);
    for (int64_t axis = batch_axes; axis < rest; ++axis) pick(axis);
    walk.pick_step = indices.strides().back();
  }
  return walk;
}

template <class Index>
int64_t picked_offset(const Walk& walk, const Index* tuple) {
  int64_t offset = 0;
  for (const auto [size, stride] : walk.picks) {
    const int64_t index = *std::exchange(tuple, tuple + walk.pick_step);
    if (index < -size || index >= size) fail("the index {} is outside an axis of size {}", index, size);
    offset += (index < 0 ? index + size : index) * stride;
  }
  return offset;
}

template <class T, class Index>
Runner bind_for(const Command& command) {
  constexpr int64_t kBlockElements = 4096;
  const View& result = command.outputs[0];
  const Walk walk = walk_of(command);
  const host::LoopNest nest(result.shape(), {result.strides(), walk.data, walk.indices}, kBlockElements);
  return [walk, nest, cycles = result.type.count()](const Call& call) {
    nest.each_block(call.threads_for(cycles), [&](const host::LoopNest::Block& block) {
      const int64_t to_step = nest.column_stride(0);
      const int64_t from_step = nest.column_stride(1);
      const int64_t index_step = nest.column_stride(2);
      for (int64_t row = 0; row < block.rows; ++row) {
        const auto start = [&](size_t tensor) {
          return block.offsets[tensor] + row * nest.row_stride(tensor);
        };
        T* to = reinterpret_cast<T*>(call.outputs[0]) + start(0);
        const T* from = reinterpret_cast<const T*>(call.inputs[0]) + start(1);
        const Index* tuple = reinterpret_cast<const Index*>(call.inputs[1]) + start(2);
        int64_t offset = picked_offset(walk, tuple);
        if (index_step == 0 && to_step == 1 && from_step == 1) {
          std::memcpy(to, from + offset, block.columns * sizeof(T));
          continue;
        }
        for (int64_t i = 0; i < block.columns; ++i) {
          if (index_step != 0) offset = picked_offset(walk, tuple + i * index_step);
          to[i * to_step] = from[offset + i * from_step];
        }
      }
    });
  };
}

template <class Index>
Runner bind_by(const Command& command) {
  switch (size_of(command.outputs[0].type.element)) {
    case 1: return bind_for<uint8_t, Index>(command);
    case 2: return bind_for<uint16_t, Index>(command);
    case 4: return bind_for<uint32_t, Index>(command);
    default: return bind_for<uint64_t, Index>(command);
  }
}

Runner bind(const Command& command) {
  return command.inputs[1].type.element == Element::i32 ? bind_by<int32_t>(command)
                                                        : bind_by<int64_t>(command);
}

std::optional<Ports> accept(const Site& site) {
  if (!is_one_of<ops::Gather, ops::GatherElements, ops::GatherND>(site.op)) return std::nullopt;
  const Type& indices = site.operands[1].type;
  if ((indices.element != Element::i32 && indices.element != Element::i64) || indices.count() == 0 ||
      site.results[0].count() == 0)
    return std::nullopt;
  return Ports{{Port{}, Port{}}, {Port{}}};
}

}  // namespace

const Kernel kGatherKernel{"gather", accept, bind};

}  // namespace sluice::cpu
