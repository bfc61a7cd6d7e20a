#pragma once

#include "core/import/formats.hpp"

namespace sluice::safetensors {

/// Weights as Hugging Face keeps them. The file has no graph: config.json names an architecture, which is
/// built.
ModelFormat format();

}  // namespace sluice::safetensors
