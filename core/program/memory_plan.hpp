#pragma once

#include "core/program/program.hpp"

namespace sluice {

/// Gives every arena storage its position, and the program its arena size and lower bound. Storages that
/// are alive at different times share memory. The plan depends only on the order of the commands.
void plan_memory(Program& program);

}  // namespace sluice
