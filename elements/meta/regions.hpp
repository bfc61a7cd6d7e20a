#pragma once

#include <gst/video/video.h>

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/media/results/geometry.hpp"
#include "core/media/results/results.hpp"

namespace sluice::gst {

std::vector<GstVideoRegionOfInterestMeta*> regions_of(GstBuffer* buffer);

/// Adds GstVideoRegionOfInterestMetas to a writable buffer, in a time that does not grow with those it has.
class RegionWriter {
 public:
  explicit RegionWriter(GstBuffer* buffer);

  /// One for each object and each of its descendants. `parent` had its region when this was made, or is null.
  void add(std::span<const Object> objects, const Object* parent);
  /// Writes the track of each object that has one into the region that it had when this was made.
  void set_tracks(std::span<const Object> objects) const;

 private:
  void add_below(std::span<const Object> objects, int parent_id);
  [[nodiscard]] GstVideoRegionOfInterestMeta* region_of(const Object& object) const;

  GstBuffer* buffer_;
  std::vector<GstVideoRegionOfInterestMeta*> regions_;  ///< by their corners
  int last_id_ = 0;
};

/// Gives a writable buffer the regions of `source` in place of its own. `move` says where each goes, if
/// anywhere.
void replace_regions(GstBuffer* buffer, GstBuffer* source,
                     const std::function<std::optional<Box>(const Box&)>& move);

void copy_region_parameters(const GstVideoRegionOfInterestMeta& from, GstVideoRegionOfInterestMeta& to);

/// The buffer's GstVideoRegionOfInterestMetas as a flat list, for when another maker's element found them.
std::vector<Object> objects_of_regions(GstBuffer* buffer);

}  // namespace sluice::gst
