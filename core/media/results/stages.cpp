#include "core/media/results/stages.hpp"

#include <algorithm>

#include "core/base/error.hpp"

namespace sluice {
namespace {

std::string offer_of(std::span<const Stage> stages) {
  constexpr size_t kMostShown = 100;
  std::vector<std::string> labels;
  for (const Stage& stage : stages) {
    for (const ClassName& given : *stage.classes) {
      if (labels.size() == kMostShown) return joined(labels) + "...";
      if (std::ranges::count(labels, given.label) == 0) labels.push_back(given.label);
    }
  }
  return labels.empty() ? "none" : joined(labels);
}

}  // namespace

bool can_give(const Stage& stage, const std::vector<std::string>& classes) {
  return !stage.classes || std::ranges::any_of(*stage.classes, [&](const ClassName& given) {
    return is_among(given.label, given.id, classes);
  });
}

void require_given(std::span<const Stage> stages, const std::vector<std::string>& classes,
                   std::string_view setting) {
  for (const std::string& name : classes) {
    if (std::ranges::any_of(stages, [&](const Stage& stage) { return can_give(stage, {name}); })) continue;
    fail(Cause::bad_setting, "{} names the class \"{}\", which no stage can give; the classes given are: {}",
         setting, name, offer_of(stages));
  }
}

void require_given(const FrameResults& results, const std::vector<std::string>& classes,
                   std::string_view setting) {
  if (!results.open_ended) require_given(results.stages, classes, setting);
}

}  // namespace sluice
