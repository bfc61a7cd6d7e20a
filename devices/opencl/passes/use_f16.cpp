#include <algorithm>
#include <cmath>

#include "core/compiler/query.hpp"
#include "core/graph/ops/attention.hpp"
#include "core/graph/ops/composite.hpp"
#include "core/graph/ops/linear.hpp"
#include "devices/opencl/passes/passes.hpp"

// Nearly all the bytes that a network moves are the operands of its products and the results of its
// convolutions, so only those become halves. The rest, such as attention scores, the squares of a spelled-out
// norm, decoded boxes and the model's outputs, keep the range and precision of f32.

namespace sluice::opencl {
namespace {

bool convolves(const Op& op) { return is_one_of<ops::Conv, ops::Separable>(op); }

bool fits_half(const Tensor& data) {
  constexpr float kLargestHalf = 65504;
  return std::ranges::none_of(data.as<float>(), [](float value) { return std::abs(value) > kLargestHalf; });
}

}  // namespace

void use_f16(Program& program, const Target& /*target*/, Precision precision) {
  if (precision != Precision::f16) return;
  std::vector<bool> wanted(program.storages.size());
  for (const Command& command : program.commands) {
    const Op& op = ops::innermost(command.op);
    for (size_t i = 0; op.as<ops::Attention>() != nullptr && i < ops::Attention::kFirstExtra; ++i)
      wanted[command.inputs[i].storage] = true;
    if ((!convolves(op) && op.as<ops::MatMul>() == nullptr) ||
        command.outputs[0].type.element != Element::f32)
      continue;
    wanted[command.inputs[0].storage] = true;
    wanted[command.inputs[1].storage] = true;
    if (convolves(op)) wanted[command.outputs[0].storage] = true;
  }
  for (const View& view : program.outputs) wanted[view.storage] = false;
  for (size_t index = 0; index < wanted.size(); ++index) {
    Storage& storage = program.storages[index];
    wanted[index] =
        wanted[index] && storage.space != Space::input && (!storage.data || fits_half(storage.data));
    if (!wanted[index]) continue;
    storage.bytes /= 2;
    if (storage.data) storage.data = storage.data.cast(Element::f16);
  }
  const auto narrow = [&](View& view) {
    if (wanted[view.storage]) view.type.element = Element::f16;
  };
  for (Command& command : program.commands) {
    std::ranges::for_each(command.inputs, narrow);
    std::ranges::for_each(command.outputs, narrow);
  }
}

}  // namespace sluice::opencl
