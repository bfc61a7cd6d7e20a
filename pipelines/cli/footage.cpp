#include "pipelines/cli/footage.hpp"

#include "core/base/cores.hpp"
#include "core/base/error.hpp"
#include "elements/base/video.hpp"
#include "elements/source/file/playback.hpp"
#include "pipelines/library/host.hpp"

namespace sluice::cli {
namespace {

library::ElementPtr decoding_pipeline(std::optional<int> rate) {
  gst_init(nullptr, nullptr);
  const std::string sink =
      rate ? fmt::format(
                 "audioconvert ! audioresample ! appsink caps=audio/x-raw,format=F32LE,channels=1,rate={}",
                 *rate)
           : "appsink caps=video/x-raw";
  return in_context("GStreamer's base plugins are not installed", [&] {
    return library::parse_launch(
        fmt::format("filesrc name=file ! decodebin ! {} name=sink sync=false max-buffers=2", sink));
  });
}

/// FFmpeg's decoders would start a thread for each of the machine's cores, whatever the process may use.
void limit_threads(GstBin* /*pipeline*/, GstBin* /*parent*/, GstElement* element, gpointer /*data*/) {
  constexpr unsigned kMostThreads = 16;
  if (gst::is_of_type(element, GST_ELEMENT_FACTORY_TYPE_DECODER))
    gst::set_decoder_threads(element, std::min<unsigned>(available_cores(), kMostThreads), false);
}

/// A file that is being decoded.
class Decoder {
 public:
  /// Gives mono sound at `rate`, or without one pictures, as sluicesrc does.
  explicit Decoder(const std::string& path, std::optional<int> rate = std::nullopt)
      : host_(decoding_pipeline(rate)), sink_(GST_APP_SINK(host_.element("sink"))) {
    g_object_set(host_.element("file"), "location", path.c_str(), nullptr);
    playback_.emplace(pipeline(), rate ? nullptr : sink_,
                      gst::take_string(gst_filename_to_uri(path.c_str(), nullptr)));
    g_signal_connect(pipeline(), "deep-element-added", G_CALLBACK(limit_threads), nullptr);
    host_.start();
  }

  [[nodiscard]] GstElement* pipeline() const { return host_.pipeline(); }

  [[nodiscard]] gint64 duration() const { return playback_->duration(sink_).value_or(0); }

  /// The next sample or event; null at the end. Fails there if the file is cut.
  library::MiniObjectPtr next() {
    if (library::MiniObjectPtr item = host_.pull(sink_)) return item;
    if (const auto cut = playback_->truncation()) fail(Cause::cannot_read, "{}", *cut);
    host_.check();
    return nullptr;
  }

 private:
  std::optional<gst::Playback> playback_;  ///< first, since the pipeline's threads use it
  library::PipelineHost host_;
  GstAppSink* sink_;
};

void decode(const std::string& path, int count, std::optional<double> phase,
            const std::function<void(const Frame&)>& visit) {
  Decoder decoder(path);
  gst::VideoStream stream;
  int shown = 0;
  while (shown < count) {
    const auto item = decoder.next();
    if (!item) break;
    if (GST_IS_EVENT(item.get())) stream.observe(GST_EVENT_CAST(item.get()));
    if (!GST_IS_SAMPLE(item.get())) continue;
    GstSample* sample = GST_SAMPLE_CAST(item.get());
    GstBuffer* buffer = gst_sample_get_buffer(sample);
    // Without a duration, as for a picture, the first frames are taken.
    if (const gint64 duration = phase ? decoder.duration() : 0;
        phase && duration > 0 && GST_BUFFER_PTS_IS_VALID(buffer)) {
      const GstClockTime time =
          gst_segment_to_stream_time(gst_sample_get_segment(sample), GST_FORMAT_TIME, GST_BUFFER_PTS(buffer));
      const GstClockTime length = GST_BUFFER_DURATION_IS_VALID(buffer) ? GST_BUFFER_DURATION(buffer) : 0;
      if (static_cast<double>(time + length) < (shown + *phase) * static_cast<double>(duration) / count)
        continue;
    }
    visit(gst::MappedFrame(buffer, stream, GST_MAP_READ).frame());
    ++shown;
  }
  require(shown > 0, "it holds no picture");
}

}  // namespace

void visit_frames(const std::string& path, int count, std::optional<double> phase,
                  const std::function<void(const Frame&)>& visit) {
  in_context(path, [&] { decode(path, count, phase, visit); });
}

std::vector<float> read_sound(const std::string& path, int rate, size_t most) {
  return in_context(path + ": cannot read its sound", [&] {
    Decoder decoder(path, rate);
    std::vector<float> samples;
    while (samples.size() < most) {
      const auto item = decoder.next();
      if (!item) break;
      if (!GST_IS_SAMPLE(item.get())) continue;
      GstBuffer* buffer = gst_sample_get_buffer(GST_SAMPLE_CAST(item.get()));
      const size_t had = samples.size();
      samples.resize(std::min(had + gst_buffer_get_size(buffer) / sizeof(float), most));
      gst_buffer_extract(buffer, 0, samples.data() + had, (samples.size() - had) * sizeof(float));
    }
    require(!samples.empty(), "there is none");
    return samples;
  });
}

}  // namespace sluice::cli
