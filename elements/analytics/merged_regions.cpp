#include "elements/analytics/merged_regions.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "elements/meta/regions.hpp"

namespace sluice::gst {
namespace {

using Region = GstVideoRegionOfInterestMeta;

/// The regions that no detection has claimed yet.
class Unclaimed {
 public:
  explicit Unclaimed(std::span<Region* const> regions) {
    for (Region* region : regions)
      regions_.emplace(Key{region->roi_type, static_cast<int>(region->x), static_cast<int>(region->y)},
                       region);
  }

  /// The nearest with the detection's label: a scaler rounds regions, so none need match exactly.
  Region* claim(const Detection& detection) {
    constexpr int kRounding = 8;
    const GQuark label = g_quark_try_string(detection.label.c_str());
    const Rect rect = rounded(detection.box);
    const auto distance = [&](const auto& entry) {
      const auto [type, x, y] = entry.first;
      return std::abs(int64_t{x} - rect.x) + std::abs(int64_t{y} - rect.y) +
             std::abs(int64_t{entry.second->w} - rect.width) +
             std::abs(int64_t{entry.second->h} - rect.height);
    };
    for (const int reach : {0, kRounding}) {
      const auto first = regions_.lower_bound({label, rect.x - reach, rect.y - reach});
      const auto end = regions_.upper_bound({label, rect.x + reach, rect.y + reach});
      const auto nearest = std::ranges::min_element(first, end, {}, distance);
      if (nearest != end && distance(*nearest) <= int64_t{4} * reach)
        return regions_.extract(nearest).mapped();
    }
    return nullptr;
  }

 private:
  using Key = std::tuple<GQuark, int, int>;
  std::multimap<Key, Region*> regions_;
};

void relabel(Region& region, const Object& object) {
  region.roi_type = g_quark_from_string(object.label.c_str());
  if (GstStructure* details = gst_video_region_of_interest_meta_get_param(&region, "detection"))
    gst_structure_set(details, "label_id", G_TYPE_INT, object.label_id, nullptr);
}

/// Another maker's results on a merged region, such as a classifier's, stay with the object.
void inherit_parameters(Region& kept, const Region& merged) {
  for (const GList* item = merged.params; item != nullptr; item = item->next) {
    const auto* fields = static_cast<const GstStructure*>(item->data);
    if (gst_video_region_of_interest_meta_get_param(&kept, gst_structure_get_name(fields)) == nullptr)
      gst_video_region_of_interest_meta_add_param(&kept, gst_structure_copy(fields));
  }
}

}  // namespace

void merge_regions(GstBuffer* buffer, std::span<const Object> objects) {
  if (std::ranges::all_of(objects, [](const Object& object) { return object.detections.empty(); })) return;
  const std::vector<Region*> regions = regions_of(buffer);
  Unclaimed unclaimed(regions);
  std::set<const void*> merged;
  std::map<int, int> replacements;
  for (const Object& object : objects) {
    // The first detection is the box that was kept.
    Region* kept = object.detections.empty() ? nullptr : unclaimed.claim(object.detections[0]);
    if (kept == nullptr) continue;
    relabel(*kept, object);
    for (const Detection& detection : std::span(object.detections).subspan(1)) {
      const Region* region = unclaimed.claim(detection);
      if (region == nullptr) continue;
      inherit_parameters(*kept, *region);
      merged.insert(region);
      replacements[region->id] = kept->id;
    }
  }
  for (Region* region : regions) {
    if (const auto found = replacements.find(region->parent_id); found != replacements.end())
      region->parent_id = found->second;
  }
  const auto drop = [](GstBuffer* /*buffer*/, GstMeta** meta, gpointer dropped) -> gboolean {
    if (static_cast<std::set<const void*>*>(dropped)->contains(*meta)) *meta = nullptr;
    return TRUE;
  };
  gst_buffer_foreach_meta(buffer, drop, &merged);
}

}  // namespace sluice::gst
