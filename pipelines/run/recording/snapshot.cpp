#include "pipelines/run/recording/snapshot.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/error.hpp"
#include "elements/base/video.hpp"
#include "elements/meta/results_meta.hpp"
#include "pipelines/run/recording/push_pipeline.hpp"

namespace sluice::run {
namespace {

constexpr float kSurroundings = 0.15F;  ///< on each side of a box, as a share of its longer side
constexpr double kLongestCutOut = 320;
constexpr int kShortestCutOut = 16;

GstVideoInfo info_of(const Picture& picture) {
  GstVideoInfo info;
  require(gst_video_info_from_caps(&info, picture.caps.get()) != FALSE, "its frames are not raw video");
  return info;
}

/// By way of RGB, since jpegenc would take video's limited range for the full one.
std::string encode(const char* first_elements, gst::BufferPtr input, GstCaps* caps, int width) {
  PushPipeline pipeline(
      fmt::format("{} ! videoconvert ! videoscale"
                  " ! video/x-raw,format=RGBx,pixel-aspect-ratio=1/1,width=[1,{}] ! jpegenc",
                  first_elements, width),
      caps);
  input->pts = 0;
  pipeline.push(std::move(input));
  pipeline.finish();
  const std::vector<PushPipeline::Output> outputs = pipeline.take();
  require(outputs.size() == 1, "the picture cannot be encoded");
  return gst::bytes_in(outputs[0].buffer.get());
}

/// The first pixel and the count of a span that is cut to a side, and is not empty.
std::pair<int, int> span_within(float start, float end, int side) {
  const auto pixel = [&](float place) {
    return static_cast<int>(std::clamp(place, 0.0F, static_cast<float>(side)));
  };
  const int first = std::min(pixel(start), side - 1);
  return {first, std::max(pixel(end) - first, 1)};
}

}  // namespace

std::pair<int, int> Picture::size() const {
  std::pair<int, int> size;
  gst_structure_get(gst_caps_get_structure(caps.get(), 0), "width", G_TYPE_INT, &size.first, "height",
                    G_TYPE_INT, &size.second, nullptr);
  return size;
}

Picture on_host(const Picture& picture) {
  const GstVideoInfo info = info_of(picture);
  GstBuffer* frame = picture.frame.get();
  return {
      gst::is_in_system_memory(frame) ? gst::BufferPtr(gst_buffer_copy(frame)) : gst::download(frame, info),
      gst::as_system_memory(picture.caps.get()), picture.blurred, picture.recount};
}

/// The stage that blurs has drawn what may be seen. Drawing the rest would put a face's landmarks, or the
/// text that was read from a plate, back on top of the blur.
Picture for_drawing(const Picture& picture) {
  Picture copy = on_host(picture);
  const FrameResults* results = find_results(copy.frame.get());
  if (results == nullptr) return copy;
  FrameResults drawn = copy.blurred ? FrameResults{.counts = results->counts} : *results;
  if (copy.recount) std::ranges::for_each(drawn.counts, copy.recount);
  set_moved_results(copy.frame.get(), std::move(drawn));
  return copy;
}

Picture cut_out(const Picture& on_host, const Box& box) {
  const GstVideoInfo info = info_of(on_host);
  const float margin = kSurroundings * std::max(box.w, box.h);
  const auto [x, width] = span_within(box.x - margin, box.x + box.w + margin, info.width);
  const auto [y, height] = span_within(box.y - margin, box.y + box.h + margin, info.height);
  const double shown_width = static_cast<double>(width) * info.par_n / info.par_d;
  const double scale = std::min(kLongestCutOut / std::max<double>(shown_width, height), 1.0);
  const auto side = [&](double length) {
    return std::max(static_cast<int>(std::lround(length * scale)), kShortestCutOut);
  };

  const gst::Planes from = gst::map_video(on_host.frame.get(), info, GST_MAP_READ);
  GstVideoInfo small;
  gst_video_info_set_interlaced_format(&small, GST_VIDEO_FORMAT_RGBx, from->info.interlace_mode,
                                       side(shown_width), side(height));
  small.fps_n = from->info.fps_n;  // the converter takes no other
  small.fps_d = from->info.fps_d;
  Picture part{gst::BufferPtr(gst_buffer_new_allocate(nullptr, small.size, nullptr)),
               gst::CapsPtr(gst_video_info_to_caps(&small))};
  const GstVideoCropMeta* visible = gst_buffer_get_video_crop_meta(on_host.frame.get());
  const std::unique_ptr<GstVideoConverter, decltype(&gst_video_converter_free)> converter(
      gst_video_converter_new(
          &from->info, &small,
          gst_structure_new("options", GST_VIDEO_CONVERTER_OPT_SRC_X, G_TYPE_INT,
                            x + (visible != nullptr ? visible->x : 0), GST_VIDEO_CONVERTER_OPT_SRC_Y,
                            G_TYPE_INT, y + (visible != nullptr ? visible->y : 0),
                            GST_VIDEO_CONVERTER_OPT_SRC_WIDTH, G_TYPE_INT, width,
                            GST_VIDEO_CONVERTER_OPT_SRC_HEIGHT, G_TYPE_INT, height, nullptr)),
      gst_video_converter_free);
  require(converter != nullptr, "its frames cannot be converted");
  gst_video_converter_frame(converter.get(), from.get(),
                            gst::map_video(part.frame.get(), small, GST_MAP_WRITE).get());
  return part;
}

std::string to_jpeg(const Picture& given, int width, bool draws) {
  Picture picture = for_drawing(given);
  const bool has_results = find_results(picture.frame.get()) != nullptr;
  return encode(draws && has_results ? "sluiceoverlay" : "identity", std::move(picture.frame),
                picture.caps.get(), width);
}

std::string thumbnail_of(const std::string& jpeg, int width) try {
  return encode("jpegdec", gst::BufferPtr(gst_buffer_new_memdup(jpeg.data(), jpeg.size())),
                gst::CapsPtr(gst_caps_new_empty_simple("image/jpeg")).get(), width);
} catch (const Error&) {
  fail(Cause::bad_input, "the snapshot is damaged");
}

}  // namespace sluice::run
