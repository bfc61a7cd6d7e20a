#include "devices/cpu/kernels/kernels.hpp"
#include "devices/host/loop_nest.hpp"
#include "devices/host/plain_kernels.hpp"

// The host's copy, with vector forms for runs that stay whole, for transposing, and for dealing two or three
// runs into one: a channel shuffle, or planes into pixels.

namespace sluice::cpu {
namespace {

Runner bind_runs(const Command& command, const Ints& from) {
  constexpr int64_t kBlockBytes = 16384;
  const View& to = command.outputs[0];
  const auto size = static_cast<int64_t>(size_of(to.type.element));
  const host::LoopNest nest(to.shape(), {to.strides(), from}, kBlockBytes / size);
  if (size == 4 && nest.column_stride(0) == 1 && nest.column_stride(1) != 1 && nest.row_stride(1) == 1) {
    return [nest, cycles = to.type.count() / 2](const Call& call) {
      nest.each_block(call.threads_for(cycles), [&](const host::LoopNest::Block& block) {
        simd::transpose({call.output() + block.offsets[0], nest.row_stride(0)},
                        {call.input(0) + block.offsets[1], nest.column_stride(1)},
                        {block.rows, block.columns});
      });
    };
  }
  if (nest.column_stride(0) != 1 || nest.column_stride(1) != 1) return host::kCopyKernel.bind(command);
  return [nest, size, cycles = to.type.count() * size / 16](const Call& call) {
    nest.each_block(call.threads_for(cycles), [&](const host::LoopNest::Block& block) {
      simd::copy_rows({call.outputs[0] + block.offsets[0] * size, nest.row_stride(0) * size},
                      {call.inputs[0] + block.offsets[1] * size, nest.row_stride(1) * size},
                      {block.rows, block.columns * size});
    });
  };
}

Runner bind(const Command& command) {
  constexpr int64_t kBlockElements = 8192;
  const View& to = command.outputs[0];
  const Ints from = broadcast_strides(command.inputs[0].shape(), command.inputs[0].strides(), to.shape());
  const size_t bytes = size_of(to.type.element);
  Ints order = order_of(to.shape(), to.strides());
  std::erase_if(order, [&](int64_t axis) { return to.shape()[axis] == 1; });
  if (order.size() < 2 || bytes > 4 || to.type.count() == 0) return host::kCopyKernel.bind(command);
  const int64_t inner = order.back();
  const int64_t next = order[order.size() - 2];
  const int64_t runs = to.shape()[inner];
  if (runs > 3 || to.strides()[inner] != 1 || to.strides()[next] != runs || from[next] != 1)
    return bind_runs(command, from);

  Shape outer = to.shape();
  outer[inner] = 1;
  return [nest = host::LoopNest(outer, {to.strides(), from}, kBlockElements), runs, bytes,
          apart = from[inner], cycles = to.type.count() / 4](const Call& call) {
    const auto size = static_cast<int64_t>(bytes);
    nest.each_block(call.threads_for(cycles), [&](const host::LoopNest::Block& block) {
      simd::interleave(runs, bytes, {call.outputs[0] + block.offsets[0] * size, nest.row_stride(0)},
                       {call.inputs[0] + block.offsets[1] * size, nest.row_stride(1), apart},
                       {block.rows, block.columns});
    });
  };
}

}  // namespace

const Kernel kCopyKernel{"copy", [](const Site& site) { return host::kCopyKernel.accept(site); }, bind,
                         nullptr, host::Rows::one_by_one};

}  // namespace sluice::cpu
