#pragma once

#include "core/import/weights.hpp"

namespace sluice::onnx {

/// Parses an ONNX model. One error lists every op that is not supported.
std::unique_ptr<Source> open(ModelFiles& files);

/// Sorted. An op outside the standard domain has its domain in front: "com.microsoft.QLinearAdd".
std::vector<std::string> supported_ops();

}  // namespace sluice::onnx
