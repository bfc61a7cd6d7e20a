#include "elements/meta/results_meta.hpp"

#include <gst/video/video.h>

#include <array>
#include <memory>

#include "core/media/results/transform.hpp"
#include "elements/meta/analytics.hpp"
#include "elements/meta/regions.hpp"

namespace sluice {
namespace {

struct Contents {
  FrameResults frame;
  AnalyticsIds ids;
};

using SharedResults = std::shared_ptr<const Contents>;

struct ResultsMeta {
  GstMeta meta;
  SharedResults results;  ///< never changed in place, so copies of a buffer share it
};

ResultsMeta& cast(GstMeta* meta) { return *reinterpret_cast<ResultsMeta*>(meta); }

GType api_type() {
  // These tags make a scaler transform the meta, and an element that turns or crops the picture drop it.
  static std::array<const gchar*, 4> tags{GST_META_TAG_VIDEO_STR, GST_META_TAG_VIDEO_SIZE_STR,
                                          GST_META_TAG_VIDEO_ORIENTATION_STR, nullptr};
  static const GType type = gst_meta_api_type_register("SluiceResultsMetaAPI", tags.data());
  return type;
}

SharedResults stretched(const SharedResults& results, const Stretch& stretch) {
  if (stretch.across == 1 && stretch.down == 1 && stretch.right == 0 && stretch.lower == 0) return results;
  auto copy = std::make_shared<Contents>(*results);
  stretch.apply(copy->frame);
  return copy;
}

Box whole_picture(const GstVideoInfo& info) {
  return {0, 0, static_cast<float>(info.width), static_cast<float>(info.height)};
}

/// videoconvert and videoscale copy regions without their parameters, which hold confidences and tracks.
void restore_region_parameters(GstBuffer* target, GstBuffer* source) {
  const auto from = gst::regions_of(source);
  const auto to = gst::regions_of(target);
  for (size_t i = 0; i < std::min(from.size(), to.size()); ++i) {
    if (to[i]->params == nullptr && to[i]->id == from[i]->id && to[i]->roi_type == from[i]->roi_type)
      gst::copy_region_parameters(*from[i], *to[i]);
  }
}

void attach(GstBuffer* buffer, SharedResults results);

gboolean initialise(GstMeta* meta, gpointer /*parameters*/, GstBuffer* /*buffer*/) noexcept {
  std::construct_at(&cast(meta).results);
  return TRUE;
}

void release(GstMeta* meta, GstBuffer* /*buffer*/) noexcept { std::destroy_at(&cast(meta).results); }

gboolean transform(GstBuffer* target, GstMeta* meta, GstBuffer* source, GQuark type, gpointer data) noexcept {
  if (GST_META_TRANSFORM_IS_COPY(type)) {
    attach(target, cast(meta).results);
    return TRUE;
  }
  if (GST_VIDEO_META_TRANSFORM_IS_SCALE(type)) {
    restore_region_parameters(target, source);
    const auto& sizes = *static_cast<const GstVideoMetaTransform*>(data);
    attach(target, stretched(cast(meta).results, Stretch::between(whole_picture(*sizes.in_info),
                                                                  whole_picture(*sizes.out_info))));
    return TRUE;
  }
#if GST_CHECK_VERSION(1, 28, 0)
  // This form also tells of borders and crops. Masks and captions could not follow a turn.
  if (GST_VIDEO_META_TRANSFORM_IS_MATRIX(type)) {
    restore_region_parameters(target, source);
    const auto& [from_info, from, to_info, to, m] = *static_cast<const GstVideoMetaTransformMatrix*>(data);
    if (m[0][0] <= 0 || m[1][1] <= 0 || m[0][1] != 0 || m[1][0] != 0 || m[2][0] != 0 || m[2][1] != 0)
      return FALSE;
    attach(target, stretched(cast(meta).results, {m[0][0], m[1][1], m[0][2] + to.x - from.x * m[0][0],
                                                  m[1][2] + to.y - from.y * m[1][1]}));
    return TRUE;
  }
#endif
  return FALSE;
}

void attach(GstBuffer* buffer, SharedResults results) {
  static const GstMetaInfo* const info =
      gst_meta_register(api_type(), "SluiceResultsMeta", sizeof(ResultsMeta), initialise, release, transform);
  // Metas are transformed in order, and this one must come after the regions.
  if (GstMeta* old = gst_buffer_get_meta(buffer, api_type())) gst_buffer_remove_meta(buffer, old);
  GstMeta* meta = gst_buffer_add_meta(buffer, info, nullptr);
  if (meta != nullptr) cast(meta).results = std::move(results);
}

}  // namespace

const FrameResults* find_results(GstBuffer* buffer) {
  GstMeta* meta = gst_buffer_get_meta(buffer, api_type());
  return meta != nullptr ? &cast(meta).results->frame : nullptr;
}

void set_moved_results(GstBuffer* buffer, FrameResults results) {
  if (GstMeta* old = gst_buffer_get_meta(buffer, api_type())) gst_buffer_remove_meta(buffer, old);
  if constexpr (SLUICE_ANALYTICS != 0) remove_analytics(buffer);
  set_results(buffer, std::move(results));
}

void set_results(GstBuffer* buffer, FrameResults results) {
  Contents contents{std::move(results)};
  if constexpr (SLUICE_ANALYTICS != 0) {
    const Contents nothing;
    GstMeta* meta = gst_buffer_get_meta(buffer, api_type());
    const Contents& before = meta != nullptr ? *cast(meta).results : nothing;
    contents.ids = before.ids;
    add_analytics(buffer, before.frame, contents.frame, contents.ids);
  }
  attach(buffer, std::make_shared<const Contents>(std::move(contents)));
}

}  // namespace sluice
