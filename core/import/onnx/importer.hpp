#pragma once

#include "core/import/formats.hpp"

namespace sluice::onnx {

ModelFormat format();

}  // namespace sluice::onnx
