#pragma once

#include "core/program/program.hpp"

// What planners need of `Op::input_region`, one axis at a time. The checker of bands does not use this file.

namespace sluice {

/// The axis of an operand that moves with `axis` of the command's result; -1 if none does.
int64_t operand_axis(const Command& command, size_t operand, int64_t axis);

/// For each position of a spatial op's result along `axis`, the positions of the first operand that it reads.
std::vector<Interval> reach_along(const Command& command, int64_t axis);

}  // namespace sluice
