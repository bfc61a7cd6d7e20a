#include "pipelines/run/recording/conversion.hpp"

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "elements/source/signal.hpp"
#include "pipelines/run/recording/encoder.hpp"
#include "pipelines/run/recording/mp4_muxer.hpp"

namespace sluice::run {
namespace {

constexpr const char* kVideo =
    "decodebin ! videoconvertscale ! video/x-raw,pixel-aspect-ratio=1/1,width=[1,1280]";
constexpr const char* kSound = "qtdemux ! audio/mpeg";

/// The first description of a clip's tracks is within so many bytes of its start.
constexpr uint64_t kHeadSize = 4096;

/// Calls `take` with each sample that the elements make of the file, and its time.
void read(const std::string& file, const char* elements,
          const std::function<void(GstSample*, GstClockTimeDiff)>& take) {
  PipelineHost host(library::parse_launch(fmt::format(
      "filesrc name=file ! {} ! appsink name=out sync=false max-buffers=2 enable-last-sample=false",
      elements)));
  g_object_set(host.element("file"), "location", file.c_str(), nullptr);
  gst::connect_signal(host.pipeline(), "deep-element-added", [](GstBin* /*parent*/, GstElement* element) {
    gst::set_decoder_threads(element, 1, false);  // the cameras need the other cores
  });
  host.start();
  while (const library::MiniObjectPtr item = host.pull(GST_APP_SINK(host.element("out")))) {
    if (!GST_IS_SAMPLE(item.get())) continue;
    GstSample* sample = GST_SAMPLE_CAST(item.get());
    const GstClockTime time = gst_segment_to_running_time(gst_sample_get_segment(sample), GST_FORMAT_TIME,
                                                          gst_sample_get_buffer(sample)->pts);
    if (GST_CLOCK_TIME_IS_VALID(time)) take(sample, static_cast<GstClockTimeDiff>(time));
  }
  host.check();
}

using Sounds = std::deque<std::pair<gst::SamplePtr, GstClockTimeDiff>>;

Sounds sound_of(const std::string& file) {
  Sounds sounds;
  try {
    read(file, kSound, [&](GstSample* sample, GstClockTimeDiff time) {
      sounds.emplace_back(gst_sample_ref(sample), time);
    });
  } catch (const Error&) {
    return sounds;  // it has none, or is cut off
  }
  return sounds;
}

}  // namespace

bool plays_everywhere(const std::string& file) {
  constexpr unsigned char kHighProfile = 100;
  const std::string head = InputFile(file).read(kHeadSize);
  const size_t configuration = head.find("avcC\x01");
  const size_t profile = configuration + 5;
  return file.ends_with(".mp4") && configuration < head.find("moof") && profile < head.size() &&
         static_cast<unsigned char>(head[profile]) <= kHighProfile;
}

std::string convert_to_h264(const std::string& file) {
  Sounds sounds = sound_of(file);
  std::optional<Encoder> encoder;
  std::optional<Mp4Muxer> muxer;
  std::optional<GstClockTimeDiff> start;
  const auto add = [&](GstSample* sample, GstClockTimeDiff time) {
    const Picture picture{gst::BufferPtr(gst_buffer_ref(gst_sample_get_buffer(sample))),
                          gst::CapsPtr(gst_caps_ref(gst_sample_get_caps(sample)))};
    if (!encoder || !encoder->takes(picture)) encoder.emplace(picture);
    if (!start) start = time;
    for (const PushPipeline::Output& packet : encoder->encode(picture, time - *start)) {
      if (!muxer) muxer.emplace(packet.caps.get());
      for (; !sounds.empty() && sounds.front().second <= time; sounds.pop_front()) {
        GstSample* sound = sounds.front().first.get();
        muxer->add_sound(gst_sample_get_buffer(sound), gst_sample_get_caps(sound),
                         sounds.front().second - *start);
      }
      muxer->add_video(packet.buffer.get(), time - *start);
    }
  };
  try {
    read(file, kVideo, add);
  } catch (const Error& error) {
    // A clip that a power cut has left plays as far as it goes.
    require(muxer.has_value(), Cause::bad_input, "the clip cannot be converted: {}", error.what());
  }
  if (!muxer) fail(Cause::bad_input, "the clip has no frames");
  muxer->finish();
  std::vector<Archive::Piece> pieces = muxer->take();
  std::string whole = std::move(pieces.front().bytes);
  return std::move(whole.replace(pieces.back().position, pieces.back().bytes.size(), pieces.back().bytes));
}

}  // namespace sluice::run
