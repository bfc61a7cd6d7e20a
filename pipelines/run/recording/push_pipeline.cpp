#include "pipelines/run/recording/push_pipeline.hpp"

#include <utility>

#include "core/base/error.hpp"
#include "elements/base/probe.hpp"

namespace sluice::run {

PushPipeline::PushPipeline(const std::string& elements, GstCaps* caps)
    : media_(gst::media_type(caps)),
      host_(library::parse_launch(fmt::format(
          "identity name=in ! {} ! fakesink name=out async=false enable-last-sample=false", elements))) {
  gst::add_pad_probe(GST_BASE_SINK_PAD(host_.element("out")), GST_PAD_PROBE_TYPE_BUFFER,
                     [this](GstPad* pad, GstPadProbeInfo* info) {
                       const std::scoped_lock lock(mutex_);
                       outputs_.push_back({gst::BufferPtr(gst_buffer_ref(GST_PAD_PROBE_INFO_BUFFER(info))),
                                           gst::CapsPtr(gst_pad_get_current_caps(pad))});
                       return GST_PAD_PROBE_OK;
                     });
  host_.start();

  input_ = static_cast<GstPad*>(host_.element("in")->sinkpads->data);
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  send(gst::EventPtr(gst_event_new_stream_start("recording")));
  send(gst::EventPtr(gst_event_new_caps(caps)));
  send(gst::EventPtr(gst_event_new_segment(&segment)));
}

void PushPipeline::send(gst::EventPtr event) { gst_pad_send_event(input_, event.release()); }

void PushPipeline::push(gst::BufferPtr buffer) {
  if (gst_pad_chain(input_, buffer.release()) != GST_FLOW_OK) await_end({});
}

void PushPipeline::finish() {
  send(gst::EventPtr(gst_event_new_eos()));
  await_end(std::chrono::seconds(5));
}

void PushPipeline::await_end(std::chrono::seconds limit) {
  require(host_.await_end(limit), "its {} is refused", media_);
  host_.check();
}

std::vector<PushPipeline::Output> PushPipeline::take() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(outputs_, {});
}

}  // namespace sluice::run
