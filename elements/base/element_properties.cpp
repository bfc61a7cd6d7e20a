// An Element's properties: how they are declared, kept and read.

#include "core/base/parse.hpp"
#include "elements/base/element.hpp"

namespace sluice::gst {
namespace {

constexpr auto kSetting =
    static_cast<GParamFlags>(G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_READY);

template <class Value>
Value value_of(GstElement* element, const char* name) {
  Value value{};
  g_object_get(element, name, &value, nullptr);
  return value;
}

}  // namespace

GParamSpec* text_property(const char* name, const char* blurb, const char* initial) {
  return g_param_spec_string(name, name, blurb, initial, kSetting);
}

GParamSpec* count_property(const char* name, const char* blurb, unsigned least, unsigned most,
                           unsigned initial) {
  return g_param_spec_uint(name, name, blurb, least, most, initial, kSetting);
}

GParamSpec* flag_property(const char* name, const char* blurb, bool initial) {
  return g_param_spec_boolean(name, name, blurb, initial ? TRUE : FALSE, kSetting);
}

GParamSpec* number_property(const char* name, const char* blurb, double least, double most, double initial) {
  return g_param_spec_double(name, name, blurb, least, most, initial, kSetting);
}

void Element::set_property(const GParamSpec* spec, const GValue* value) {
  const std::scoped_lock lock(values_mutex_);
  if (values_.size() <= spec->param_id) values_.resize(spec->param_id + 1);
  GValue& stored = values_[spec->param_id];
  g_value_unset(&stored);
  g_value_copy(value, g_value_init(&stored, spec->value_type));
}

void Element::get_property(const GParamSpec* spec, GValue* value) const {
  const std::scoped_lock lock(values_mutex_);
  if (spec->param_id < values_.size() && G_VALUE_TYPE(&values_[spec->param_id]) != G_TYPE_INVALID) {
    g_value_copy(&values_[spec->param_id], value);
  } else {
    g_param_value_set_default(const_cast<GParamSpec*>(spec), value);
  }
}

std::string Element::text(const char* name) const { return take_string(value_of<gchar*>(element_, name)); }

std::vector<std::string> Element::list(const char* name) const { return split(text(name), ","); }

unsigned Element::count(const char* name) const { return value_of<guint>(element_, name); }

bool Element::flag(const char* name) const { return value_of<gboolean>(element_, name) != FALSE; }

double Element::number(const char* name) const { return value_of<gdouble>(element_, name); }

}  // namespace sluice::gst
