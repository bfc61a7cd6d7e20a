#include "elements/meta/regions.hpp"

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

/// The fields are unsigned, but writers do store negative positions in them.
Box box_of(const Region& region) {
  return {static_cast<float>(static_cast<int>(region.x)), static_cast<float>(static_cast<int>(region.y)),
          static_cast<float>(region.w), static_cast<float>(region.h)};
}

std::pair<float, float> corner_of(const Region* region) { return {box_of(*region).x, box_of(*region).y}; }

Region* add_region(GstBuffer* buffer, GQuark label, const Box& box) {
  const Rect rect = rounded(box);
  return gst_buffer_add_video_region_of_interest_meta_id(
      buffer, label, static_cast<guint>(rect.x), static_cast<guint>(rect.y), static_cast<guint>(rect.width),
      static_cast<guint>(rect.height));
}

void set_track(Region* region, const Object& object) {
  if (gst_video_region_of_interest_meta_get_param(region, kTracking) == nullptr) {
    gst_video_region_of_interest_meta_add_param(region, gst_structure_new_empty(kTracking));
  }
  gst_structure_set(gst_video_region_of_interest_meta_get_param(region, kTracking), "track", G_TYPE_UINT64,
                    guint64{object.track}, "predicted", G_TYPE_BOOLEAN, object.predicted ? TRUE : FALSE,
                    nullptr);
}

}  // namespace

std::vector<Region*> regions_of(GstBuffer* buffer) {
  std::vector<Region*> regions;
  gpointer state = nullptr;
  while (GstMeta* meta =
             gst_buffer_iterate_meta_filtered(buffer, &state, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE)) {
    regions.push_back(reinterpret_cast<Region*>(meta));
  }
  return regions;
}

RegionWriter::RegionWriter(GstBuffer* buffer) : buffer_(buffer), regions_(regions_of(buffer)) {
  std::ranges::stable_sort(regions_, {}, corner_of);
  for (const Region* region : regions_) last_id_ = std::max(last_id_, region->id);
}

/// The nearest region with the object's label: a scaler rounds regions, so none need match exactly.
Region* RegionWriter::region_of(const Object& object) const {
  constexpr float kRounding = 8;  // of a region that a scaler has enlarged
  const GQuark label = g_quark_try_string(object.label.c_str());
  const Box wanted = sluice::box_of(rounded(object.box));
  Region* nearest = nullptr;
  float least = std::numeric_limits<float>::infinity();
  for (const float reach : {0.0F, kRounding}) {
    const auto first =
        std::ranges::lower_bound(regions_, std::pair(wanted.x - reach, wanted.y - reach), {}, corner_of);
    const auto end =
        std::ranges::upper_bound(regions_, std::pair(wanted.x + reach, wanted.y + reach), {}, corner_of);
    for (Region* region : std::span(first, end)) {
      const Box box = box_of(*region);
      const float distance = std::abs(box.x - wanted.x) + std::abs(box.y - wanted.y) +
                             std::abs(box.w - wanted.w) + std::abs(box.h - wanted.h);
      if (region->roi_type != label || distance >= least) continue;
      if (distance == 0) return region;
      least = distance;
      nearest = region;
    }
  }
  return nearest;
}

void RegionWriter::add(std::span<const Object> objects, const Object* parent) {
  const Region* above = parent != nullptr && !objects.empty() ? region_of(*parent) : nullptr;
  add_below(objects, above != nullptr ? above->id : kNoParent);
}

void RegionWriter::add_below(std::span<const Object> objects, int parent_id) {
  for (const Object& object : objects) {
    Region* region = add_region(buffer_, g_quark_from_string(object.label.c_str()), object.box);
    region->id = last_id_ = static_cast<int>(static_cast<unsigned>(last_id_) + 1);
    region->parent_id = parent_id;
    gst_video_region_of_interest_meta_add_param(
        region, gst_structure_new(kDetails, "confidence", G_TYPE_DOUBLE, double{object.confidence},
                                  "label_id", G_TYPE_INT, object.label_id, nullptr));
    if (object.track != 0) set_track(region, object);
    add_below(object.children, region->id);
  }
}

void RegionWriter::set_tracks(std::span<const Object> objects) const {
  for (const Object& object : objects) {
    if (Region* region = object.track != 0 ? region_of(object) : nullptr) set_track(region, object);
  }
}

void replace_regions(GstBuffer* buffer, GstBuffer* source,
                     const std::function<std::optional<Box>(const Box&)>& move) {
  const auto drop_region = [](GstBuffer* /*buffer*/, GstMeta** meta, gpointer /*data*/) -> gboolean {
    if ((*meta)->info->api == GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE) *meta = nullptr;
    return TRUE;
  };
  gst_buffer_foreach_meta(buffer, drop_region, nullptr);
  for (const Region* old : regions_of(source)) {
    const std::optional<Box> box = move(box_of(*old));
    if (!box) continue;
    Region* region = add_region(buffer, old->roi_type, *box);
    region->id = old->id;
    region->parent_id = old->parent_id;
    copy_region_parameters(*old, *region);
  }
}

void copy_region_parameters(const Region& from, Region& to) {
  for (const GList* item = from.params; item != nullptr; item = item->next) {
    gst_video_region_of_interest_meta_add_param(
        &to, gst_structure_copy(static_cast<const GstStructure*>(item->data)));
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
