#pragma once

#include <gst/gst.h>

#include <vector>

#include "core/media/results/results.hpp"

namespace sluice {

/// The id in the buffer's GstAnalyticsRelationMeta of an object, and so of its children.
struct AnalyticsIds {
  guint id = 0;
  std::vector<AnalyticsIds> children;
};

/// Adds what `after` has and `before` had not to the GstAnalytics metas of a writable buffer. Those can only
/// grow, and may hold other makers' entries. `ids` stands for the frame, and is brought up to date.
void add_analytics(GstBuffer* buffer, const FrameResults& before, const FrameResults& after,
                   AnalyticsIds& ids);

/// Removes the GstAnalyticsRelationMeta of a writable buffer, whose entries cannot be changed.
void remove_analytics(GstBuffer* buffer);

}  // namespace sluice
