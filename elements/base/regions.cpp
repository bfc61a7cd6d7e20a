#include "elements/base/regions.hpp"

#include <gst/video/video.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace sluice::gst {
namespace {

using Region = GstVideoRegionOfInterestMeta;

constexpr const char* kDetails = "detection";
constexpr const char* kTracking = "tracking";
constexpr int kNoParent = -1;

std::vector<Region*> regions_of(GstBuffer* buffer) {
  std::vector<Region*> regions;
  gpointer state = nullptr;
  while (GstMeta* meta =
             gst_buffer_iterate_meta_filtered(buffer, &state, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE)) {
    regions.push_back(reinterpret_cast<Region*>(meta));
  }
  return regions;
}

/// The fields are unsigned, but writers do store negative positions in them.
Box box_of(const Region& region) {
  return {static_cast<float>(static_cast<int>(region.x)), static_cast<float>(static_cast<int>(region.y)),
          static_cast<float>(region.w), static_cast<float>(region.h)};
}

/// The nearest region with the object's label: a scaler rounds regions, so none need match exactly.
Region* region_of(const Object& object, std::span<Region* const> regions) {
  const GQuark label = g_quark_try_string(object.label.c_str());
  Region* nearest = nullptr;
  float least = std::numeric_limits<float>::infinity();
  for (Region* region : regions) {
    const Box box = box_of(*region);
    const float distance = std::abs(box.x - object.box.x) + std::abs(box.y - object.box.y) +
                           std::abs(box.w - object.box.w) + std::abs(box.h - object.box.h);
    if (region->roi_type != label || distance >= least) continue;
    least = distance;
    nearest = region;
  }
  return nearest;
}

}  // namespace

void add_regions(GstBuffer* buffer, std::span<const Object> objects, const Object* parent) {
  if (objects.empty()) return;
  const std::vector<Region*> earlier = regions_of(buffer);
  const Region* above = parent != nullptr ? region_of(*parent, earlier) : nullptr;
  const int parent_id = above != nullptr ? above->id : kNoParent;
  unsigned id = 0;
  for (const Region* region : earlier) id = std::max(id, static_cast<unsigned>(std::max(region->id, 0)));
  for (const Object& object : objects) {
    const Rect rect = rounded(object.box);
    Region* region = gst_buffer_add_video_region_of_interest_meta(
        buffer, object.label.c_str(), static_cast<guint>(rect.x), static_cast<guint>(rect.y),
        static_cast<guint>(rect.width), static_cast<guint>(rect.height));
    region->id = static_cast<int>(++id);
    region->parent_id = parent_id;
    gst_video_region_of_interest_meta_add_param(
        region, gst_structure_new(kDetails, "confidence", G_TYPE_DOUBLE, double{object.confidence},
                                  "label_id", G_TYPE_INT, object.label_id, nullptr));
  }
}

void add_track_ids(GstBuffer* buffer, std::span<const Object> objects) {
  std::vector<Region*> regions = regions_of(buffer);
  const auto left = [](const Region* region) { return box_of(*region).x; };
  std::ranges::sort(regions, {}, left);
  for (const Object& object : objects) {
    if (object.track == 0) continue;
    constexpr float kRounding = 8;  // of a region that a scaler has enlarged
    const auto first = std::ranges::lower_bound(regions, object.box.x - kRounding, {}, left);
    const auto end = std::ranges::upper_bound(regions, object.box.x + kRounding, {}, left);
    Region* region = region_of(object, {first, end});
    if (region == nullptr) continue;
    if (gst_video_region_of_interest_meta_get_param(region, kTracking) == nullptr) {
      gst_video_region_of_interest_meta_add_param(region, gst_structure_new_empty(kTracking));
    }
    gst_structure_set(gst_video_region_of_interest_meta_get_param(region, kTracking), "track", G_TYPE_UINT64,
                      guint64{object.track}, "predicted", G_TYPE_BOOLEAN, object.predicted ? TRUE : FALSE,
                      nullptr);
  }
}

std::vector<Object> objects_of_regions(GstBuffer* buffer) {
  std::vector<Object> objects;
  for (Region* region : regions_of(buffer)) {
    Object& object = objects.emplace_back();
    if (region->roi_type != 0) object.label = g_quark_to_string(region->roi_type);
    object.box = box_of(*region);
    double confidence = 1;
    if (const GstStructure* details = gst_video_region_of_interest_meta_get_param(region, kDetails)) {
      gst_structure_get_double(details, "confidence", &confidence);
      gst_structure_get_int(details, "label_id", &object.label_id);
    }
    object.confidence = static_cast<float>(std::fmin(std::fmax(confidence, 0), 1));
  }
  return objects;
}

}  // namespace sluice::gst
