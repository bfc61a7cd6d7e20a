#pragma once

#include <string>

#include "core/import/source.hpp"
#include "core/media/descriptions/hints.hpp"
#include "core/media/descriptions/metadata/metadata.hpp"

// Each tool that writes metadata has a file in this folder, a function here, and a line in the list in
// hints.cpp. A function gives empty hints for a model that has none of its tool's keys.

namespace sluice {

/// The model whose metadata is read.
struct HintedModel {
  const Signature& signature;
  const std::string& path;
  const Description& given;  ///< the user's description, which may be empty

  [[nodiscard]] Metadata metadata() const { return {signature.metadata, path}; }
};

Hints hugging_face_hints(const HintedModel& model);
Hints ultralytics_hints(const HintedModel& model);
/// OpenVINO's `model_info`.
Hints model_info_hints(const HintedModel& model);
Hints rapidocr_hints(const HintedModel& model);
Hints tflite_hints(const HintedModel& model);

/// Whether Ultralytics wrote the model's `model_info`.
bool is_from_ultralytics(const Metadata& metadata);

}  // namespace sluice
