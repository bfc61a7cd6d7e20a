#include "devices/host/plain_kernels.hpp"

#include <cstring>

#include "core/graph/ops/movement.hpp"
#include "devices/host/loop_nest.hpp"
#include "devices/host/parallel.hpp"

namespace sluice::host {
namespace {

std::optional<Ports> accept_reference(const Site& site) {
  Ports ports;
  for (const Operand& operand : site.operands) ports.inputs.push_back(Port::plain(operand.type.rank()));
  for (const Type& result : site.results) ports.outputs.push_back(Port::plain(result.rank()));
  return ports;
}

std::vector<Tensor> borrow_all(const std::vector<View>& views, std::span<std::byte* const> data) {
  std::vector<Tensor> tensors;
  tensors.reserve(views.size());
  for (size_t i = 0; i < views.size(); ++i) tensors.push_back(Tensor::borrow(views[i].type, data[i]));
  return tensors;
}

Runner bind_reference(const Command& command) {
  return [&command](const Call& call) {
    command.op.evaluate(borrow_all(command.inputs, call.inputs), borrow_all(command.outputs, call.outputs));
  };
}

std::optional<Ports> accept_copy(const Site& site) {
  if (site.op.as<ops::Broadcast>() == nullptr) return std::nullopt;
  return Ports{{Port{}}, {Port{}}};
}

template <int64_t kSize>
void copy_block(const LoopNest& nest, const LoopNest::Block& block, const std::byte* from, std::byte* to) {
  const int64_t to_step = nest.column_stride(0) * kSize;
  const int64_t from_step = nest.column_stride(1) * kSize;
  const int64_t columns = block.columns;
  for (int64_t row = 0; row < block.rows; ++row) {
    std::byte* target = to + (block.offsets[0] + row * nest.row_stride(0)) * kSize;
    const std::byte* source = from + (block.offsets[1] + row * nest.row_stride(1)) * kSize;
    if (to_step == kSize && from_step == kSize) {
      std::memcpy(target, source, columns * kSize);
    } else {
#pragma GCC unroll 4
      for (int64_t i = 0; i < columns; ++i) std::memcpy(target + i * to_step, source + i * from_step, kSize);
    }
  }
}

Runner bind_copy(const Command& command) {
  constexpr int64_t kBlockElements = 2048;
  const View& from = command.inputs[0];
  const View& to = command.outputs[0];
  const LoopNest nest(to.shape(), {to.strides(), broadcast_strides(from.shape(), from.strides(), to.shape())},
                      kBlockElements);
  const size_t size = size_of(to.type.element);
  const auto copy = size == 1   ? copy_block<1>
                    : size == 2 ? copy_block<2>
                    : size == 4 ? copy_block<4>
                                : copy_block<8>;
  return [nest, copy, cycles = to.type.count()](const Call& call) {
    nest.each_block(call.threads_for(cycles), [&](const LoopNest::Block& block) {
      copy(nest, block, call.inputs[0], call.outputs[0]);
    });
  };
}

}  // namespace

const Kernel kReferenceKernel{"reference", accept_reference, bind_reference};
const Kernel kCopyKernel{"copy", accept_copy, bind_copy, nullptr, Rows::one_by_one};

std::optional<Ports> accept_sample(const Site& site) {
  if (site.op.as<ops::Sample>() == nullptr) return std::nullopt;
  return Ports{{}, {Port{{3}}}};
}

Runner bind_sample(const Command& command, FrameSampler sampler) {
  const ops::Sample& sample = *command.op.as<ops::Sample>();
  return [&sample, &strides = command.outputs[0].strides(), sampler](const Call& call) {
    const Sampling absent;
    for (int64_t picture = 0; picture < sample.batch; ++picture) {
      const Sampling& sampling = picture < std::ssize(call.frames) ? call.frames[picture] : absent;
      const SampleTarget target{call.output() + picture * strides[0], strides[1], strides[2], 1};
      parallel(call.threads_for(4 * sample.height * sample.width), sample.height,
               [&](int64_t begin, int64_t end) {
                 sampler(sample, sampling, target, {begin, end});
               });
    }
  };
}

}  // namespace sluice::host
