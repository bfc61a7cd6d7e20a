#include "elements/plugin/plugin.hpp"

#include "elements/base/element.hpp"
#include "elements/source/source.hpp"

namespace sluice::gst {

extern const ElementType kAudioDetect, kAudioFilter, kClassify, kDetect, kInfer, kOverlay, kPublish, kSegment,
    kTrack, kTranscribe, kTransform, kZones;

namespace {

gboolean register_elements(GstPlugin* plugin) {
  for (const ElementType* type : {&kAudioDetect, &kAudioFilter, &kClassify, &kDetect, &kInfer, &kOverlay,
                                  &kPublish, &kSegment, &kTrack, &kTranscribe, &kTransform, &kZones}) {
    if (!register_element(plugin, *type)) return FALSE;
  }
  return register_source(plugin) ? TRUE : FALSE;
}

}  // namespace
}  // namespace sluice::gst

gboolean sluice_register_elements(GstPlugin* plugin) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const gboolean registered = sluice::gst::register_elements(plugin);
  // An element's class points to its first factory without a reference, and registering again replaces that.
  static GList* kept = nullptr;
  const auto is_ours = [](GstPluginFeature* feature, gpointer /*data*/) -> gboolean {
    return g_str_has_prefix(GST_OBJECT_NAME(feature), "sluice");
  };
  kept = g_list_concat(kept, gst_registry_feature_filter(gst_registry_get(), is_ours, FALSE, nullptr));
  return registered;
}
