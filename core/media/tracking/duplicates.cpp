#include "core/media/tracking/duplicates.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "core/media/tracking/box_index.hpp"

namespace sluice {
namespace {

/// Under this IoU, two boxes are plainly two things.
constexpr float kApart = 0.3F;
constexpr uint64_t kHitsApart = 3;

bool of_one_class(const Observation& a, const Observation& b) {
  return a.key == b.key && a.object->label_id == b.object->label_id && a.object->stage == b.object->stage;
}

void absorb(Object& kept, Object& other) {
  if (kept.detections.empty()) kept.detections.push_back(detection_of(kept));
  if (other.detections.empty()) other.detections.push_back(detection_of(other));
  std::ranges::move(other.detections, std::back_inserter(kept.detections));
  std::ranges::move(other.children, std::back_inserter(kept.children));
  const auto add_missing = [](auto& list, auto& others) {
    for (auto& item : others) {
      if (find_named(list, item.name) == nullptr) list.push_back(std::move(item));
    }
  };
  for_each_kind(add_missing, kept, other);
  if (kept.keypoints.empty()) kept.keypoints = std::move(other.keypoints);
  if (!kept.mask) kept.mask = std::move(other.mask);
}

/// For each detection, the track of its class that it best continues, of those that have been seen alone.
std::vector<const Track*> owners_of(std::span<const Observation> observations, const BoxIndex& index,
                                    std::span<const Track> tracks) {
  std::vector<const Track*> owners(observations.size());
  std::vector<float> fits(observations.size(), kApart);
  for (const Track& track : tracks) {
    if (!track.confirmed() || track.hits_alone < kHitsApart || track.misses > 2) continue;
    index.near(track.expected, [&](const BoxIndex::Entry& entry) {
      const float fit = iou(track.expected, entry.box);
      if (observations[entry.index].key == track.key() && fit > fits[entry.index]) {
        fits[entry.index] = fit;
        owners[entry.index] = &track;
      }
    });
  }
  return owners;
}

}  // namespace

Detection detection_of(const Object& object, double ago) {
  return {object.label, object.label_id, object.confidence, object.box, object.stage, ago};
}

std::set<const Object*> merge_duplicates(std::vector<Observation>& observations,
                                         std::span<const Track> tracks) {
  if (std::ranges::all_of(observations,
                          [&](const Observation& one) { return of_one_class(one, observations[0]); }))
    return {};
  const BoxIndex index(observations, [](const Observation& observation) { return observation.object->box; });
  const std::vector<const Track*> owners = owners_of(observations, index, tracks);

  std::vector<size_t> order(observations.size());
  std::iota(order.begin(), order.end(), size_t{0});
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t i) { return score_of(*observations[i].object); });

  std::set<const Object*> merged;
  std::vector<bool> done(observations.size());
  for (const size_t first : order) {
    if (done[first]) continue;
    done[first] = true;
    Observation& kept = observations[first];
    index.near(kept.object->box, [&](const BoxIndex::Entry& entry) {
      Observation& other = observations[entry.index];
      if (done[entry.index] || of_one_class(kept, other)) return;
      const float shared = iou(kept.object->box, entry.box);
      if (shared <= kApart) return;
      const Track* owner = owners[entry.index];
      // One may pass in front of the other, but two do not stand in one place.
      const bool two_tracks = owner != nullptr && owners[first] != nullptr && owner != owners[first] &&
                              !(owner->motion.still() && owners[first]->motion.still());
      if (two_tracks || shared <= same_object_iou(kept.key, other.key)) {
        kept.alone = other.alone = false;
      } else {
        absorb(*kept.object, *other.object);
        merged.insert(std::exchange(other.object, nullptr));
        done[entry.index] = true;
      }
    });
  }
  std::erase_if(observations, [](const Observation& observation) { return observation.object == nullptr; });
  return merged;
}

}  // namespace sluice
