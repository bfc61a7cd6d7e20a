#include "pipelines/run/recording/mp4_boxes.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "elements/source/plumbing.hpp"

namespace sluice::run::mp4 {
namespace {

constexpr int64_t kMovieRate = 1000;
constexpr uint32_t kOne = 0x10000;  // in 16.16 fixed point

/// Big-endian numbers of `kBytes` each.
template <int kBytes>
std::string numbers(auto... values) {
  std::string bytes;
  for (const uint64_t value : {static_cast<uint64_t>(values)...}) {
    for (int shift = 8 * (kBytes - 1); shift >= 0; shift -= 8) bytes += static_cast<char>(value >> shift);
  }
  return bytes;
}

std::string u8(auto... values) { return numbers<1>(values...); }
std::string u16(auto... values) { return numbers<2>(values...); }
std::string u32(auto... values) { return numbers<4>(values...); }
std::string zeros(size_t count) { return std::string().append(count, '\0'); }

std::string box(std::string_view type, const std::string& body) {
  return box_header(kHeaderSize + body.size(), type) + body;
}

std::string full_box(std::string_view type, uint32_t version, uint32_t flags, const std::string& body) {
  return box(type, u32(version << 24U | flags) + body);
}

std::string identity_matrix() { return u32(kOne, 0, 0, 0, kOne, 0, 0, 0, 0x40000000); }

int field(const GstCaps* caps, const char* name) {
  int value = 0;
  gst_structure_get_int(gst_caps_get_structure(caps, 0), name, &value);
  return value;
}

std::string codec_data(const GstCaps* caps) {
  const GValue* data = gst_structure_get_value(gst_caps_get_structure(caps, 0), "codec_data");
  return data != nullptr ? gst::bytes_in(gst_value_get_buffer(data)) : "";
}

/// ISO/IEC 14496-1's elementary stream descriptor.
std::string esds(int object_type, bool video, const std::string& configuration) {
  const auto descriptor = [](int tag, const std::string& body) {
    const size_t size = body.size();
    return u8(tag, size >> 21U | 0x80U, size >> 14U | 0x80U, size >> 7U | 0x80U, size & 0x7FU) + body;
  };
  const std::string decoder = u8(object_type, video ? 0x11 : 0x15) + zeros(11) +
                              (configuration.empty() ? "" : descriptor(5, configuration));
  return full_box("esds", 0, 0, descriptor(3, zeros(3) + descriptor(4, decoder) + descriptor(6, u8(2))));
}

/// The type of a sample entry, and the box that sets its decoder up.
std::pair<const char*, std::string> video_codec(const GstCaps* caps) {
  const std::string_view type = gst::media_type(caps);
  if (type == "video/x-h264") return {"avc1", box("avcC", codec_data(caps))};
  if (type == "video/x-h265") return {"hvc1", box("hvcC", codec_data(caps))};
  if (type == "image/jpeg") return {"mp4v", esds(0x6C, true, {})};
  if (type == "video/mpeg") {
    const int version = field(caps, "mpegversion");
    return {"mp4v", esds(version == 4 ? 0x20 : version == 2 ? 0x61 : 0x6A, true, codec_data(caps))};
  }
  require(type == "video/x-vp8" || type == "video/x-vp9", "MP4 cannot hold {}", type);
  // 8-bit 4:2:0 of unstated colours. Decoders go by what the frames say.
  return {type == "video/x-vp8" ? "vp08" : "vp09", full_box("vpcC", 1, 0, u8(0, 10, 0x82, 2, 2, 2, 0, 0))};
}

std::string video_entry(const GstCaps* caps) {
  constexpr uint32_t kResolution = 72 * kOne;
  auto [type, boxes] = video_codec(caps);
  int across = 1;
  int down = 1;
  gst_structure_get_fraction(gst_caps_get_structure(caps, 0), "pixel-aspect-ratio", &across, &down);
  if (across != down) boxes += box("pasp", u32(across, down));
  return box(type, zeros(6) + u16(1) + zeros(16) + u16(field(caps, "width"), field(caps, "height")) +
                       u32(kResolution, kResolution, 0) + u16(1) + zeros(32) + u16(24, -1) + boxes);
}

std::string sound_entry(const GstCaps* caps) {
  const int rate = field(caps, "rate");
  require(rate > 0 && !codec_data(caps).empty(), "its AAC has no configuration");
  return box("mp4a", zeros(6) + u16(1) + zeros(8) + u16(field(caps, "channels"), 16, 0, 0) +
                         u16(rate <= UINT16_MAX ? rate : 0, 0) + esds(0x40, false, codec_data(caps)));
}

/// A table of how many samples in a row share a value.
std::string runs_of(std::span<const Sample> samples, int64_t (*value)(const Sample&)) {
  std::string table;
  for (size_t first = 0, end = 0; first < samples.size(); first = end) {
    while (end < samples.size() && value(samples[end]) == value(samples[first])) ++end;
    table += u32(end - first, value(samples[first]));
  }
  return u32(table.size() / 8) + table;
}

int64_t delay_of(const Sample& sample) { return sample.shown - sample.decoded; }

/// Each sample is a chunk of its own.
std::string sample_table(const Track& track, std::span<const Sample> samples) {
  std::string sizes;
  std::string positions;
  std::string keys;
  for (size_t index = 0; index < samples.size(); ++index) {
    sizes += u32(samples[index].size);
    positions += u32(samples[index].position);
    if (samples[index].key) keys += u32(index + 1);
  }
  std::string boxes =
      full_box("stsd", 0, 0, u32(1) + track.description) +
      full_box("stts", 0, 0, runs_of(samples, [](const Sample& one) -> int64_t { return one.duration; }));
  if (std::ranges::any_of(samples, delay_of)) boxes += full_box("ctts", 1, 0, runs_of(samples, delay_of));
  if (keys.size() < sizes.size()) boxes += full_box("stss", 0, 0, u32(keys.size() / 4) + keys);
  return box("stbl", boxes + full_box("stsc", 0, 0, samples.empty() ? u32(0) : u32(1, 1, 1, 1)) +
                         full_box("stsz", 0, 0, u32(0, samples.size()) + sizes) +
                         full_box("stco", 0, 0, u32(samples.size()) + positions));
}

int64_t end_of(std::span<const Sample> samples) {
  return samples.empty() ? 0 : samples.back().decoded + samples.back().duration;
}

std::string track_box(const Track& track, std::span<const Sample> samples) {
  constexpr uint16_t kNoLanguage = 0x55C4;
  const int64_t start = samples.empty() ? 0 : samples.front().decoded;
  const int64_t length = end_of(samples) - start;
  const auto in_movie = [&](int64_t ticks) { return (ticks * kMovieRate + track.rate - 1) / track.rate; };
  const std::string header = full_box("tkhd", 0, 3,
                                      u32(0, 0, track.id(), 0, in_movie(start + length)) + zeros(12) +
                                          u16(track.video ? 0 : 0x100, 0) + identity_matrix() +
                                          u32(track.width * kOne, track.height * kOne));
  // A track that starts late begins with an empty edit.
  const std::string edits =
      start == 0
          ? ""
          : box("edts", full_box("elst", 0, 0, u32(2, in_movie(start), -1, kOne, in_movie(length), 0, kOne)));
  const std::string kind = track.video ? full_box("vmhd", 0, 1, zeros(8)) : full_box("smhd", 0, 0, zeros(4));
  const std::string in_this_file = box("dinf", full_box("dref", 0, 0, u32(1) + full_box("url ", 0, 1, {})));
  const std::string media =
      full_box("mdhd", 1, 0, zeros(16) + u32(track.rate) + numbers<8>(length) + u16(kNoLanguage, 0)) +
      full_box("hdlr", 0, 0, zeros(4) + (track.video ? "vide" : "soun") + zeros(13)) +
      box("minf", kind + in_this_file + sample_table(track, samples));
  return box("trak", header + edits + box("mdia", media));
}

std::string track_fragment(const Run& run, size_t data_start) {
  constexpr uint32_t kFromFragmentStart = 0x020000;
  constexpr uint32_t kAllFields =
      0x000F01;  // the data's offset; each sample's duration, size, flags and delay
  constexpr uint32_t kKey = 0x02000000;
  constexpr uint32_t kDependent = 0x01010000;
  std::string table = u32(run.samples.size(), data_start + run.offset);
  for (const Sample& sample : run.samples)
    table += u32(sample.duration, sample.size, sample.key ? kKey : kDependent, delay_of(sample));
  return box("traf", full_box("tfhd", 0, kFromFragmentStart, u32(run.track->id())) +
                         full_box("tfdt", 1, 0, numbers<8>(run.samples.front().decoded)) +
                         full_box("trun", 1, kAllFields, table));
}

}  // namespace

Track::Track(const GstCaps* caps)
    : video(!gst::media_type(caps).starts_with("audio/")),
      width(field(caps, "width")),
      height(field(caps, "height")),
      description(video ? video_entry(caps) : sound_entry(caps)) {
  if (!video) rate = field(caps, "rate");
}

std::string box_header(uint64_t size, std::string_view type) { return u32(size).append(type); }

std::string file_type() { return box("ftyp", "iso6" + u32(0) + "iso6isommp41"); }

std::string movie(std::span<const Track* const> tracks, bool fragmented) {
  std::string boxes;
  std::string defaults;
  int64_t length = 0;
  for (const Track* track : tracks) {
    const std::span samples = std::span(track->samples).first(fragmented ? 0 : track->samples.size());
    boxes += track_box(*track, samples);
    defaults += full_box("trex", 0, 0, u32(track->id(), 1, 0, 0, 0));
    length = std::max(length, end_of(samples) * kMovieRate / track->rate);
  }
  const std::string header = full_box(
      "mvhd", 0, 0,
      u32(0, 0, kMovieRate, length, kOne) + u16(0x100) + zeros(10) + identity_matrix() + zeros(24) + u32(3));
  return box("moov", header + boxes + (fragmented ? box("mvex", defaults) : ""));
}

std::string fragment(uint32_t number, std::span<const Run> runs) {
  const auto with_data_at = [&](size_t start) {
    std::string boxes = full_box("mfhd", 0, 0, u32(number));
    for (const Run& run : runs) boxes += track_fragment(run, start);
    return box("moof", boxes);
  };
  return with_data_at(with_data_at(0).size() + kHeaderSize);
}

}  // namespace sluice::run::mp4
