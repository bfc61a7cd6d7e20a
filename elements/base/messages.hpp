#pragma once

#include <gst/gst.h>

#include <functional>
#include <string>

#include "core/base/error.hpp"

// What elements tell the application, on the bus, and a developer, in GStreamer's debug log.

/// Inside an Element's methods this finds the element's own category, and elsewhere the one below.
#define GST_CAT_DEFAULT debug_category()

namespace sluice::gst {

/// The category "sluice", which also logs each warning and info message of every element.
GstDebugCategory* debug_category();
GstDebugCategory* new_debug_category(const char* name, const char* description);

// The cause picks the message's domain and code. `text` need not be valid UTF-8. `details` is taken.

void post_error(GstElement* element, const std::string& text, Cause cause = Cause::unknown);
void post_warning(GstElement* element, const std::string& text, Cause cause = Cause::unknown,
                  GstStructure* details = nullptr);
void post_info(GstElement* element, const std::string& text, GstStructure* details = nullptr);

/// Runs `action`. If it throws, posts the error as `element`'s and returns false.
bool guarded(GstElement* element, const std::function<void()>& action) noexcept;

Cause cause_of(const std::exception& error);
/// The way back from a domain and a code.
Cause cause_of(const GError& error);

}  // namespace sluice::gst
