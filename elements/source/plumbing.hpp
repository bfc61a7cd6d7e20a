#pragma once

#include <functional>
#include <optional>

#include "core/base/error.hpp"
#include "elements/base/handles.hpp"
#include "elements/base/messages.hpp"

// Small helpers for the pipelines that sluicesrc runs inside itself, and those that Sluice hosts.

namespace sluice::gst {

using SamplePtr = std::unique_ptr<GstSample, Unref>;

/// Takes an object that was just made.
template <class Object>
ObjectPtr<Object> adopt(Object* floating) {
  return ObjectPtr<Object>(static_cast<Object*>(gst_object_ref_sink(floating)));
}

/// The debug category "sluicesrc".
GstDebugCategory* source_category();

/// Throws if the element is not installed.
GstElement* add_element(GstElement* bin, const char* factory);
bool has_property(GstElement* element, const char* name);
/// A copy of a buffer's data.
std::string bytes_in(GstBuffer* buffer);
/// The media type of the first structure, such as "video/x-h264"; empty if there is none.
std::string_view media_type(const GstCaps* caps);
/// Of a time in the pad's segment; negative if that lies before the segment. Empty if there is none.
std::optional<GstClockTimeDiff> running_time_on(GstPad* pad, GstClockTime time);
/// Starts a segment at 0, with no end.
EventPtr segment_event(GstFormat format);
/// A decoder in any other bin is part of a larger one, as VA-API's is.
bool is_decodebin(GstBin* bin);
/// Makes a uridecodebin leave the streams undecoded whose decoders are of this media type; with 0, all.
void skip_decoders(GstElement* decodebin, GstElementFactoryListType media);

/// Gives each of a pipeline's messages to `handler`, on the thread that posts it. None stays on the bus.
/// The handler must not throw.
void take_messages(GstElement* pipeline, std::function<void(GstMessage*)> handler);
/// An error message's text, with its details.
std::string text_of_error(GstMessage* message);
/// By an error message's domain and code.
Cause cause_of(GstMessage* message);

/// Sets the threads of a software decoder. With `whole_frames` they work on several frames at once, even if
/// that delays a live stream.
void set_decoder_threads(GstElement* decoder, unsigned threads, bool whole_frames);

}  // namespace sluice::gst
