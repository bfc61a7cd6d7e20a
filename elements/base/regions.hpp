#pragma once

#include <gst/gst.h>

#include <span>
#include <vector>

#include "core/media/geometry.hpp"
#include "core/media/results.hpp"

namespace sluice::gst {

/// Adds a GstVideoRegionOfInterestMeta for each object to a writable buffer. `parent` may be null.
void add_regions(GstBuffer* buffer, std::span<const Object> objects, const Object* parent);

/// Writes the track of each object that has one into its region, in a writable buffer.
void add_track_ids(GstBuffer* buffer, std::span<const Object> objects);

/// The buffer's GstVideoRegionOfInterestMetas as a flat list, for when another maker's element found them.
std::vector<Object> objects_of_regions(GstBuffer* buffer);

}  // namespace sluice::gst
