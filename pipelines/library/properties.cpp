#include "pipelines/library/properties.hpp"

#include "core/base/error.hpp"

namespace sluice::library {

bool is_settable(const GParamSpec* spec) {
  return (spec->flags & (G_PARAM_WRITABLE | G_PARAM_CONSTRUCT_ONLY)) == G_PARAM_WRITABLE;
}

bool accepts(GParamSpec* spec, const std::string& text) {
  if (G_IS_PARAM_SPEC_STRING(spec)) return true;
  // GStreamer would wrap it around.
  if (text.starts_with('-') && (G_IS_PARAM_SPEC_UINT(spec) || G_IS_PARAM_SPEC_UINT64(spec))) return false;
  GValue value = G_VALUE_INIT;
  const bool good =
      !text.empty() &&
      gst_value_deserialize_with_pspec(g_value_init(&value, spec->value_type), text.c_str(), spec) != FALSE &&
      g_param_value_validate(spec, &value) == FALSE;
  g_value_unset(&value);
  return good;
}

void set_property(GstElement* element, const std::string& name, const std::string& text) {
  GParamSpec* spec = g_object_class_find_property(G_OBJECT_GET_CLASS(element), name.c_str());
  require(spec != nullptr && is_settable(spec), "{} has no property \"{}\" to set", GST_OBJECT_NAME(element),
          name);
  require(accepts(spec, text), "the property \"{}\" of {} cannot be \"{}\"", name, GST_OBJECT_NAME(element),
          text);
  // GStreamer's own parser would unquote a string, and log it.
  if (G_IS_PARAM_SPEC_STRING(spec)) {
    g_object_set(element, name.c_str(), text.c_str(), nullptr);
  } else {
    gst_util_set_object_arg(G_OBJECT(element), name.c_str(), text.c_str());
  }
}

}  // namespace sluice::library
