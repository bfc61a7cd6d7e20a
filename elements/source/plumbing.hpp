#pragma once

#include "elements/base/handles.hpp"
#include "elements/base/messages.hpp"

// Small helpers for the pipelines that sluicesrc runs inside itself.

namespace sluice::gst {

using SamplePtr = std::unique_ptr<GstSample, Unref>;

/// Takes an object that was just made.
template <class Object>
ObjectPtr<Object> adopt(Object* floating) {
  return ObjectPtr<Object>(static_cast<Object*>(gst_object_ref_sink(floating)));
}

/// Throws if the element is not installed.
GstElement* add_element(GstElement* bin, const char* factory);
bool has_property(GstElement* element, const char* name);
/// The media type of the first structure, such as "video/x-h264"; empty if there is none.
std::string_view media_type(const GstCaps* caps);

/// An error message's text, with its cause.
std::string text_of_error(GstMessage* message);

/// Sets the threads of a software decoder. With `whole_frames` they work on several frames at once, even if
/// that delays a live stream.
void set_decoder_threads(GstElement* decoder, unsigned threads, bool whole_frames);

}  // namespace sluice::gst
