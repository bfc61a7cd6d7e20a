#pragma once

#include "core/program/program.hpp"
#include "core/program/target.hpp"

namespace sluice::passes {

/// Groups commands into bands wherever that saves more in memory traffic and waiting than it costs in rows
/// computed twice, and makes local the storages that no other command uses. The memory is not yet planned.
void form_bands(Program& program, const Target& target);

}  // namespace sluice::passes
