// How frames are read and drawn on, with GStreamer's own converter as the oracle for each format.

#include <fmt/core.h>

#include <atomic>
#include <cstring>
#include <span>

#include "tests/elements/fixtures.hpp"

namespace sluice::gst {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

std::span<const GstVideoFormat> all_formats() {
  guint count = 0;
  const GstVideoFormat* formats = gst_video_formats_raw(&count);
  return {formats, count};
}

std::string bytes_of(const BufferPtr& buffer) {
  std::string bytes(gst_buffer_get_size(buffer.get()), '\0');
  gst_buffer_extract(buffer.get(), 0, bytes.data(), bytes.size());
  return bytes;
}

BufferPtr with_object(BufferPtr buffer, Box box, const std::string& label = "thing") {
  set_results(buffer.get(), {{{.label = label, .confidence = 0.5F, .box = box}}});
  return buffer;
}

int distance(uint32_t one, uint32_t other) {
  int most = 0;
  for (const int shift : {0, 8, 16}) {
    most = std::max(most,
                    std::abs(static_cast<int>(one >> shift & 255) - static_cast<int>(other >> shift & 255)));
  }
  return most;
}

TEST(Pixels, EveryRawFormatShowsTheModelTheSamePicture) {
  const Harness harness(detect());
  const Rect red{0, 0, 100, 152};
  const Rect green{200, 100, 60, 200};
  const Rect blue{500, 400, 141, 79};
  for (const GstVideoFormat format : all_formats()) {
    const Video video(641, 479, format);
    SCOPED_TRACE(video.info.finfo->name);
    harness.set_video(video);
    if (GST_VIDEO_INFO_IS_GRAY(&video.info)) {
      EXPECT_THAT(results_of(harness.process(video.frame({{Ink::white, blue}}))).objects,
                  ElementsAre(IsObject("white", blue, 10)));
      continue;
    }
    const BufferPtr out =
        harness.process(video.frame({{Ink::red, red}, {Ink::green, green}, {Ink::blue, blue}}));
    EXPECT_THAT(results_of(out).objects,
                UnorderedElementsAre(IsObject("red", red, 10), IsObject("green", green, 10),
                                     IsObject("blue", blue, 10)));
  }
}

TEST(Pixels, TinyFramesAreReadAndDrawnOn) {
  const Harness harness(detect() + " ! sluiceoverlay");
  for (const char* format : {"I420", "NV12", "YUY2", "UYVY", "Y41B", "YUV9", "I420_10LE", "P010_10LE", "Y210",
                             "Y410", "GRAY8", "GRAY16_BE", "RGB", "BGRx", "GBR", "RGB16"}) {
    for (const int side : {1, 3}) {
      SCOPED_TRACE(fmt::format("{} {}x{}", format, side, side));
      const Video video(side, side, gst_video_format_from_string(format));
      const bool grey = GST_VIDEO_INFO_IS_GRAY(&video.info);
      const Rect all{0, 0, side, side};
      harness.set_video(video);
      EXPECT_THAT(results_of(harness.process(video.frame({{grey ? Ink::white : Ink::red, all}}))).objects,
                  ElementsAre(IsObject(grey ? "white" : "red", all, 0.01F)));
    }
  }
}

/// The same picture inside larger planes filled with 255; `planes` has its corner and their size.
BufferPtr padded(const Video& video, const BufferPtr& tight, Rect planes, bool separate_memories) {
  const Video large(planes.width, planes.height, video.info.finfo->format);
  const GstVideoFormatInfo* format = video.info.finfo;
  const std::string source = bytes_of(tight);
  std::string bytes(large.info.size, '\xff');
  for (guint plane = 0; plane < format->n_planes; ++plane) {
    const int step = format->pixel_stride[plane];
    const int x = (planes.x >> format->w_sub[plane]) * step;
    const int y = planes.y >> format->h_sub[plane];
    for (int row = 0; row < GST_VIDEO_INFO_COMP_HEIGHT(&video.info, plane); ++row) {
      std::memcpy(&bytes[large.info.offset[plane] + (y + row) * large.info.stride[plane] + x],
                  &source[video.info.offset[plane] + row * video.info.stride[plane]],
                  GST_VIDEO_INFO_COMP_WIDTH(&video.info, plane) * step);
    }
  }
  BufferPtr buffer(gst_buffer_new());
  const guint memories = separate_memories ? format->n_planes : 1;
  for (guint index = 0; index < memories; ++index) {
    const size_t start = large.info.offset[index];
    const size_t end = index + 1 < memories ? large.info.offset[index + 1] : bytes.size();
    buffer.reset(gst_buffer_append(buffer.release(), gst_buffer_new_memdup(&bytes[start], end - start)));
  }
  GstVideoInfo layout = large.info;
  gst_buffer_add_video_meta_full(buffer.get(), GST_VIDEO_FRAME_FLAG_NONE, format->format, planes.width,
                                 planes.height, format->n_planes, layout.offset, layout.stride);
  if (planes.x > 0) {
    GstVideoCropMeta* crop = gst_buffer_add_video_crop_meta(buffer.get());
    crop->x = planes.x;
    crop->y = planes.y;
    crop->width = video.info.width;
    crop->height = video.info.height;
  }
  return buffer;
}

TEST(Pixels, PaddingCropsAndSeparateMemoriesChangeNothing) {
  const Harness harness(detect());
  for (const GstVideoFormat format : {GST_VIDEO_FORMAT_I420, GST_VIDEO_FORMAT_NV12, GST_VIDEO_FORMAT_BGRx}) {
    const Video video(1920, 1080, format);
    harness.set_video(video);
    const BufferPtr tight = harness.process(video.frame({{Ink::red, {1500, 800, 420, 280}}}));
    const Box box = results_of(tight).objects.at(0).box;
    for (const Rect planes : {Rect{0, 0, 2048, 1088}, Rect{64, 32, 2048, 1152}}) {
      for (const bool separate : {false, true}) {
        SCOPED_TRACE(fmt::format("{} at {} in {} memories", video.info.finfo->name, planes.x, separate));
        BufferPtr in = padded(video, tight, planes, separate);
        const GstMemory* memory = gst_buffer_peek_memory(in.get(), 0);
        const BufferPtr out = harness.process(std::move(in));
        ASSERT_EQ(results_of(out).objects.size(), 1U);
        const Box found = results_of(out).objects[0].box;
        EXPECT_THAT((std::array{found.x, found.y, found.w, found.h}),
                    ElementsAre(box.x, box.y, box.w, box.h));
        EXPECT_EQ(gst_buffer_peek_memory(out.get(), 0), memory) << "the pixels were copied";
      }
    }
  }
}

/// Makes the buffer's memory that of an allocator other than the system's, and counts its mappings.
std::atomic<int>& as_foreign_memory(const BufferPtr& buffer) {
  static std::atomic<int> mappings;
  static GstAllocator* const system = gst_allocator_find(GST_ALLOCATOR_SYSMEM);
  static GstAllocator* const foreign = [] {
    auto* made = GST_ALLOCATOR(gst_object_ref_sink(g_object_new(G_OBJECT_TYPE(system), nullptr)));
    made->mem_type = "Foreign";
    made->mem_map = [](GstMemory* memory, gsize size, GstMapFlags flags) {
      ++mappings;
      return system->mem_map(memory, size, flags);
    };
    return made;
  }();
  gst_object_replace(reinterpret_cast<GstObject**>(&gst_buffer_peek_memory(buffer.get(), 0)->allocator),
                     GST_OBJECT(foreign));
  mappings = 0;
  return mappings;
}

TEST(Pixels, ForeignMemoryIsMappedOnceAndOnlyIfItIsRead) {
  const Video video(256, 128, GST_VIDEO_FORMAT_BGRx);
  for (const bool reads : {true, false}) {
    const Harness harness(detect(reads ? "tiles=2" : "object-class=thing"));
    harness.set_video(video);
    BufferPtr frame = video.frame({{Ink::red, {16, 16, 32, 32}}});
    const std::atomic<int>& mappings = as_foreign_memory(frame);
    EXPECT_EQ(results_of(harness.process(std::move(frame))).objects.empty(), !reads);
    EXPECT_EQ(mappings, reads ? 1 : 0);
  }
}

TEST(Pixels, ABufferTooSmallForItsPictureIsAnError) {
  const Video video(64, 64, GST_VIDEO_FORMAT_GRAY8);
  for (const bool with_meta : {false, true}) {
    const Harness harness(detect());
    harness.set_video(video);
    BufferPtr buffer(gst_buffer_new_allocate(nullptr, 4000, nullptr));
    if (with_meta)
      gst_buffer_add_video_meta(buffer.get(), GST_VIDEO_FRAME_FLAG_NONE, GST_VIDEO_FORMAT_GRAY8, 64, 64);
    EXPECT_EQ(harness.push(std::move(buffer)), GST_FLOW_ERROR);
    EXPECT_THAT(harness.messages(GST_MESSAGE_ERROR), ElementsAre(HasSubstr("buffer")));
  }
}

TEST(Overlay, DrawsTheSameColoursOnEveryFormatAndLeavesTheRest) {
  const Harness harness("sluiceoverlay");
  const auto drawn = [&](const Video& video) {
    harness.set_video(video);
    BufferPtr scene = video.frame({{Ink::white, {120, 0, 72, 128}}});
    return video.colours(harness.process(with_object(std::move(scene), {16, 48, 160, 64}, "_     _")).get());
  };
  const auto at = [](int x, int y) { return y * 192 + x; };
  const std::vector<uint32_t> expected = drawn(Video(192, 128));
  const int in_caption = at(40, 40);
  ASSERT_GT(distance(expected[in_caption], 0), 200);
  for (const GstVideoFormat format : all_formats()) {
    const Video video(192, 128, format);
    SCOPED_TRACE(video.info.finfo->name);
    const std::vector<uint32_t> colours = drawn(video);
    if (GST_VIDEO_INFO_IS_GRAY(&video.info)) {
      EXPECT_GT(distance(colours[in_caption], 0), 150);
    } else {
      EXPECT_LE(distance(colours[in_caption], expected[in_caption]),
                format == GST_VIDEO_FORMAT_RGB8P ? 51 : 8);
    }
    EXPECT_GT(distance(colours[at(60, 111)], 0), 100) << "no line on black";
    EXPECT_GT(distance(colours[at(150, 112)], 0xffffff), 100) << "no rim on white";
    for (const int untouched : {at(60, 80), at(150, 80), at(4, 4), at(188, 124)}) {
      EXPECT_LE(distance(colours[untouched], expected[untouched]), 8);
    }
  }
}

TEST(Overlay, NeverTouchesAnotherBranchsPixels) {
  const Harness harness("sluiceoverlay");
  const Video video(96, 64, GST_VIDEO_FORMAT_I420);
  harness.set_video(video);
  const BufferPtr original = with_object(video.frame({}), {-20, 10, 200, 40});
  const std::string before = bytes_of(original);
  // A tee shares the buffer; once an element has added metadata, only the memory is shared.
  for (GstBuffer* branch : {gst_buffer_ref(original.get()), gst_buffer_copy(original.get())}) {
    EXPECT_NE(bytes_of(harness.process(BufferPtr(branch))), before);
    EXPECT_EQ(bytes_of(original), before);
  }
  const BufferPtr plain = video.frame({});
  EXPECT_EQ(harness.process(BufferPtr(gst_buffer_ref(plain.get()))), plain) << "nothing to draw, so no copy";
}

TEST(Overlay, DrawsInsideTheCropOfAPaddedFrame) {
  const Harness harness("sluiceoverlay");
  const Video video(96, 64, GST_VIDEO_FORMAT_NV12);
  harness.set_video(video);
  const Box box{50, 20, 70, 70};
  const Rect planes{16, 8, 128, 96};
  const BufferPtr tight = harness.process(with_object(video.frame({}), box));
  EXPECT_EQ(bytes_of(harness.process(with_object(padded(video, video.frame({}), planes, true), box))),
            bytes_of(padded(video, tight, planes, true)));
}

TEST(Overlay, CaptionsAreUprightOnceTheFrameIs) {
  const Video video(96, 96, GST_VIDEO_FORMAT_BGRx);
  const auto shown = [&](const std::string& tag) {
    const Harness harness(fmt::format(
        "taginject tags=image-orientation={} ! sluiceoverlay ! videoflip video-direction=auto", tag));
    harness.set_video(video);
    return bytes_of(harness.process(with_object(video.frame({}), {24, 24, 48, 48})));
  };
  const std::string upright = shown("rotate-0");
  for (const char* tag : {"rotate-90", "rotate-180", "rotate-270", "flip-rotate-0", "flip-rotate-90",
                          "flip-rotate-180", "flip-rotate-270"}) {
    EXPECT_TRUE(shown(tag) == upright) << tag;
  }
}

TEST(Overlay, DrawsConfidentKeypoints) {
  const Harness harness("sluiceoverlay");
  const Video video(96, 96);
  harness.set_video(video);
  BufferPtr buffer = video.frame({});
  set_results(buffer.get(),
              {{{.box = {10, 20, 80, 70}, .keypoints = {{30.5F, 50.5F, 1}, {60.5F, 50.5F, 0.1F}}}}});
  const std::vector<uint32_t> colours = video.colours(harness.process(std::move(buffer)).get());
  EXPECT_GT(distance(colours[50 * 96 + 30], 0), 200);
  EXPECT_EQ(distance(colours[50 * 96 + 60], 0), 0);
}

TEST(Overlay, JoinsKeypointsByTheirNumber) {
  const Harness harness("sluiceoverlay draw=keypoints");
  const Video video(96, 96);
  harness.set_video(video);
  const auto joins = [&](size_t count, size_t from, size_t to, float confidence = 1) {
    std::vector<Keypoint> points(count, {0, 0, 0});
    points[from] = {10.5F, 50.5F};
    points[to] = {80.5F, 50.5F, confidence};
    BufferPtr buffer = video.frame({});
    set_results(buffer.get(), {{{.box = {0, 0, 96, 96}, .keypoints = points}}});
    return distance(video.colours(harness.process(std::move(buffer)).get())[50 * 96 + 45], 0) > 0;
  };
  EXPECT_TRUE(joins(17, 5, 11));
  EXPECT_TRUE(joins(133, 5, 11));
  EXPECT_FALSE(joins(17, 5, 11, 0.1F));
  EXPECT_TRUE(joins(21, 0, 17));
  EXPECT_TRUE(joins(33, 11, 23));
  for (const size_t count : {18, 21, 33, 468}) EXPECT_FALSE(joins(count, 5, 11)) << count;
}

/// A board of 4-pixel squares, white and black.
std::vector<Mark> chequers(int side) {
  std::vector<Mark> marks;
  for (int y = 0; y < side; y += 4) {
    for (int x = y % 8; x < side; x += 8) marks.push_back({Ink::white, {x, y, 4, 4}});
  }
  return marks;
}

int contrast_at(const std::vector<uint32_t>& colours, int x, int y) {
  return distance(colours[y * 96 + x], colours[y * 96 + x + 4]);
}

TEST(Overlay, BlursChosenClassesOnEveryFormatAndNothingElse) {
  const Harness harness("sluiceoverlay blur=Face,7 draw=none");
  for (const GstVideoFormat format : all_formats()) {
    const Video video(96, 96, format);
    SCOPED_TRACE(video.info.finfo->name);
    harness.set_video(video);
    BufferPtr in = video.frame(chequers(96));
    set_results(in.get(),
                {{{.label = "person", .box = {0, 0, 96, 96}, .children = {{"face", 0, 1, {-9, 5, 49, 41}}}},
                  {"plate", 7, 1, {60, 70, 50, 40}}}});
    const std::vector<uint32_t> colours = video.colours(harness.process(std::move(in)).get());
    for (const auto& [x, y] : {std::pair{1, 5}, {33, 45}, {89, 93}})
      EXPECT_LT(contrast_at(colours, x, y), 60);
    for (const auto& [x, y] : {std::pair{49, 1}, {1, 57}, {89, 61}})
      EXPECT_GT(contrast_at(colours, x, y), 240);
  }
}

TEST(Overlay, BlurStaysOverSkippedFramesAndWarnsOfWhatItNeverFound) {
  const Harness harness("sluiceoverlay blur=face,fase");
  const Video video(96, 96, GST_VIDEO_FORMAT_NV12);
  harness.set_video(video);
  const auto contrast = [&](const std::optional<FrameResults>& results) {
    BufferPtr in = video.frame(chequers(96));
    if (results) set_results(in.get(), *results);
    return contrast_at(video.colours(harness.process(std::move(in)).get()), 41, 41);
  };
  EXPECT_LT(contrast(FrameResults{{{"face", 0, 1, {20, 20, 50, 50}}}}), 30);
  EXPECT_LT(contrast(FrameResults{.inferred = false}), 30);
  EXPECT_GT(contrast(FrameResults{}), 240);
  EXPECT_GT(contrast(std::nullopt), 240);
  harness.push(gst_event_new_eos());
  EXPECT_THAT(harness.messages(GST_MESSAGE_WARNING),
              ElementsAre(HasSubstr("no results"), HasSubstr("\"fase\"")));
}

TEST(Overlay, BlursAClassOfAMask) {
  const Harness harness("sluiceoverlay blur=background draw=none");
  const Video video(96, 96, GST_VIDEO_FORMAT_I420);
  harness.set_video(video);
  BufferPtr in = video.frame(chequers(96));
  set_results(in.get(), {.class_masks = {{"m",
                                          {{0, 0, 96, 96}, 2, 2, share<uint8_t>({0, 0, 1, 0})},
                                          share<std::string>({"background"})}}});
  const std::vector<uint32_t> colours = video.colours(harness.process(std::move(in)).get());
  EXPECT_LT(contrast_at(colours, 73, 73), 100);
  EXPECT_GT(contrast_at(colours, 17, 73), 240);
}

TEST(Overlay, DrawsEachKindOfResultWhereItIsAndOnlyIfAsked) {
  const Video video(192, 192, GST_VIDEO_FORMAT_NV12);
  std::vector<Keypoint> body(17, {0, 0, 0});
  body[5] = {110, 100};
  body[6] = {170, 100};
  const FrameResults results{
      .objects = {{.box = {10, 80, 60, 60}, .rotated = RotatedBox{40, 110, 40, 40, 45}},
                  {.box = {100, 80, 80, 60},
                   .keypoints = body,
                   .mask = Mask{{100, 110, 80, 20}, 2, 1, share<uint8_t>({0, 255})}}},
      .attributes = {{"scene", Attribute::Kind::label, "street"}},
      .class_masks = {{"m", {{0, 150, 192, 42}, 2, 1, share<uint8_t>({3, 0})}}},
      .counts = {{"gate", true, {{-5000, 50}, {5000, 50}}}}};
  // A pixel that only that part colours.
  const std::vector<std::pair<std::string, int>> spots{
      {"boxes", 96 * 192 + 54},  {"keypoints", 100 * 192 + 140}, {"masks", 120 * 192 + 160},
      {"masks", 170 * 192 + 40}, {"zones", 50 * 192 + 150},      {"captions", 192 + 1}};
  for (const std::string part : {"all", "none", "boxes", "keypoints", "masks", "zones", "captions"}) {
    const Harness harness("sluiceoverlay draw=" + part);
    harness.set_video(video);
    BufferPtr in = video.frame({});
    set_results(in.get(), results);
    const std::vector<uint32_t> colours = video.colours(harness.process(std::move(in)).get());
    for (const auto& [owner, pixel] : spots) {
      EXPECT_EQ(distance(colours[pixel], 0) > 60, part == "all" || part == owner)
          << owner << " with draw=" << part;
    }
    for (const int blank : {139 * 192 + 10, 120 * 192 + 120, 170 * 192 + 150})
      EXPECT_LT(distance(colours[blank], 0), 8) << part;
  }
}

}  // namespace
}  // namespace sluice::gst
