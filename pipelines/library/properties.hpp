#pragma once

// Setting an element's properties from text.

#include <gst/gst.h>

#include <string>

namespace sluice::library {

bool is_settable(const GParamSpec* spec);
/// Whether the text is a value of the property.
bool accepts(GParamSpec* spec, const std::string& text);
/// Fails where g_object_set would only log.
void set_property(GstElement* element, const std::string& name, const std::string& text);

}  // namespace sluice::library
