#pragma once

#include "devices/usb/pool.hpp"

namespace sluice::usb {

/// Puts a model on the pool's sticks, and on those that come later; fails if none takes it. Each request goes
/// to the stick with the fewest, and to another if that one is lost. A stream with state stays on one stick.
/// The pool and the model must outlive the result.
std::unique_ptr<LoadedProgram> load_on_sticks(const Pool& pool, const CompiledModel& model);

}  // namespace sluice::usb
