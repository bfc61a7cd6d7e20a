#include "core/media/descriptions/labels/labels.hpp"
#include "core/media/descriptions/metadata/sources.hpp"

namespace sluice {

Hints rapidocr_hints(const HintedModel& model) {
  return {.labels = model.metadata().labels("character", parse_characters)};
}

}  // namespace sluice
