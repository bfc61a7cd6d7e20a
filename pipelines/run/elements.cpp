#include "pipelines/run/elements.hpp"

#include "core/base/error.hpp"
#include "core/media/audio/audio_recipe.hpp"
#include "core/media/catalogue/resolve.hpp"
#include "pipelines/library/properties.hpp"

namespace sluice::run {
namespace {

template <class Spec>
std::string range_of(GParamSpec* spec, const char* kind) {
  const auto* limits = reinterpret_cast<const Spec*>(spec);
  return fmt::format("{} from {} to {}", kind, limits->minimum, limits->maximum);
}

}  // namespace

std::vector<GParamSpec*> settable_properties(GstElement* element) {
  guint count = 0;
  GParamSpec** all = g_object_class_list_properties(G_OBJECT_GET_CLASS(element), &count);
  std::vector<GParamSpec*> specs(all, all + count);
  g_free(static_cast<void*>(all));
  std::erase_if(specs, [](const GParamSpec* spec) {
    // A camera's name is the stream's, and its detect-uri says what is decoded.
    const std::string_view name = spec->name;
    return spec->owner_type == GST_TYPE_OBJECT || name == "stream" || name == "decode" ||
           !library::is_settable(spec);
  });
  return specs;
}

std::string allowed_values(GParamSpec* spec) {
  if (G_IS_PARAM_SPEC_BOOLEAN(spec)) return "true or false";
  if (G_IS_PARAM_SPEC_DOUBLE(spec)) return range_of<GParamSpecDouble>(spec, "a number");
  if (G_IS_PARAM_SPEC_INT(spec)) return range_of<GParamSpecInt>(spec, "a whole number");
  if (G_IS_PARAM_SPEC_UINT(spec)) return range_of<GParamSpecUInt>(spec, "a whole number");
  if (G_IS_PARAM_SPEC_UINT64(spec)) return range_of<GParamSpecUInt64>(spec, "a whole number");
  if (GST_IS_PARAM_SPEC_FRACTION(spec))
    return R"(a whole number, or a fraction in quotes such as "30000/1001")";
  return fmt::format("a {}, as gst-inspect-1.0 shows it", g_type_name(spec->value_type));
}

bool takes(GstElement* element, const char* media) {
  GstPadTemplate* pad = gst_element_get_pad_template(element, "sink");
  return pad != nullptr && pad->presence == GST_PAD_ALWAYS &&
         gst_caps_can_intersect(pad->caps, gst::CapsPtr(gst_caps_new_empty_simple(media)).get()) != FALSE;
}

bool infers_on_audio(const ElementConfig& stage) {
  if (stage.factory != "sluiceinfer" || !stage.properties.contains("model")) return false;
  std::map<std::string, std::string> given = stage.properties;
  try {
    return !needs_pull(given["model"]) &&
           is_for_audio(Model(resolve_model(given["model"])), given["description"]);
  } catch (const Error&) {
    return false;  // the stage will say what is wrong, with its place, when it is tried
  }
}

std::string device_of(const ElementConfig& stage) {
  if (!stage.factory.starts_with("sluice") || !stage.properties.contains("model")) return {};
  return stage.properties.contains("device") ? stage.properties.at("device") : "cpu";
}

bool has_property(GstObject* element, const char* name, GType type) {
  const GParamSpec* spec = g_object_class_find_property(G_OBJECT_GET_CLASS(element), name);
  return spec != nullptr && spec->value_type == type;
}

std::string text_property(gpointer element, const char* name) {
  gchar* value = nullptr;
  g_object_get(element, name, &value, nullptr);
  return gst::take_string(value);
}

std::map<std::string, double> stats_of(GstElement* element) {
  std::map<std::string, double> stats;
  if (!has_property(GST_OBJECT(element), "stats", GST_TYPE_STRUCTURE)) return stats;
  GstStructure* fields = nullptr;
  g_object_get(element, "stats", &fields, nullptr);
  if (fields == nullptr) return stats;
  for (int index = 0; index < gst_structure_n_fields(fields); ++index) {
    const gchar* name = gst_structure_nth_field_name(fields, index);
    const GValue* value = gst_structure_get_value(fields, name);
    if (G_VALUE_HOLDS_UINT64(value)) stats[name] = static_cast<double>(g_value_get_uint64(value));
    if (G_VALUE_HOLDS_DOUBLE(value)) stats[name] = g_value_get_double(value);
    if (G_VALUE_HOLDS_BOOLEAN(value)) stats[name] = g_value_get_boolean(value) != FALSE ? 1 : 0;
  }
  gst_structure_free(fields);
  return stats;
}

bool says_down(GstMessage* message) {
  const GstStructure* details = nullptr;
  if (message->type == GST_MESSAGE_WARNING) gst_message_parse_warning_details(message, &details);
  return details != nullptr && g_strcmp0(gst_structure_get_string(details, "state"), "down") == 0;
}

std::vector<Zone> zones_named_by(const std::string& factory, const std::string& key,
                                 const std::string& value) {
  if (factory != "sluicezones" || value.empty() || (key != "config" && key != "zones")) return {};
  return key == "config" ? read_zones(value) : parse_zones(value, "zones");
}

GstElement* make_element(const ElementConfig& config) {
  GstElement* element = gst_element_factory_make(config.factory.c_str(), nullptr);
  require(element != nullptr, "GStreamer's {} is not installed", config.factory);
  for (const auto& [name, value] : config.properties) library::set_property(element, name, value);
  return element;
}

std::unique_ptr<PipelineHost> try_element(const ElementConfig& config) {
  auto host = std::make_unique<PipelineHost>(gst::adopt(gst_pipeline_new(nullptr)), [](GstMessage* message) {
    if (message->type == GST_MESSAGE_INFO) log(library::text_of(message));
  });
  gst_bin_add(GST_BIN(host->pipeline()), make_element(config));
  if (!host->start(GST_STATE_PAUSED)) in_context(config.place.text, [&] { host->check(); });
  return host;
}

}  // namespace sluice::run
