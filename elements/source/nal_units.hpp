#pragma once

#include <span>
#include <vector>

#include "elements/base/handles.hpp"

namespace sluice::gst {

using NalUnit = std::span<const uint8_t>;

/// The units of a packet of H.264 or H.265, after lengths or start codes as the caps say. Each has at least
/// three bytes.
std::vector<NalUnit> nal_units(std::span<const uint8_t> packet, const GstCaps* caps);

}  // namespace sluice::gst
