#pragma once

#include "core/program/program.hpp"
#include "core/program/target.hpp"

namespace sluice::opencl {

/// Computes elementwise ops inside whatever kernel makes their operand.
Graph splice(const Graph& graph, const Target& target);
/// Makes one op of a depthwise convolution and the pointwise one after it.
Graph fuse_separable(const Graph& graph, const Target& target);
/// Splits the channel axis of images into blocks of `block`, so that they can lie in a blocked layout. With 0
/// it changes nothing.
Graph block_channels(const Graph& graph, const Target& target, int64_t block);
/// At precision f16, stores the largest tensors in that type.
void use_f16(Program& program, const Target& target, Precision precision);

inline Passes own_passes(int64_t channel_block) {
  const auto in_blocks = [channel_block](const Graph& graph, const Target& target) {
    return block_channels(graph, target, channel_block);
  };
  return {.graph = {{"splice", splice}, {"fuse-separable", fuse_separable}, {"block-channels", in_blocks}},
          .program = {{"use-f16", use_f16}}};
}

}  // namespace sluice::opencl
