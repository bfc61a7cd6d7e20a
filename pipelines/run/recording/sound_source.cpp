#include "pipelines/run/recording/sound_source.hpp"

#include <utility>

#include "core/base/error.hpp"
#include "elements/source/packet_origin.hpp"

namespace sluice::run {
namespace {

constexpr const char* kCopy = "aacparse ! audio/mpeg,stream-format=raw";
constexpr const char* kEncode =
    "decodebin ! audioconvert ! audioresample ! audio/x-raw,channels=[1,2] ! avenc_aac aac-coder=fast";
/// FFmpeg's encoder puts one frame of silence first.
constexpr guint64 kPrimingSamples = 1024;

bool is_aac(const GstCaps* caps) {
  static GstStaticCaps aac = GST_STATIC_CAPS("audio/mpeg,mpegversion={2,4},stream-format={raw,adts}");
  return gst_caps_can_intersect(caps, gst::CapsPtr(gst_static_caps_get(&aac)).get()) != FALSE;
}

GstClockTimeDiff priming_of(const GstCaps* caps) {
  int rate = 1;
  gst_structure_get_int(gst_caps_get_structure(caps, 0), "rate", &rate);
  return static_cast<GstClockTimeDiff>(gst_util_uint64_scale_int(kPrimingSamples, GST_SECOND, rate));
}

}  // namespace

std::vector<SoundPacket> SoundSource::add(GstSample* sample) {
  GstCaps* caps = gst_sample_get_caps(sample);
  const gst::PacketOrigin origin = gst::origin_of(sample);
  if (caps == nullptr || origin.time < 0) return {};
  std::vector<SoundPacket> packets;
  try {
    if (!caps_ || origin.connection != connection_ || gst_caps_is_equal(caps, caps_.get()) == FALSE) {
      caps_.reset(gst_caps_ref(caps));
      connection_ = origin.connection;
      encodes_ = !is_aac(caps);
      pipeline_ = std::make_unique<PushPipeline>(encodes_ ? kEncode : kCopy, caps);
    }
    if (!pipeline_) return {};
    gst::BufferPtr copy(gst_buffer_copy_deep(gst_sample_get_buffer(sample)));
    copy->pts = copy->dts = static_cast<GstClockTime>(origin.time);
    pipeline_->push(std::move(copy));
    for (auto& [data, aac] : pipeline_->take()) {
      if (!GST_BUFFER_PTS_IS_VALID(data.get())) continue;
      const auto clock = static_cast<GstClockTimeDiff>(data->pts) - (encodes_ ? priming_of(aac.get()) : 0);
      packets.push_back({std::move(data), std::move(aac), clock});
    }
  } catch (const Error& error) {
    pipeline_.reset();
    if (!std::exchange(warned_, true))
      log(fmt::format("{}: its clips lack sound: {}", camera_, error.what()));
  }
  return packets;
}

void SoundSource::reset() {
  pipeline_.reset();
  caps_.reset();
}

}  // namespace sluice::run
