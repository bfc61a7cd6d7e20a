#include "pipelines/run/trials.hpp"

#include "core/base/error.hpp"
#include "core/media/results/stages.hpp"
#include "elements/base/video_inference.hpp"
#include "elements/publish/outputs.hpp"

namespace sluice::run {
namespace {

/// Each holds descriptors and a thread, and thousands of cameras may each have settings of their own.
constexpr size_t kMostLoaded = 32;

}  // namespace

void Trials::check(const CameraConfig& camera) {
  try_element(camera.analysed_source());
  if (camera.detect_source) try_element(camera.recorded_source());
  check_stages(camera);
}

void Trials::check_stages(const CameraConfig& camera) {
  for (const ElementConfig& output : camera.outputs) check_output(output);
  std::vector<Stage> before;
  for (const ElementConfig& stage : camera.all_stages()) {
    auto tried = stages_.find(stage);
    if (tried == stages_.end()) tried = stages_.emplace(stage, try_stage(stage)).first;
    if (stage.audio) continue;
    for (const ClassUse& use : stage.class_uses)
      in_context(use.place.text, [&] { require_given(before, use.classes, use.setting); });
    if (tried->second) before.push_back(*tried->second);
  }
}

void Trials::check_output(const ElementConfig& output) {
  if (outputs_.insert(output).second)
    in_context(output.place.text, [&] { gst::check_publisher(output.properties); });
}

std::optional<Stage> Trials::try_stage(const ElementConfig& stage) {
  if (stage.factory == "sluicepublish") {  // starting it would make its file
    check_output(stage);
    return std::nullopt;
  }
  const std::string device = device_of(stage);
  // First, since a device may refuse the model as it loads.
  if (!device.empty()) in_context(stage.place.text, [&] { on_device_(device); });
  std::unique_ptr<PipelineHost> host = try_element(stage);
  if (!stage.factory.starts_with("sluice")) return Stage{.name = stage.factory};  // it may give any class
  std::optional<Stage> gives = gst::stage_of(GST_ELEMENT(GST_BIN_CHILDREN(host->pipeline())->data));
  if (!device.empty()) loaded_.push_back(std::move(host));
  if (loaded_.size() > kMostLoaded) loaded_.pop_front();
  return gives;
}

}  // namespace sluice::run
