#include "core/media/decoders/decoder.hpp"

namespace sluice {

DecoderKind boxes_decoder();
DecoderKind list_decoder();
DecoderKind nanodet_decoder();
DecoderKind yolo_decoder();
DecoderKind yolox_decoder();
DecoderKind yunet_decoder();

std::span<const DecoderKind> decoder_kinds() {
  static const std::array kKinds{
      boxes_decoder(), list_decoder(), nanodet_decoder(), yolo_decoder(), yolox_decoder(), yunet_decoder(),
  };
  return kKinds;
}

}  // namespace sluice
