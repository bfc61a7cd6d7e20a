#include <algorithm>
#include <mutex>

#include "core/media/decoders/decoder.hpp"
#include "core/media/decoders/dense/presets.hpp"

namespace sluice {

DecoderKind list_decoder();
DecoderKind text_map_decoder();

namespace {

std::vector<DecoderKind> own_kinds() {
  return {
      boxes_decoder(), list_decoder(),  nanodet_decoder(), yolo_decoder(),
      yolox_decoder(), yunet_decoder(), dense_decoder(),   text_map_decoder(),
  };
}

std::mutex mutex;

std::vector<DecoderKind>& added_kinds() {
  static auto& kinds = *new std::vector<DecoderKind>;  // never destroyed: the app's code may be gone by then
  return kinds;
}

}  // namespace

std::vector<DecoderKind> decoder_kinds() {
  std::vector<DecoderKind> kinds = own_kinds();
  const std::scoped_lock lock(mutex);
  kinds.insert(kinds.end(), added_kinds().begin(), added_kinds().end());
  return kinds;
}

void add_decoder_kind(DecoderKind kind) {
  const auto has_its_name = [&](const DecoderKind& other) {
    return equal_ignoring_case(other.name, kind.name);
  };
  require(!kind.name.empty() && trimmed(kind.name) == kind.name, "a decoder cannot be called \"{}\"",
          kind.name);
  require(std::ranges::none_of(own_kinds(), has_its_name), "Sluice has a decoder \"{}\" of its own",
          kind.name);
  const std::scoped_lock lock(mutex);
  std::erase_if(added_kinds(), has_its_name);
  added_kinds().push_back(std::move(kind));
}

}  // namespace sluice
