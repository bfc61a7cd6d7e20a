#pragma once

#include "core/program/target.hpp"

namespace sluice::cpu {

/// `form-bands` groups commands into bands wherever that saves more in memory traffic and waiting than it
/// costs in rows computed twice, and makes local the storages that no other command uses.
Passes own_passes();

}  // namespace sluice::cpu
