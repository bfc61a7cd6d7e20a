#include "pipelines/run/camera_probe.hpp"

#include <gst/base/gstbasesrc.h>

#include <future>

#include "elements/base/probe.hpp"
#include "pipelines/run/camera_settings.hpp"
#include "pipelines/run/elements.hpp"
#include "pipelines/run/recording/snapshot.hpp"

namespace sluice::run {
namespace {

using Json = nlohmann::json;

/// Enough for a connection, and for a key frame after that.
constexpr std::chrono::seconds kLongestProbe(20);
constexpr int kWidestPicture = 640;

/// The first frame or trouble, whichever thread brings it.
class Outcome {
 public:
  struct Value {
    std::optional<Picture> picture;
    std::string trouble;
  };

  void settle(Value value) {
    std::call_once(settled_, [&] { promise_.set_value(std::move(value)); });
  }

  Value await() {
    std::future<Value> future = promise_.get_future();
    if (future.wait_for(kLongestProbe) != std::future_status::ready)
      settle({.trouble = fmt::format("It gave no picture in {} s.", kLongestProbe.count())});
    return future.get();
  }

 private:
  std::once_flag settled_;
  std::promise<Value> promise_;
};

}  // namespace

Json probe_camera(const Json& body) {
  require(body.is_object() && body.contains("uri") && body.size() == 1 + body.count("tls-verify"),
          Cause::bad_setting, "a test takes a uri, and perhaps tls-verify");
  const CameraConfig camera = with_changes(
      {.source = {.factory = "sluicesrc", .properties = {{"stream", "The camera"}}}}, body, "the test");
  Outcome outcome;
  PipelineHost host(gst::adopt(gst_pipeline_new(nullptr)), [&](GstMessage* message) {
    if (message->type == GST_MESSAGE_ERROR || says_down(message))
      outcome.settle({.trouble = library::text_of(message)});
  });
  GstElement* source = make_element(camera.source);
  gst_bin_add(GST_BIN(host.pipeline()), source);
  gst_element_link(source, gst::add_element(host.pipeline(), "fakesink"));
  gst::add_pad_probe(
      GST_BASE_SRC_PAD(source), GST_PAD_PROBE_TYPE_BUFFER, [&](GstPad* pad, GstPadProbeInfo* info) {
        outcome.settle({on_host({gst::BufferPtr(gst_buffer_ref(GST_PAD_PROBE_INFO_BUFFER(info))),
                                 gst::CapsPtr(gst_pad_get_current_caps(pad))})});
        return GST_PAD_PROBE_REMOVE;
      });
  host.start();
  const auto [picture, trouble] = outcome.await();
  host.stop();
  if (!picture) return {{"ok", false}, {"error", trouble}};
  const std::string jpeg = to_jpeg(*picture, kWidestPicture);
  const auto [width, height] = picture->size();
  return {{"ok", true},
          {"width", width},
          {"height", height},
          {"picture",
           "data:image/jpeg;base64," +
               gst::take_string(g_base64_encode(reinterpret_cast<const guchar*>(jpeg.data()), jpeg.size()))}};
}

}  // namespace sluice::run
