#pragma once

#include <array>
#include <numeric>

#include "core/media/results/json.hpp"

namespace sluice {

struct MaskClass {
  std::string label;
  int label_id = 0;
  double share = 0;  ///< of the mask's cells
};

/// Each cell is a class number.
struct ClassMask {
  static constexpr const char* kRecordKey = "masks";

  std::string name;
  Mask mask;
  SharedList<std::string> labels;  ///< by class number; may be null or short
  int background = 0;              ///< the class that is not drawn, or -1
  int stage = kNoStage;

  /// The classes that it has cells of, by number.
  [[nodiscard]] std::vector<MaskClass> present() const {
    std::array<size_t, 256> cells{};
    for (const uint8_t cell : *mask.cells) ++cells[cell];
    std::vector<MaskClass> found;
    for (size_t id = 0; id < cells.size(); ++id) {
      if (cells[id] == 0) continue;
      found.push_back({labels && id < labels->size() ? (*labels)[id] : std::to_string(id),
                       static_cast<int>(id),
                       static_cast<double>(cells[id]) / static_cast<double>(mask.cells->size())});
    }
    return found;
  }

  void move_positions(const auto& motion) { motion.apply(mask); }

  [[nodiscard]] double likeness(const ClassMask& other) const {
    const std::vector<uint8_t>& a = *mask.cells;
    const std::vector<uint8_t>& b = *other.mask.cells;
    if (a.size() != b.size() || a.empty()) return a.size() == b.size();
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(), std::equal_to()) /
           static_cast<double>(a.size());
  }

  [[nodiscard]] std::string to_json() const {
    using namespace record_json;
    const auto entry = [](const MaskClass& one) {
      return fmt::format(R"({{"label":{},"label_id":{},"share":{}}})", quote(one.label), one.label_id,
                         number(one.share, 4));
    };
    return fmt::format(R"({{"classes":[{}],{}}})", listed(present(), entry), mask_keys(mask, 0));
  }
};

}  // namespace sluice
