#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/media/descriptions/labels/labels.hpp"

namespace sluice {

struct NumberedLabel {
  size_t number = 0;
  std::string label;
};

/// What a file's numbers are known to be.
enum class Numbering : uint8_t {
  classes,  ///< usually the model's own
  ids,      ///< a label map's, which start at 1 whatever the model's classes do
};

/// Puts each label at its class. Fails if that is in doubt, or if a number comes twice.
Labels labels_by_class(std::vector<NumberedLabel> entries, Numbering numbering, const KnownClasses& known);

}  // namespace sluice
