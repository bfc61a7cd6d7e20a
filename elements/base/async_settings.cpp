// AsyncElement's properties, and the loading of a model by them.

#include <string_view>

#include "core/base/error.hpp"
#include "core/runtime/failover/device_list.hpp"
#include "devices/registry.hpp"
#include "elements/base/async_element.hpp"

namespace sluice::gst {

GParamSpec* share_property(const char* name, const char* blurb) {
  return number_property(name, blurb, -1, 1, -1);
}

Properties AsyncElement::properties() {
  return {
      g_param_spec_string(
          "model", "model",
          "A .onnx, .xml or .slb file, or a name from `sluice models list`. Setting it while "
          "playing swaps the model between two frames",
          nullptr,
          static_cast<GParamFlags>(G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_PLAYING)),
      text_property("description",
                    "A TOML file that says how to feed the model and read its outputs. If unset: MODEL.toml "
                    "beside the model, the model's own metadata, or a known family that fits"),
      text_property("labels-file", "A text file with one class name a line, to replace the model's own"),
      text_property("device",
                    "Where to run: a name from `sluice devices`, auto, or a list in order of preference",
                    "cpu"),
      text_property("precision",
                    "The arithmetic to use, if the device has it: f32, bf16, f16 or int8. If unset, what "
                    "the model file says"),
      count_property("batch-size", "Pictures to run at once, gathered from all streams that share the model",
                     1, 256, 1),
      count_property("batch-timeout",
                     "Milliseconds a picture waits for its batch to fill before it is run alone", 0, 60000,
                     40),
      g_param_spec_boxed("stats", "stats",
                         "Counts since the start: frames, inferred, skipped (under live overload), "
                         "non-finite (the model gave NaN or infinity), and on device lowpower saturations "
                         "and cell-saturations",
                         GST_TYPE_STRUCTURE,
                         static_cast<GParamFlags>(G_PARAM_READABLE | G_PARAM_STATIC_STRINGS)),
  };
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
    reload();
  } catch (const std::exception& error) {
    GValue old_value = G_VALUE_INIT;
    g_value_set_static_string(g_value_init(&old_value, G_TYPE_STRING), old_model.c_str());
    Element::set_property(spec, &old_value);
    post_warning(
        fmt::format("The new model was refused, so {} goes on running: {}", old_model, error.what()));
  }
}

void AsyncElement::get_property(const GParamSpec* spec, GValue* value) const {
  if (std::string_view(spec->name) != "stats") {
    Element::get_property(spec, value);
    return;
  }
  GstStructure* stats =
      gst_structure_new("application/x-sluice-stats", "frames", G_TYPE_UINT64, frames_.load(), "inferred",
                        G_TYPE_UINT64, inferred_.load(), "skipped", G_TYPE_UINT64, skipped_.load(),
                        "non-finite", G_TYPE_UINT64, non_finite_.load(), "saturations", G_TYPE_UINT64,
                        guint64{0}, "cell-saturations", G_TYPE_UINT64, guint64{0}, nullptr);
  const std::scoped_lock lock(counters_mutex_);
  for (const auto& [name, count] : counters_)
    gst_structure_set(stats, name.c_str(), G_TYPE_UINT64, count, nullptr);
  g_value_take_boxed(value, stats);
}

std::chrono::nanoseconds AsyncElement::batch_timeout() const {
  return std::chrono::milliseconds(count("batch-timeout"));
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

std::optional<float> AsyncElement::share_of(const char* name) const {
  const double value = number(name);
  if (value == -1) return std::nullopt;
  require(value >= 0, "{} is {}: it must be from 0 to 1, or -1 for the model's own", name, value);
  return static_cast<float>(value);
}

AsyncElement::Placement AsyncElement::place_model() const {
  require(!text("model").empty(),
          "no model: set the model property to a model file or a name from `sluice models list`");
  const std::shared_ptr<Device> device = open_device(text("device"));
  return {device, watch_device(device, [this](const DeviceEvent& event) {
            event.up ? post_info(event.text) : post_warning(event.text);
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
