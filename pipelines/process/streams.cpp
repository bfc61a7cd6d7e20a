#include "pipelines/process/streams.hpp"

#include "elements/base/audio_endings.hpp"
#include "elements/base/memory_kinds.hpp"
#include "elements/base/probe.hpp"
#include "elements/source/address.hpp"
#include "elements/source/file/file_feed.hpp"
#include "pipelines/library/buffers.hpp"
#include "pipelines/process/encoding.hpp"

namespace sluice::process {
namespace {

bool is_device(const Input& input) { return input.is_uri && gst::Address(input.address).scheme == "v4l2"; }

void begin_with_source(Launch& launch, const std::string& name, const Input& input) {
  launch.begin(
      "sluicesrc", name,
      {{"uri", input.address}, {"stream", input.file_name()}, {"live", is_device(input) ? "true" : "false"}});
}

gst::SamplePtr first_sample(const Input& input, std::string_view conversion) {
  Launch launch;
  begin_with_source(launch, "source", input);
  launch.add_text(fmt::format("{} ! appsink name=exit sync=false max-buffers=1", conversion));
  library::PipelineHost host(launch.build());
  host.start();
  while (library::MiniObjectPtr item = host.pull(GST_APP_SINK(host.element("exit")))) {
    if (GST_IS_SAMPLE(item.get())) return gst::SamplePtr(GST_SAMPLE_CAST(item.release()));
  }
  host.check();
  return nullptr;
}

/// Fails if it has such a track, but that cannot be played.
bool has_track(const Input& input, const char* kind) {
  if (is_device(input)) return std::string_view(kind) == "video";
  try {
    return first_sample(input, fmt::format("{}/x-raw", kind)) != nullptr;
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(gst::no_such_track(kind)) != std::string::npos) return false;
    throw;
  }
}

struct Tracks {
  bool video = false;  ///< is played
  bool audio = false;  ///< is analysed
  bool sound = false;  ///< goes into the annotated video as it is
  std::string warning;
};

Tracks choose_tracks(const Assignment& assignment) {
  const auto& [input, chain, formats] = std::tie(assignment.input, assignment.chain, assignment.formats);
  const bool media = formats.contains("media");
  Tracks tracks{.video = true};
  if (chain.has_audio()) {
    tracks.audio = has_track(input, "audio");
    tracks.video =
        (chain.has_video() || (media && chain.filters_audio() && tracks.audio)) && has_track(input, "video");
    require(tracks.audio || tracks.video, Cause::bad_input, "{} has no sound", input.shown());
    if (!tracks.audio) tracks.warning = "It has no sound for the models to hear.";
    tracks.sound = tracks.audio && tracks.video && media && !chain.filters_audio();
  } else if (media) {
    try {
      tracks.sound = has_track(input, "audio");
    } catch (const Error& error) {
      tracks.warning = fmt::format("Its sound is left out: {}", error.what());
    }
  }
  return tracks;
}

void add_tap(Launch& launch, const std::string& name, const std::string& records) {
  if (!records.empty()) launch.add("sluicepublish", name + "records", {{"uri", records}});
  launch.add("identity", name);
}

Launch launch_for(const Assignment& assignment, const Tracks& tracks) {
  const auto& [input, chain, formats] = std::tie(assignment.input, assignment.chain, assignment.formats);
  const bool video_records = tracks.video && chain.has_video();
  const bool audio_records = tracks.audio && chain.detects_sounds();
  std::string records;
  if (formats.contains("jsonl") && (video_records || audio_records)) {
    records = assignment.outputs.reserve(input.name + ".jsonl");
    std::ofstream{records};  // NOLINT(bugprone-unused-raii): so that it has the mode of the other outputs
  }
  const bool film = formats.contains("media") && tracks.video;
  Launch launch;
  if (tracks.video) {
    begin_with_source(launch, "video", input);
    launch.add_text("capsfilter caps=video/x-raw(ANY)");
    if (video_records) {
      chain.add_for_video(launch);
      add_tap(launch, "seen", records);
    }
    if (film && video_records) chain.add_overlay(launch, true);
    film ? add_film(launch, assignment.outputs.reserve(input.name + ".mp4"))
         : launch.add_text("fakesink sync=false async=false");
  }
  if (tracks.audio) {
    begin_with_source(launch, "audio", input);
    chain.add_for_audio(launch);
    if (audio_records) add_tap(launch, "heard", records);
    if (!formats.contains("media") || !chain.filters_audio()) {
      launch.add_text("fakesink sync=false async=false");
    } else if (film) {
      add_sound_of_film(launch);
    } else {
      launch.add_text("audioconvert ! audio/x-raw,format=S16LE ! wavenc");
      launch.add("filesink", "file", {{"location", assignment.outputs.reserve(input.name + ".wav")}});
    }
  }
  if (tracks.sound) {
    begin_with_source(launch, "sound", input);
    add_sound_of_film(launch);
  }
  return launch;
}

/// Hands the results that pass an element to the writers, and tells how far they have come.
void tap(GstElement* element, const Assignment& assignment, Writers& writers, std::atomic<double>& position) {
  const gst::PadPtr pad(gst_element_get_static_pad(element, "src"));
  gst::add_pad_probe(
      pad.get(), GST_PAD_PROBE_TYPE_DATA_DOWNSTREAM,
      [&, reader = std::make_shared<library::ResultsReader>("")](GstPad* /*pad*/, GstPadProbeInfo* info) {
        for (const library::Report& report : reader->read(static_cast<GstMiniObject*>(info->data))) {
          position = report.record.pts.value_or(0);
          if (report.window) {
            writers.add(*report.window);
          } else if (report.record.width > 0) {
            writers.add(report.record, report.results);
            ++assignment.work.frames;
          }
        }
        return GST_PAD_PROBE_OK;
      });
}

}  // namespace

