#include "core/media/descriptions/labels/label_numbers.hpp"

#include <algorithm>

#include "core/base/error.hpp"

namespace sluice {
namespace {

/// `first` is the number of class 0. A class whose number is skipped is labelled with its own.
Labels placed(const std::vector<NumberedLabel>& entries, size_t first) {
  Labels labels = numbers_as_labels(entries.back().number + 1 - first);
  for (const auto& [number, label] : entries) labels[number - first] = label;
  return labels;
}

Labels in_order(const std::vector<NumberedLabel>& entries) {
  Labels labels;
  for (const NumberedLabel& entry : entries) labels.push_back(entry.label);
  return labels;
}

}  // namespace

Labels labels_by_class(std::vector<NumberedLabel> entries, Numbering numbering, const KnownClasses& known) {
  if (entries.empty()) return {};
  std::ranges::stable_sort(entries, {}, &NumberedLabel::number);
  const auto twice = std::ranges::adjacent_find(entries, {}, &NumberedLabel::number);
  if (twice != entries.end()) fail("class {} has two labels", twice->number);

  const size_t lowest = entries.front().number;
  const size_t highest = entries.back().number;
  const bool has_gaps = highest - lowest + 1 != entries.size();
  const bool are_ids = numbering == Numbering::ids;
  if (known.count > 0) {
    // A map that is one label short must not pass for one that leaves out a background.
    if (are_ids && lowest == 1 && known.first_class == 0 && highest < known.count) return placed(entries, 1);
    if (highest + 1 == known.count) return placed(entries, 0);
    if (lowest == 1 && (!has_gaps || highest == known.count)) return placed(entries, 1);
    // COCO's 80 classes have ids up to 90.
    return are_ids && entries.size() == known.count ? in_order(entries) : placed(entries, 0);
  }
  if (lowest == 0 || known.first_class == 1) return placed(entries, 0);
  if (lowest == 1 && entries.size() == known.usual_count && (are_ids || !has_gaps)) return in_order(entries);
  if (known.first_class == 0 && (are_ids || (lowest == 1 && !has_gaps))) return placed(entries, 1);
  require(!are_ids,
          "its ids start at {}, and the model does not show which class number it gives to id 1. In its "
          "description, under [detect] or [segment], set first-class = 0 if it counts its classes from 0, or "
          "first-class = 1 if it gives the ids themselves",
          lowest);
  return placed(entries, 0);
}

}  // namespace sluice
