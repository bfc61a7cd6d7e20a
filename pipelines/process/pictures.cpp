#include "pipelines/process/pictures.hpp"

#include <future>

#include "elements/base/video.hpp"
#include "elements/meta/results_meta.hpp"

namespace sluice::process {

void PictureLine::open() {
  Launch launch;
  launch.begin("identity", "entry");
  chain_.add_for_pictures(launch);
  if (draws_) chain_.add_overlay(launch, false);
  launch.add_text("appsink name=exit sync=false async=false enable-last-sample=false");
  host_.emplace(launch.build(), [this](GstMessage* message) { console_.relay(message, {}); });
  host_->start();
}

PictureLine::Analysed PictureLine::analyse(const Image& image) {
  if (!host_ || host_->has_failed()) open();
  library::PipelineHost& host = host_.value();
  host.check();
  // Each picture is a stream of its own, so that the elements keep nothing of the last.
  const gst::PadPtr entry(gst_element_get_static_pad(host.element("entry"), "sink"));
  const GstVideoInfo info = gst::info_of(image);
  gst_pad_send_event(entry.get(), gst_event_new_stream_start("picture"));
  gst_pad_send_event(entry.get(), gst_event_new_caps(gst::CapsPtr(gst_video_info_to_caps(&info)).get()));
  gst_pad_send_event(entry.get(), gst::segment_event(GST_FORMAT_TIME).release());
  const GstFlowReturn flow = gst_pad_chain(entry.get(), gst::buffer_of(image).release());
  host.check();
  require(flow == GST_FLOW_OK, "the models did not take a picture of {}x{}", image.width, image.height);

  library::MiniObjectPtr item;
  while ((item = host.pull(GST_APP_SINK(host.element("exit")))) && !GST_IS_SAMPLE(item.get())) {
  }
  host.check();
  GstBuffer* buffer = gst_sample_get_buffer(GST_SAMPLE_CAST(item.get()));
  GstVideoInfo given;  // which a transform may have enlarged
  gst_video_info_from_caps(&given, gst_sample_get_caps(GST_SAMPLE_CAST(item.get())));
  Analysed analysed{*find_results(buffer), given.width, given.height};
  if (draws_) {
    const std::shared_ptr<GstVideoFrame> planes = gst::map_video(buffer, given, GST_MAP_READ);
    analysed.drawn = {
        given.width, given.height, planes->info.stride[0], {planes, static_cast<uint8_t*>(planes->data[0])}};
  }
  return analysed;
}

void on_lines(size_t count, unsigned threads, const std::function<PictureLine()>& make_line,
              const std::function<bool(size_t, PictureLine&)>& work) {
  std::atomic<size_t> next = 0;
  const auto serve = [&] {
    const std::shared_ptr<void> stop_the_others(nullptr, [&](void* /*nothing*/) { next = count; });
    PictureLine line = make_line();
    for (size_t index = next++; index < count && work(index, line);) index = next++;
  };
  std::vector<std::future<void>> workers;
  while (workers.size() < std::min<size_t>(threads, count))
    workers.push_back(std::async(std::launch::async, serve));
  for (std::future<void>& worker : workers) worker.get();
}

}  // namespace sluice::process
