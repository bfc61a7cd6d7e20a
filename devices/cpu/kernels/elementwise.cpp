#include "devices/cpu/kernels/kernels.hpp"
#include "devices/host/loop_nest.hpp"

namespace sluice::cpu {
namespace {

std::optional<Ports> accept(const Site& site) {
  const auto* unary = site.op.as<ops::Unary>();
  const auto* binary = site.op.as<ops::Binary>();
  const bool known =
      unary != nullptr ? simd::has_unary(unary->kind) : binary != nullptr && simd::has_binary(binary->kind);
  if (!known || !is_plain_f32(site)) return std::nullopt;
  return Ports{std::vector<Port>(site.operands.size()), {Port{}}};
}

Runner bind(const Command& command) {
  constexpr int64_t kBlockFloats = 4096;
  const View& result = command.outputs[0];
  std::vector<Ints> strides{result.strides()};
  for (const View& input : command.inputs)
    strides.push_back(broadcast_strides(input.shape(), input.strides(), result.shape()));
  return [nest = host::LoopNest(result.shape(), strides, kBlockFloats), cycles = result.type.count() / 2,
          unary = command.op.as<ops::Unary>(), binary = command.op.as<ops::Binary>()](const Call& call) {
    nest.each_block(call.threads_for(cycles), [&](const host::LoopNest::Block& block) {
      const simd::Out out{call.output() + block.offsets[0], nest.row_stride(0), nest.column_stride(0)};
      const auto in = [&](size_t i) {
        return simd::In{call.input(i) + block.offsets[i + 1], nest.row_stride(i + 1),
                        nest.column_stride(i + 1)};
      };
      if (unary != nullptr) {
        simd::unary(*unary, out, in(0), {block.rows, block.columns});
      } else {
        simd::binary(binary->kind, out, in(0), in(1), {block.rows, block.columns});
      }
    });
  };
}

}  // namespace

const Kernel kElementwiseKernel{"elementwise", accept, bind, nullptr, host::Rows::one_by_one};

}  // namespace sluice::cpu
