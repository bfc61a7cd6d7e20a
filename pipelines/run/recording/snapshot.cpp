#include "pipelines/run/recording/snapshot.hpp"

#include "core/base/error.hpp"
#include "elements/base/video.hpp"
#include "pipelines/run/recording/push_pipeline.hpp"

namespace sluice::run {

Picture on_host(const Picture& picture) {
  GstVideoInfo info;
  require(gst_video_info_from_caps(&info, picture.caps.get()) != FALSE, "its frames are not raw video");
  GstBuffer* frame = picture.frame.get();
  return {
      gst::is_in_system_memory(frame) ? gst::BufferPtr(gst_buffer_copy(frame)) : gst::download(frame, info),
      gst::as_system_memory(picture.caps.get()), picture.blurred};
}

std::string to_jpeg(const Picture& given, int width) {
  Picture picture = on_host(given);
  // The stage that blurs has drawn what may be seen. Drawing the rest would put a face's landmarks, or the
  // text that was read from a plate, back on top of the blur.
  const char* parts = picture.blurred ? "zones" : "all";
  // By way of RGB, since jpegenc would take video's limited range for the full one.
  PushPipeline pipeline(
      fmt::format("sluiceoverlay draw={} ! videoconvert ! videoscale"
                  " ! video/x-raw,format=RGBx,pixel-aspect-ratio=1/1,width=[1,{}] ! jpegenc",
                  parts, width),
      picture.caps.get());
  picture.frame->pts = 0;
  pipeline.push(std::move(picture.frame));
  pipeline.finish();
  const std::vector<PushPipeline::Output> outputs = pipeline.take();
  require(outputs.size() == 1, "the picture cannot be encoded");
  return gst::bytes_in(outputs[0].buffer.get());
}

}  // namespace sluice::run
