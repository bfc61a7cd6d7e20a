#pragma once

// The whole C++ API. Link with `pkg-config --cflags --libs sluice`.

#include "sluice/decoder.hpp"
#include "sluice/model.hpp"
#include "sluice/picture.hpp"
#include "sluice/pipeline.hpp"
#include "sluice/tracking.hpp"
