#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/import/source.hpp"
#include "core/media/descriptions/description.hpp"
#include "core/media/descriptions/labels/label_source.hpp"

namespace sluice {

/// What a model's own metadata says about running it.
struct Hints {
  /// Shipped descriptions of which the first that fits is the model's; empty if it does not say.
  std::vector<std::string> families;
  bool needs_values = false;  ///< to tell those families apart
  Description settings;       ///< as suggestions
  /// Its origin is empty if the metadata has no labels.
  std::function<LabelSource::Found()> labels;
  std::vector<std::string> warnings;
};

/// Gathers what every source in the folder `metadata` knows. `path` is the model's, and `given` is the user's
/// description, which may answer a warning.
Hints read_hints(const Signature& signature, const std::string& path, const Description& given = {});

}  // namespace sluice
