#pragma once

#include "core/media/decoders/heads/output_picture.hpp"
#include "core/media/video/model_probe.hpp"

namespace sluice {

/// What two test pictures, which differ in one corner, show of a model that gives pictures.
struct ModelReach {
  int pixels = 0;       ///< of the input: how far beyond that corner the outputs differ
  double likeness = 0;  ///< the correlation of an output's brightness with its input's
  double astray = 0;    ///< the share of an output that is far below black or above white
};

ModelReach measure_reach(ModelProbe& probe, const PictureInput& input, const OutputPicture& output);

}  // namespace sluice
