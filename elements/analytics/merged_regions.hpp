#pragma once

#include <gst/gst.h>

#include <span>

#include "core/media/results/results.hpp"

namespace sluice::gst {

/// Makes a writable buffer's GstVideoRegionOfInterestMetas follow the tracker's merges and votes. The region
/// of a merged box goes, and its children pass to the one that stays, which takes the object's label.
void merge_regions(GstBuffer* buffer, std::span<const Object> objects);

}  // namespace sluice::gst
