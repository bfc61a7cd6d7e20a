#include "elements/base/messages.hpp"

#include <algorithm>
#include <array>

#include "elements/base/handles.hpp"

namespace sluice::gst {
namespace {

struct ErrorCode {
  Cause cause;
  GQuark (*domain)();
  int code;
};

/// A cause is posted with its first row. To GStreamer, a model and the device that runs it are a library.
constexpr std::array kErrorCodes{
    ErrorCode{Cause::unknown, gst_resource_error_quark, GST_RESOURCE_ERROR_FAILED},
    ErrorCode{Cause::not_found, gst_resource_error_quark, GST_RESOURCE_ERROR_NOT_FOUND},
    ErrorCode{Cause::not_allowed, gst_resource_error_quark, GST_RESOURCE_ERROR_NOT_AUTHORIZED},
    ErrorCode{Cause::cannot_read, gst_resource_error_quark, GST_RESOURCE_ERROR_READ},
    ErrorCode{Cause::cannot_read, gst_resource_error_quark, GST_RESOURCE_ERROR_OPEN_READ},
    ErrorCode{Cause::cannot_write, gst_resource_error_quark, GST_RESOURCE_ERROR_WRITE},
    ErrorCode{Cause::no_space, gst_resource_error_quark, GST_RESOURCE_ERROR_NO_SPACE_LEFT},
    ErrorCode{Cause::bad_setting, gst_resource_error_quark, GST_RESOURCE_ERROR_SETTINGS},
    ErrorCode{Cause::bad_input, gst_stream_error_quark, GST_STREAM_ERROR_FORMAT},
    ErrorCode{Cause::bad_model, gst_library_error_quark, GST_LIBRARY_ERROR_INIT},
    ErrorCode{Cause::device_absent, gst_resource_error_quark, GST_RESOURCE_ERROR_OPEN_READ_WRITE},
    ErrorCode{Cause::device_lost, gst_library_error_quark, GST_LIBRARY_ERROR_FAILED},
};
/// A warning with no cause is about the results, not about a resource.
constexpr ErrorCode kPlainWarning{Cause::unknown, gst_stream_error_quark, GST_STREAM_ERROR_FAILED};

ErrorCode code_of(Cause cause) {
  const auto* row = std::ranges::find(kErrorCodes, cause, &ErrorCode::cause);
  return row != kErrorCodes.end() ? *row : kErrorCodes.front();
}

/// File names and the contents of bad files get into messages, which must be UTF-8.
gchar* valid_text(const std::string& text) { return g_utf8_make_valid(text.c_str(), -1); }

}  // namespace

GstDebugCategory* debug_category() {
  static GstDebugCategory* const category = new_debug_category("sluice", "Messages of all Sluice elements");
  return category;
}

GstDebugCategory* new_debug_category(const char* name, const char* description) {
  GstDebugCategory* category = nullptr;
  GST_DEBUG_CATEGORY_INIT(category, name, 0, description);
  return category;
}

void post_error(GstElement* element, const std::string& text, Cause cause) {
  const ErrorCode row = code_of(cause);
  gst_element_message_full(element, GST_MESSAGE_ERROR, row.domain(), row.code, valid_text(text), nullptr,
                           __FILE__, G_STRFUNC, __LINE__);
}

void post_warning(GstElement* element, const std::string& text, Cause cause, GstStructure* details) {
  const ErrorCode row = cause == Cause::unknown ? kPlainWarning : code_of(cause);
  gchar* valid = valid_text(text);
  GST_WARNING_OBJECT(element, "warning: %s", valid);
  gst_element_message_full_with_details(element, GST_MESSAGE_WARNING, row.domain(), row.code, valid, nullptr,
                                        __FILE__, G_STRFUNC, __LINE__, details);
}

void post_info(GstElement* element, const std::string& text, GstStructure* details) {
  GError* info = g_error_new_literal(GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS,
                                     take_string(valid_text(text)).c_str());
  GST_INFO_OBJECT(element, "%s", info->message);
  // gst-launch prints only the debug string of such a message.
  gst_element_post_message(
      element, gst_message_new_info_with_details(GST_OBJECT(element), info, info->message, details));
  g_error_free(info);
}

bool guarded(GstElement* element, const std::function<void()>& action) noexcept {
  try {
    action();
    return true;
  } catch (const std::exception& error) {
    post_error(element, error.what(), cause_of(error));
    return false;
  }
}

Cause cause_of(const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  return ours != nullptr ? ours->cause() : Cause::unknown;
}

Cause cause_of(const GError& error) {
  for (const ErrorCode& row : kErrorCodes) {
    if (error.domain == row.domain() && error.code == row.code) return row.cause;
  }
  return Cause::unknown;
}

}  // namespace sluice::gst