Json process_stream(const Assignment& assignment) {
  const Input& input = assignment.input;
  const Tracks tracks = choose_tracks(assignment);
  Writers writers(input, false, assignment.chain, assignment.formats, assignment.outputs);
  std::atomic<double> position = 0;
  library::PipelineHost host(launch_for(assignment, tracks).build(),
                             [&](GstMessage* message) { assignment.console.relay(message, input.shown()); });
  if (tracks.video && assignment.chain.has_video()) tap(host.element("seen"), assignment, writers, position);
  if (tracks.audio && assignment.chain.detects_sounds())
    tap(host.element("heard"), assignment, writers, position);
  if (tracks.video && assignment.formats.contains("media"))
    steady_film(host, tracks.sound || (tracks.audio && assignment.chain.filters_audio()));

  host.start();
  GstElement* source = host.element(tracks.video ? "video" : "audio");
  for (bool ending = false; !host.await_end(std::chrono::milliseconds(100));) {
    gint64 duration = 0;
    const bool has_end = gst_element_query_duration(source, GST_FORMAT_TIME, &duration) != FALSE;
    if (has_end) assignment.work.share = position * GST_SECOND / static_cast<double>(duration);
    if (!assignment.interrupted || std::exchange(ending, true)) continue;
    require(input.is_uri && !has_end && position > 0, "interrupted");
    gst_element_send_event(host.pipeline(), gst_event_new_eos());
  }
  host.stop();
  host.check();
  if (!tracks.warning.empty())
    assignment.console.say(fmt::format("warning: {}: {}", input.shown(), tracks.warning));
  return writers.finish();
}

Image first_frame(const Input& input) {
  const gst::SamplePtr sample = first_sample(input, "video/x-raw");
  require(sample != nullptr, Cause::bad_input, "{} holds no picture", input.shown());
  gst::VideoStream stream;
  stream.observe(gst::EventPtr(gst_event_new_caps(gst_sample_get_caps(sample.get()))).get());
  return Image::of(gst::MappedFrame(gst_sample_get_buffer(sample.get()), stream, GST_MAP_READ).frame());
}

}  // namespace sluice::process
