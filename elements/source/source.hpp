#pragma once

#include <gst/gst.h>

namespace sluice::gst {

/// Registers `sluicesrc`.
bool register_source(GstPlugin* plugin);

}  // namespace sluice::gst
