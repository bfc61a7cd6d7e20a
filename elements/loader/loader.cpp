// The file that GStreamer finds. The elements are in libsluice, so that a process has one scheduler, one team
// of threads and one copy of a model, whether it uses the plugin, the C++ API or both.

#include "elements/plugin/plugin.hpp"
#include "package.h"

GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, sluice, "Neural network inference on media streams",
                  sluice_register_elements, PACKAGE_VERSION, "Apache 2.0", GST_PACKAGE_NAME,
                  GST_PACKAGE_ORIGIN)
