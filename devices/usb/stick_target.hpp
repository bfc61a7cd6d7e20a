#pragma once

#include <memory>

#include "core/program/target.hpp"
#include "devices/usb/protocol.hpp"

// The two ends of the handshake.

namespace sluice::usb {

/// The CPU device must have been made, since that settles the instruction set.
Welcome describe_this_machine(uint64_t memory_bytes);

/// The CPU device's target as it is on a stick, whose processor need not be this machine's. Fails if the
/// stick has another program format, or describes no processor that there is.
std::shared_ptr<const Target> stick_target(const Welcome& welcome);

}  // namespace sluice::usb
