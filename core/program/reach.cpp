#include "core/program/reach.hpp"

#include <algorithm>

namespace sluice {
namespace {

std::vector<Operand> operands_of(const Command& command) {
  std::vector<Operand> operands;
  for (const View& view : command.inputs) operands.push_back({view.type});
  return operands;
}

}  // namespace

int64_t operand_axis(const Command& command, size_t operand, int64_t axis) {
  // With that axis of the result empty, the operand's axis that moves with it comes back empty too.
  Region result = whole_region(command.outputs[0].shape());
  result[axis] = {};
  const Region read = command.op.input_region(operands_of(command), operand, result);
  const auto empty = std::ranges::find_if(read, [](Interval part) { return part.begin == part.end; });
  return empty != read.end() ? empty - read.begin() : -1;
}

std::vector<Interval> reach_along(const Command& command, int64_t axis) {
  const std::vector<Operand> operands = operands_of(command);
  const Shape& shape = command.outputs[0].shape();
  Region result = whole_region(shape);
  std::vector<Interval> reach;
  for (int64_t position = 0; position < shape[axis]; ++position) {
    result[axis] = {position, position + 1};
    reach.push_back(command.op.input_region(operands, 0, result)[axis]);
  }
  return reach;
}

}  // namespace sluice
