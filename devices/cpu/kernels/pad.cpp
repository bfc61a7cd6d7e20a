#include <algorithm>

#include "core/graph/ops/movement.hpp"
#include "devices/cpu/kernels/kernels.hpp"

// Padding with a constant, in any layout: one copy for the data, and one of the fill value for each side.

namespace sluice::cpu {
namespace {

std::optional<Ports> accept(const Site& site) {
  const auto* pad = site.op.as<ops::Pad>();
  const auto crops = [](const Ints& amounts) {
    return std::ranges::any_of(amounts, [](int64_t amount) { return amount < 0; });
  };
  if (pad == nullptr || pad->mode != ops::PadMode::constant || crops(pad->before) || crops(pad->after) ||
      site.operands[0].type.count() == 0) {
    return std::nullopt;
  }
  // An image that is padded in space is about to meet a window.
  const bool spatial =
      pad->before.size() == 4 && pad->before[1] + pad->after[1] == 0 && site.results[0].shape[1] > 4;
  const Port port = spatial ? Port{{1}} : Port::plain(pad->before.size());
  return Ports{{port, {}}, {port}};
}

struct Part {
  size_t operand = 0;
  int64_t offset = 0;  // in the result, in bytes
  Runner copy;
};

Runner bind(const Command& command) {
  const auto& pad = *command.op.as<ops::Pad>();
  const auto size = static_cast<int64_t>(size_of(command.outputs[0].type.element));
  std::vector<Part> parts;
  View inside = command.outputs[0];
  int64_t offset = 0;
  const auto add = [&](size_t operand, const View& to, int64_t at) {
    // A copy keeps nothing of its command.
    if (to.type.count() > 0)
      parts.push_back(
          {operand, at * size, kCopyKernel.bind({.inputs = {command.inputs[operand]}, .outputs = {to}})});
  };
  for (size_t axis = 0; axis < pad.before.size(); ++axis) {
    const int64_t length = command.inputs[0].shape()[axis];
    inside.type.shape[axis] = pad.before[axis];
    add(1, inside, offset);
    offset += pad.before[axis] * inside.strides()[axis];
    inside.type.shape[axis] = pad.after[axis];
    add(1, inside, offset + length * inside.strides()[axis]);
    inside.type.shape[axis] = length;
  }
  add(0, inside, offset);
  return [parts](const Call& call) {
    for (const Part& part : parts) {
      std::byte* to = call.outputs[0] + part.offset;
      part.copy({call.inputs.subspan(part.operand, 1), {&to, 1}, {}, call.threads});
    }
  };
}

}  // namespace

const Kernel kPadKernel{"pad", accept, bind};

}  // namespace sluice::cpu
