#include "pipelines/library/buffers.hpp"

#include <gst/audio/audio.h>

#include <cmath>

#include "elements/base/capture_time.hpp"
#include "elements/base/stream_name.hpp"
#include "elements/base/surroundings.hpp"
#include "elements/meta/audio_meta.hpp"
#include "elements/meta/regions.hpp"
#include "elements/meta/results_meta.hpp"

namespace sluice::library {
namespace {

using Owner = std::shared_ptr<const void>;

SamplePtr sample_of(const gst::BufferPtr& buffer, const gst::CapsPtr& caps) {
  return SamplePtr(gst_sample_new(buffer.get(), caps.get(), nullptr, nullptr));
}

GstVideoInfo info_of(const Picture& picture) {
  constexpr std::array kMatrices{GST_VIDEO_COLORIMETRY_BT601, GST_VIDEO_COLORIMETRY_BT709,
                                 GST_VIDEO_COLORIMETRY_BT2020};
  const Frame& frame = picture.frame;
  GstVideoInfo info;
  require(
      gst_video_info_set_format(&info, gst_video_format_from_string(picture.format),
                                static_cast<guint>(frame.width), static_cast<guint>(frame.height)) != FALSE,
      "a frame of {}x{} pixels is too large for GStreamer", frame.width, frame.height);
  if (frame.model == ColourModel::yuv) {
    gst_video_colorimetry_from_string(&info.colorimetry, kMatrices[static_cast<size_t>(picture.matrix)]);
  }
  info.colorimetry.range = frame.full_range ? GST_VIDEO_COLOR_RANGE_0_255 : GST_VIDEO_COLOR_RANGE_16_235;
  return info;
}

/// A copy, since the buffer's pool may have few, and its memory may be a device's or the app's.
v1::Frame copy_frame(GstBuffer* buffer, const gst::VideoStream& video) {
  const auto mapped = std::make_shared<const gst::MappedFrame>(gst::download(buffer, video.info()).get(),
                                                               video, GST_MAP_READ);
  return v1::Access::wrap<v1::Frame>(
      std::make_shared<const Picture>(Picture{.frame = mapped->frame(), .owner = mapped}));
}

std::optional<Type> sample_type_of(GstCaps* caps) {
  GstAudioInfo info;
  if (gst::media_type(caps) != "audio/x-raw" || gst_audio_info_from_caps(&info, caps) == FALSE ||
      info.layout != GST_AUDIO_LAYOUT_INTERLEAVED) {
    return std::nullopt;
  }
  if (info.finfo->format == GST_AUDIO_FORMAT_F32) return Type{Element::f32, {info.channels}};
  if (info.finfo->format == GST_AUDIO_FORMAT_S16) return Type{Element::i16, {info.channels}};
  return std::nullopt;
}

}  // namespace

SamplePtr wrap_frame(const v1::Frame& frame, double seconds) {
  constexpr double kMaxSeconds = 9e9;  // a GstClockTimeDiff holds it
  const auto& picture = v1::Access::open<Picture>(frame);
  if (picture.format == nullptr) return wrap_frame(to_public(Image::of(picture.frame).upright()), seconds);
  require(picture.owner.use_count() > 0,
          "a frame that is pushed needs an owner, since its pixels are read later");
  require(seconds >= 0 && seconds <= kMaxSeconds, "a frame's time must be from 0 to {} seconds, not {}",
          kMaxSeconds, seconds);
  GstVideoInfo info = info_of(picture);
  const gst::CapsPtr caps(gst_video_info_to_caps(&info));
  const gst::BufferPtr buffer(gst_buffer_new());
  buffer->pts = static_cast<GstClockTime>(std::llround(seconds * GST_SECOND));
  for (size_t index = 0; index < picture.planes.size(); ++index) {
    const auto& [data, stride, bytes] = picture.planes[index];
    info.offset[index] = gst_buffer_get_size(buffer.get());
    info.stride[index] = static_cast<gint>(stride);
    gst_buffer_append_memory(
        buffer.get(), gst_memory_new_wrapped(GST_MEMORY_FLAG_READONLY, const_cast<uint8_t*>(data), bytes, 0,
                                             bytes, new Owner(picture.owner),
                                             [](gpointer owner) { delete static_cast<Owner*>(owner); }));
  }
  gst_buffer_add_video_meta_full(buffer.get(), GST_VIDEO_FRAME_FLAG_NONE, info.finfo->format,
                                 static_cast<guint>(info.width), static_cast<guint>(info.height),
                                 info.finfo->n_planes, info.offset, info.stride);
  return sample_of(buffer, caps);
}

SamplePtr copy_samples(const v1::Tensor& samples, int rate, SampleClock& clock) {
  constexpr int kMaxChannels = 64;
  const Tensor tensor = from_public(samples);
  const Type& type = tensor.type();
  const int64_t channels = type.rank() == 2 ? type.shape[1] : 1;
  require((type.element == Element::f32 || type.element == Element::i16) &&
              (type.rank() == 1 || type.rank() == 2) && channels >= 1 && channels <= kMaxChannels,
          "samples must be f32 or i16, and [count] or [count,channels] with at most {} channels, not {}",
          kMaxChannels, to_string(type));
  require(rate > 0, "the rate must be positive, not {}", rate);
  GstAudioInfo info;
  gst_audio_info_set_format(&info, type.element == Element::f32 ? GST_AUDIO_FORMAT_F32 : GST_AUDIO_FORMAT_S16,
                            rate, static_cast<gint>(channels), nullptr);
  const gst::BufferPtr buffer(gst_buffer_new_memdup(tensor.data(), type.bytes()));
  if (rate != clock.rate) clock = {rate, clock.now()};
  buffer->pts = clock.now();
  clock.count += static_cast<uint64_t>(type.shape[0]);
  buffer->duration = clock.now() - buffer->pts;
  return sample_of(buffer, gst::CapsPtr(gst_audio_info_to_caps(&info)));
}

std::vector<Report> reports_on(GstBuffer* buffer) {
  std::vector<Report> reports;
  if (const AudioResults* audio = find_audio_results(buffer)) {
    for (const AudioWindow& window : audio->windows) reports.push_back({{.pts = window.start}, {}, window});
  } else if (const FrameResults* results = find_results(buffer)) {
    reports.push_back({{}, *results});
  }
  return reports;
}

void replace_results(GstBuffer* buffer, FrameResults results) {
  gst::replace_regions(buffer, gst::BufferPtr(gst_buffer_new()).get(), {});
  gst::RegionWriter(buffer).add(results.objects, nullptr);
  set_moved_results(buffer, std::move(results));
}

std::vector<Report> ResultsReader::read(GstMiniObject* item, bool with_frames) {
  std::vector<Report> all;
  if (GST_IS_EVENT(item)) observe(GST_EVENT_CAST(item));
  if (GST_IS_BUFFER(item)) read(GST_BUFFER_CAST(item), with_frames, all);
  if (GST_IS_BUFFER_LIST(item)) {
    GstBufferList* list = GST_BUFFER_LIST_CAST(item);
    for (guint index = 0; index < gst_buffer_list_length(list); ++index)
      read(gst_buffer_list_get(list, index), with_frames, all);
  }
  return all;
}

void ResultsReader::observe(GstEvent* event) {
  stream_ = gst::stream_name_in(event).value_or(stream_);
  if (GST_EVENT_TYPE(event) == GST_EVENT_SEGMENT) gst_event_copy_segment(event, &segment_);
  if (GST_EVENT_TYPE(event) != GST_EVENT_CAPS) return;
  GstCaps* caps = gst::caps_in(event);
  is_video_ = gst::media_type(caps) == "video/x-raw";
  if (is_video_) video_.observe(event);
  sample_type_ = sample_type_of(caps);
}

void ResultsReader::read(GstBuffer* buffer, bool with_frames, std::vector<Report>& all) {
  std::vector<Report> reports = reports_on(buffer);
  if (find_audio_results(buffer) == nullptr) {
    if (reports.empty()) reports.push_back({.results = {.inferred = false}});
    Report& report = reports.front();
    report.record.pts = gst::stream_seconds(segment_, buffer->pts);
    report.record.captured = gst::capture_time(buffer);
    if (is_video_) {
      const Rect picture = video_.visible_part(buffer);
      report.record.width = picture.width;
      report.record.height = picture.height;
      if (with_frames) report.frame = copy_frame(buffer, video_);
    } else if (sample_type_) {
      const auto count = static_cast<int64_t>(gst_buffer_get_size(buffer) / sample_type_->bytes());
      const Tensor samples({sample_type_->element, {count, sample_type_->shape[0]}});
      gst_buffer_extract(buffer, 0, samples.data(), samples.type().bytes());
      report.samples = to_public(samples, {});
    }
  }
  for (Report& report : reports) {
    report.record.stream = stream_;
    report.record.frame = count_++;
    all.push_back(std::move(report));
  }
}

}  // namespace sluice::library
