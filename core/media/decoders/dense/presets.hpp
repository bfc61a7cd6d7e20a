#pragma once

#include "core/media/decoders/decoder.hpp"

namespace sluice {

/// Takes every choice from the description.
DecoderKind dense_decoder();

// The same decoder, with most of its choices made.
DecoderKind boxes_decoder();
DecoderKind nanodet_decoder();
DecoderKind yolo_decoder();
DecoderKind yolox_decoder();
DecoderKind yunet_decoder();

}  // namespace sluice
