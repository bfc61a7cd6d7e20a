#pragma once

#include "core/import/formats.hpp"

namespace sluice::openvino {

/// IR of version 10 or later.
ModelFormat format();

}  // namespace sluice::openvino
