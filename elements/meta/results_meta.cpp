#include "elements/meta/results_meta.hpp"

#include <gst/video/video.h>

#include <array>
#include <memory>

#include "core/media/transform.hpp"

namespace sluice {
namespace {

using SharedResults = std::shared_ptr<const FrameResults>;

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

SharedResults scaled(const SharedResults& results, const GstVideoInfo& from, const GstVideoInfo& to) {
  if (from.width == to.width && from.height == to.height) return results;
  auto copy = std::make_shared<FrameResults>(*results);
  Stretch{static_cast<float>(to.width) / static_cast<float>(from.width),
          static_cast<float>(to.height) / static_cast<float>(from.height)}
      .apply(*copy);
  return copy;
}

void attach(GstBuffer* buffer, SharedResults results);

gboolean initialise(GstMeta* meta, gpointer /*parameters*/, GstBuffer* /*buffer*/) noexcept {
  std::construct_at(&cast(meta).results);
  return TRUE;
}

void release(GstMeta* meta, GstBuffer* /*buffer*/) noexcept { std::destroy_at(&cast(meta).results); }

gboolean transform(GstBuffer* target, GstMeta* meta, GstBuffer* /*source*/, GQuark type,
                   gpointer data) noexcept {
  if (GST_META_TRANSFORM_IS_COPY(type)) {
    attach(target, cast(meta).results);
    return TRUE;
  }
  if (GST_VIDEO_META_TRANSFORM_IS_SCALE(type)) {
    const auto& sizes = *static_cast<const GstVideoMetaTransform*>(data);
    attach(target, scaled(cast(meta).results, *sizes.in_info, *sizes.out_info));
    return TRUE;
  }
  return FALSE;
}

void attach(GstBuffer* buffer, SharedResults results) {
  static const GstMetaInfo* const info =
      gst_meta_register(api_type(), "SluiceResultsMeta", sizeof(ResultsMeta), initialise, release, transform);
  GstMeta* meta = gst_buffer_get_meta(buffer, api_type());
  if (meta == nullptr) meta = gst_buffer_add_meta(buffer, info, nullptr);
  if (meta != nullptr) cast(meta).results = std::move(results);
}

}  // namespace

const FrameResults* find_results(GstBuffer* buffer) {
  GstMeta* meta = gst_buffer_get_meta(buffer, api_type());
  return meta != nullptr ? cast(meta).results.get() : nullptr;
}

void set_results(GstBuffer* buffer, FrameResults results) {
  attach(buffer, std::make_shared<const FrameResults>(std::move(results)));
}

}  // namespace sluice
