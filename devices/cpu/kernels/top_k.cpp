#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "core/graph/ops/ordering.hpp"
#include "devices/cpu/kernels/kernels.hpp"
#include "devices/host/loop_nest.hpp"

// TopK of floats, in any layouts. Each value and its index make one integer, which is smaller the better it
// ranks.

namespace sluice::cpu {
namespace {

/// A NaN is the largest value, and both zeros are equal.
uint64_t key_of(float value, bool largest, int64_t index) {
  constexpr uint32_t kSign = 1U << 31U;
  const uint32_t magnitude = std::isnan(value) ? kSign - 1 : std::bit_cast<uint32_t>(value) & ~kSign;
  const uint32_t ascending = (value < 0 ? -magnitude : magnitude) ^ kSign;
  return uint64_t{largest ? ~ascending : ascending} << 32U | static_cast<uint64_t>(index);
}

/// Leaves the keys of the best `count` at the front of `best`, in order.
void find_best(const float* values, int64_t step, int64_t size, bool largest, int64_t count,
               std::vector<uint64_t>& best) {
  constexpr int64_t kFew = 16;
  best.assign(2 * count + 1, UINT64_MAX);
  if (count <= kFew) {
    // Each sinks through the list, without a branch to mispredict.
    for (int64_t index = 0; index < size; ++index) {
      uint64_t key = key_of(values[index * step], largest, index);
      for (uint64_t& held : std::span(best).first(count))
        key = std::max(key, std::exchange(held, std::min(held, key)));
    }
    return;
  }
  uint64_t cutoff = UINT64_MAX;
  int64_t held = 0;
  for (int64_t index = 0; index < size; ++index) {
    best[held] = key_of(values[index * step], largest, index);
    held += best[held] < cutoff ? 1 : 0;
    if (held < 2 * count) continue;
    std::nth_element(best.begin(), best.begin() + count - 1, best.begin() + held);
    held = count;
    cutoff = best[count - 1];
  }
  std::nth_element(best.begin(), best.begin() + count - 1, best.begin() + held);
  std::sort(best.begin(), best.begin() + count);
}

Runner bind(const Command& command) {
  const ops::TopK& op = *command.op.as<ops::TopK>();
  const View& data = command.inputs[0];
  Shape lines = data.shape();
  lines[op.axis] = 1;
  const host::LoopNest nest(lines,
                            {data.strides(), command.outputs[0].strides(), command.outputs[1].strides()},
                            host::divide_up(1024, data.shape()[op.axis]));
  return [nest, &op, &data, &results = command.outputs](const Call& call) {
    nest.each_block(call.threads_for(4 * data.type.count()), [&](const host::LoopNest::Block& block) {
      const int64_t step = data.strides()[op.axis];
      const int64_t count = results[0].shape()[op.axis];
      std::vector<uint64_t> best;
      for (int64_t line = 0; line < block.rows * block.columns; ++line) {
        const auto start = [&](size_t tensor) {
          return block.offsets[tensor] + line / block.columns * nest.row_stride(tensor) +
                 line % block.columns * nest.column_stride(tensor);
        };
        const float* from = call.input(0) + start(0);
        float* values = call.output() + start(1);
        int64_t* indices = reinterpret_cast<int64_t*>(call.outputs[1]) + start(2);
        find_best(from, step, data.shape()[op.axis], op.largest, count, best);
        for (int64_t i = 0; i < count; ++i) {
          const auto index = static_cast<int64_t>(best[i] & UINT32_MAX);
          values[i * results[0].strides()[op.axis]] = from[index * step];
          indices[i * results[1].strides()[op.axis]] = index;
        }
      }
    });
  };
}

std::optional<Ports> accept(const Site& site) {
  const bool fits = site.op.as<ops::TopK>() != nullptr && site.results[0].element == Element::f32 &&
                    site.results[0].count() > 0;
  return fits ? std::optional(Ports{{Port{}}, {Port{}, Port{}}}) : std::nullopt;
}

}  // namespace

const Kernel kTopKKernel{"top-k", accept, bind};

}  // namespace sluice::cpu
