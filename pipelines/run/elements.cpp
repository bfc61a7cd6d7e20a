#include "pipelines/run/elements.hpp"

#include "core/base/error.hpp"
#include "pipelines/library/properties.hpp"

namespace sluice::run {

std::string device_of(const ElementConfig& stage) {
  if (!stage.factory.starts_with("sluice") || !stage.properties.contains("model")) return {};
  return stage.properties.contains("device") ? stage.properties.at("device") : "cpu";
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
