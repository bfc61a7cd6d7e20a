#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "core/media/tracking/boxes.hpp"

namespace sluice {

/// A spatial index: finds the boxes that intersect an area, at a bounded cost however many overlap there.
class BoxIndex {
 public:
  static constexpr size_t kMostVisited = 192;

  struct Entry {
    Box box;
    size_t index = 0;  ///< in the list that was given
    float middle = 0;  ///< the x of its centre
  };

  /// `box_for(item)` gives an item's box, or nothing to leave the item out.
  BoxIndex(const auto& items, const auto& box_for) {
    for (size_t index = 0; index < items.size(); ++index) {
      const std::optional<Box> box = box_for(items[index]);
      if (!box) continue;
      entries_.push_back({*box, index, centre_of(*box).x});
      widest_ = std::max(widest_, box->w);
    }
    std::ranges::stable_sort(entries_, {}, &Entry::middle);
  }

  /// Calls `visit(entry)` for the boxes that meet `area`, from its middle outwards. Gives false if it stopped
  /// at kMostVisited. The entries that `skip` picks are neither visited nor counted.
  template <class Visit, class Skip = bool (*)(const Entry&)>
  bool near(const Box& area, Visit visit, Skip skip = skip_none) const {
    const float middle = centre_of(area).x;
    const float reach = (area.w + widest_) / 2;
    auto right = std::ranges::lower_bound(entries_, middle, {}, &Entry::middle);
    auto left = right;
    size_t visited = 0;
    const auto offer = [&](const Entry& entry) {
      const Box& box = entry.box;
      const bool meets = box.y < area.y + area.h && area.y < box.y + box.h && box.x < area.x + area.w &&
                         area.x < box.x + box.w;
      if (!meets || skip(entry)) return;
      visit(entry);
      ++visited;
    };
    while (visited < kMostVisited) {
      const bool more_right = right != entries_.end() && right->middle - middle < reach;
      const bool more_left = left != entries_.begin() && middle - (left - 1)->middle < reach;
      if (!more_right && !more_left) return true;
      if (more_right) offer(*right++);
      if (more_left) offer(*--left);
    }
    return false;
  }

 private:
  static bool skip_none(const Entry& /*entry*/) { return false; }

  std::vector<Entry> entries_;  ///< by `middle`
  float widest_ = 0;
};

}  // namespace sluice
