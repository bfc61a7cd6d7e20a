#pragma once

#include <gst/gst.h>

#include <string>
#include <vector>

// What an element can be given, as it tells it itself.

namespace sluice::run {

/// Those that a site file may set.
std::vector<GParamSpec*> settable_properties(GstElement* element);

/// What a property accepts, for a message: such as "true or false".
std::string allowed_values(GParamSpec* spec);

/// Whether the element has one input, for that media type.
bool takes(GstElement* element, const char* media);

}  // namespace sluice::run
