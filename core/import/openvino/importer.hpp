#pragma once

#include "core/import/weights.hpp"

namespace sluice::openvino {

/// Parses an IR of version 10 or later, whose weights are in the `.bin` file of the same name. One error
/// lists every op that is not supported.
std::unique_ptr<Source> open(ModelFiles& files);

/// Sorted.
std::vector<std::string> supported_ops();

}  // namespace sluice::openvino
