#pragma once

#include <array>

#include "core/media/results/results.hpp"

namespace sluice {

struct MaskClass {
  std::string label;
  int label_id = 0;
  double share = 0;  ///< of the mask's cells
};

/// The classes that a mask has cells of, by number. Inline, for the metadata library.
inline std::vector<MaskClass> classes_in(const ClassMask& classes) {
  std::array<size_t, 256> cells{};
  for (const uint8_t cell : *classes.mask.cells) ++cells[cell];
  std::vector<MaskClass> found;
  for (size_t id = 0; id < cells.size(); ++id) {
    if (cells[id] == 0) continue;
    const bool named = classes.labels && id < classes.labels->size();
    found.push_back({named ? (*classes.labels)[id] : std::to_string(id), static_cast<int>(id),
                     static_cast<double>(cells[id]) / static_cast<double>(classes.mask.cells->size())});
  }
  return found;
}

}  // namespace sluice
