#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "core/media/decoders/decoder.hpp"

// The keys for what a row carries beside its box and scores, as far as lists and dense heads share them.

namespace sluice {

enum class Extras : uint8_t { none, keypoints, mask, angle };

/// From "detect.extras".
Extras read_extras(Description& description, const DecoderInputs& model);
/// The name of the output that usually holds the rows: the first, unless that is the prototypes.
std::string usual_output(const DecoderInputs& model, Extras extras);
/// From "detect.keypoints".
int read_keypoint_count(Description& description);
/// From "detect.prototypes". The default is the first output of four axes that lies on none of `grids`.
Prototypes read_prototypes(Description& description, const DecoderInputs& model,
                           std::span<const Grid> grids = {});

}  // namespace sluice
