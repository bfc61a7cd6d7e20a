// AsyncElement's properties, and the loading of a model by them.

#include <string_view>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/import/formats.hpp"
#include "core/runtime/failover/device_list.hpp"
#include "devices/registry.hpp"
#include "elements/base/async_element.hpp"
#include "elements/base/model_download.hpp"

namespace sluice::gst {
namespace {

GParamSpec* property_for(const InferenceOption& option) {
  using Option = InferenceOption;
  const InferenceOptions defaults;
  const auto& [name, users, field, help, least, most] = option;
  if (const auto* count = std::get_if<Option::Count>(&field))
    return count_property(name, help, static_cast<unsigned>(least), static_cast<unsigned>(most),
                          defaults.*(*count));
  if (const auto* number = std::get_if<Option::Number>(&field))
    return number_property(name, help, least, most, defaults.*(*number));
  if (std::holds_alternative<Option::Share>(field)) return number_property(name, help, -1, 1, -1);
  const auto* text = std::get_if<Option::Text>(&field);
  return text_property(
      name, help, text != nullptr && !(defaults.*(*text)).empty() ? (defaults.*(*text)).c_str() : nullptr);
}

std::string model_help() {
  std::vector<std::string> extensions;
  for (const ModelFormat& format : model_formats()) extensions.emplace_back(format.extension);
  return fmt::format(
      "A {} or .slb file, or a name from `sluice models list`. Setting it while playing swaps the model "
      "between two frames",
      joined(extensions));
}

}  // namespace

Properties AsyncElement::properties_of(OptionUser user) {
  static const std::string help = model_help();  // the property keeps only a pointer
  Properties all{
      g_param_spec_string(
          "model", "model", help.c_str(), nullptr,
          static_cast<GParamFlags>(G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_PLAYING)),
      g_param_spec_boxed("stats", "stats",
                         "Counts since the start: frames, inferred, skipped (under live overload), "
                         "non-finite (the model gave NaN or infinity), imported (pictures read in a GPU's "
                         "own memory), and on device lowpower saturations and cell-saturations",
                         GST_TYPE_STRUCTURE,
                         static_cast<GParamFlags>(G_PARAM_READABLE | G_PARAM_STATIC_STRINGS)),
  };
  for (const InferenceOption& option : inference_options()) {
    if ((option.users & user) != 0) all.push_back(property_for(option));
  }
  return all;
}

InferenceOptions AsyncElement::options() const {
  InferenceOptions given{.model = text("model")};
  for (const InferenceOption& option : inference_options()) {
    const GParamSpec* spec = g_object_class_find_property(G_OBJECT_GET_CLASS(element()), option.name);
    if (spec == nullptr) continue;
    option.set(given, G_IS_PARAM_SPEC_UINT(spec)     ? std::to_string(count(option.name))
                      : G_IS_PARAM_SPEC_DOUBLE(spec) ? fmt::format("{}", number(option.name))
                                                     : text(option.name));
  }
  return given;
}

void AsyncElement::set_property(const GParamSpec* spec, const GValue* value) {
  if (std::string_view(spec->name) != "model") {
    Element::set_property(spec, value);
    return;
  }
  const std::scoped_lock loading(loading_mutex_);
  const std::string old_model = text("model");
  Element::set_property(spec, value);
  if (!started_) return;
  try {
    download_model(element(), text("model"), [this] { return gst_pad_is_active(source_pad()) != FALSE; });
    reload();
  } catch (const std::exception& error) {
    GValue old_value = G_VALUE_INIT;
    g_value_set_static_string(g_value_init(&old_value, G_TYPE_STRING), old_model.c_str());
    Element::set_property(spec, &old_value);
    post_warning(fmt::format("The new model was refused, so {} goes on running: {}", old_model, error.what()),
                 cause_of(error));
  }
}

void AsyncElement::get_property(const GParamSpec* spec, GValue* value) const {
  if (std::string_view(spec->name) != "stats") {
    Element::get_property(spec, value);
    return;
  }
  GstStructure* stats = gst_structure_new(
      "application/x-sluice-stats", "frames", G_TYPE_UINT64, frames_.load(), "inferred", G_TYPE_UINT64,
      inferred_.load(), "skipped", G_TYPE_UINT64, skipped_.load(), "non-finite", G_TYPE_UINT64,
      non_finite_.load(), "imported", G_TYPE_UINT64, guint64{0}, "saturations", G_TYPE_UINT64, guint64{0},
      "cell-saturations", G_TYPE_UINT64, guint64{0}, nullptr);
  const std::scoped_lock lock(counters_mutex_);
  for (const auto& [name, count] : counters_)
    gst_structure_set(stats, name.c_str(), G_TYPE_UINT64, count, nullptr);
  g_value_take_boxed(value, stats);
}

void AsyncElement::note_non_finite() {
  if (non_finite_++ > 0) return;
  post_warning(
      "The model gave NaN or infinity, and the results it touched were dropped. Further cases are counted "
      "in the stats property.");
}

void AsyncElement::add_counters(const Counters& more) {
  std::unique_lock lock(counters_mutex_);
  const bool first = counters_[Counters::kSaturations] == 0 && more[Counters::kSaturations] != 0;
  counters_ += more;
  lock.unlock();
  if (!first) return;
  post_warning(
      "Some of the model's values did not fit 16 bits and were clipped, so results may be off. Calibrate it "
      "on such input with `sluice quantize`. Further cases are counted in the stats property.");
}

AsyncElement::Placement AsyncElement::place_model() const {
  require(!text("model").empty(), Cause::bad_setting,
          "no model: set the model property to a model file or a name from `sluice models list`");
  const std::shared_ptr<Device> device = open_device(text("device"));
  return {device, watch_device(device, [this](const DeviceEvent& event) {
            event.up ? post_info(event.text) : post_warning(event.text, Cause::device_lost);
          })};
}

void AsyncElement::announce(const Device& device, const std::vector<std::string>& assumptions) const {
  std::string report = fmt::format("{} runs on {}.", text("model"), device.name());
  for (const std::string& assumption : assumptions) report += "\n" + assumption;
  post_info(report);
}

void AsyncElement::reload() {
  const std::scoped_lock loading(loading_mutex_);
  std::optional<Loaded> loaded = load();
  const Lock lock(mutex_);
  replacement_.swap(loaded);
}

}  // namespace sluice::gst
