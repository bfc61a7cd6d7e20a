#include "core/media/descriptions/hints.hpp"

#include <array>
#include <utility>

#include "core/media/descriptions/metadata/sources.hpp"

namespace sluice {
namespace {

/// Where two give the families, the labels or the same key, the earlier wins.
constexpr std::array kSources{
    ultralytics_hints, model_info_hints, hugging_face_hints, rapidocr_hints, tflite_hints,
};

}  // namespace

Hints read_hints(const Signature& signature, const std::string& path, const Description& given) {
  Hints all;
  for (const auto read : kSources) {
    Hints hints = read({signature, path, given});
    if (all.families.empty()) {
      all.families = std::move(hints.families);
      all.needs_values = hints.needs_values;
    }
    all.settings.suggest(hints.settings);
    if (!all.labels) all.labels = std::move(hints.labels);
    all.warnings.insert(all.warnings.end(), hints.warnings.begin(), hints.warnings.end());
  }
  if (!all.labels) all.labels = [] { return LabelSource::Found{}; };
  return all;
}

}  // namespace sluice
