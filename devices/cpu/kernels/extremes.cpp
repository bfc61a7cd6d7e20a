#include "devices/cpu/kernels/kernels.hpp"
#include "devices/host/loop_nest.hpp"

// The least or the greatest of a whole tensor, as dynamic quantisation asks for. No order of the elements
// changes it, so any layout will do.

namespace sluice::cpu {
namespace {

std::optional<Ports> accept(const Site& site) {
  const auto* reduce = site.op.as<ops::Reduce>();
  const bool fits = reduce != nullptr &&
                    (reduce->kind == ops::ReduceKind::min || reduce->kind == ops::ReduceKind::max) &&
                    is_plain_f32(site) && site.results[0].count() == 1;
  return fits ? std::optional(Ports{{Port{}}, {Port{}}}) : std::nullopt;
}

Runner bind(const Command& command) {
  constexpr int64_t kBlockFloats = 16384;
  const View& data = command.inputs[0];
  const host::LoopNest nest(data.shape(), {data.strides()}, kBlockFloats);
  return [nest, kind = command.op.as<ops::Reduce>()->kind, cycles = data.type.count() / 8,
          of_blocks = std::vector<float>(nest.blocks())](const Call& call) mutable {
    host::parallel(call.threads_for(cycles), nest.blocks(), [&](int64_t begin, int64_t end) {
      float* of_rows = host::scratch(kBlockFloats);
      for (int64_t index = begin; index < end; ++index) {
        const host::LoopNest::Block block = nest.block(index);
        const float* first = call.input(0) + block.offsets[0];
        int64_t count = 0;
        if (nest.column_stride(0) == 1) {
          simd::reduce(kind, {of_rows, 1}, {first, nest.row_stride(0)}, {count = block.rows, block.columns});
        }
        for (int64_t row = 0; nest.column_stride(0) != 1 && row < block.rows; ++row) {
          for (int64_t i = 0; i < block.columns; ++i)
            of_rows[count++] = first[row * nest.row_stride(0) + i * nest.column_stride(0)];
        }
        simd::reduce(kind, {&of_blocks[index]}, {of_rows}, {1, count});
      }
    });
    simd::reduce(kind, {call.output()}, {of_blocks.data()}, {1, nest.blocks()});
  };
}

}  // namespace

const Kernel kExtremesKernel{"extremes", accept, bind};

}  // namespace sluice::cpu
