#pragma once

#include "core/import/formats.hpp"

namespace sluice::tflite {

ModelFormat format();

}  // namespace sluice::tflite
