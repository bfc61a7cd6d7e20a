#include "pipelines/process/classes.hpp"

#include <algorithm>

#include "core/media/descriptions/families.hpp"

namespace sluice::process {
namespace {

std::optional<int> id_in_coco(const std::string& label) {
  static const Description::Texts by_id =
      std::ranges::find(families(), "detr-coco", &Family::name)->description().texts("detect.labels", {});
  const auto found = std::ranges::find(by_id, label);
  return found != by_id.end() && label != "N/A" ? std::optional(static_cast<int>(found - by_id.begin()))
                                                : std::nullopt;
}

}  // namespace

void ClassTable::add(const SharedList<ClassName>& classes) {
  if (!classes) return;
  const int first = end_;
  for (const auto& [label, id] : *classes) {
    if (numbers_.emplace(label, first + id).second) end_ = std::max(end_, first + id + 1);
  }
  // A list by COCO's ids has fillers, and a second model may add classes.
  const auto known =
      std::ranges::count_if(numbers_, [](const auto& entry) { return id_in_coco(entry.first).has_value(); });
  are_cocos_ = 5 * known >= 4 * std::ssize(numbers_);
}

int ClassTable::number_of(const Object& object) const {
  const auto found = numbers_.find(object.label);
  return found != numbers_.end() ? found->second : end_ + object.label_id;
}

std::vector<std::string> ClassTable::names() const {
  std::vector<std::string> all;
  while (std::ssize(all) < end_) all.push_back(std::to_string(all.size()));
  for (const auto& [label, number] : numbers_) all[number] = label;
  return all;
}

int ClassTable::coco_id(const std::string& label, int number) const {
  constexpr int kPastCocos = 100;
  return are_cocos_ ? id_in_coco(label).value_or(kPastCocos + number) : number + 1;
}

}  // namespace sluice::process
