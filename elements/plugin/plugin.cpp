#include "elements/plugin/elements.hpp"
#include "elements/source/source.hpp"

namespace sluice::gst {
namespace {

gboolean register_elements(GstPlugin* plugin) {
  for (const ElementType* type :
       {&kClassify, &kDetect, &kInfer, &kOverlay, &kPublish, &kSegment, &kTrack, &kZones}) {
    if (!register_element(plugin, *type)) return FALSE;
  }
  return register_source(plugin) ? TRUE : FALSE;
}

}  // namespace
}  // namespace sluice::gst

#define PACKAGE "sluice"
GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, sluice, "Neural network inference on media streams",
                  sluice::gst::register_elements, SLUICE_PLUGIN_VERSION, "Apache 2.0", "Sluice",
                  "Unknown package origin")
