// sluicedetect with a real model, and what becomes of its metadata downstream.

#include <fmt/core.h>

#include "tests/elements/fixtures.hpp"

namespace sluice::gst {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

const Rect kRed{32, 16, 128, 96};
const Rect kGreen{64, 40, 32, 24};
const std::vector<Mark> kNested{{Ink::red, kRed}, {Ink::green, kGreen}, {Ink::green, {200, 8, 40, 40}}};

/// Finds red boxes, then green ones inside them.
std::string two_stages() { return detect("classes=red") + " ! " + detect("object-class=red classes=green"); }

/// A box that spells a frame's number, in whole pixels of the model.
Rect stamp(int number, const Video& video) {
  const int across = video.info.width / 64;
  const int down = video.info.height / 64;
  return {number % 20 * 2 * across, number / 20 * 2 * down, 8 * across, 8 * down};
}

std::vector<std::string> regions_of(const BufferPtr& buffer) {
  std::vector<std::string> regions;
  gpointer state = nullptr;
  while (GstMeta* meta = gst_buffer_iterate_meta_filtered(buffer.get(), &state,
                                                          GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE)) {
    const auto& region = *reinterpret_cast<GstVideoRegionOfInterestMeta*>(meta);
    regions.push_back(fmt::format("{} {} in {}: {},{} {}x{}", g_quark_to_string(region.roi_type), region.id,
                                  region.parent_id, region.x, region.y, region.w, region.h));
  }
  return regions;
}

TEST(Detect, EachFrameOfAClipGetsItsOwnResultAtAnyBatchSize) {
  const Video video(64, 64);
  for (const int batch : {1, 2, 8}) {
    for (const int frames : {1, 7, 8, 9, 301}) {
      const Harness harness(detect(fmt::format("batch-size={} batch-timeout=60000", batch)));
      harness.set_video(video);
      for (int number = 0; number < frames; ++number) {
        ASSERT_EQ(harness.push(video.frame({{Ink::red, stamp(number, video)}}, number)), GST_FLOW_OK);
      }
      harness.push(gst_event_new_eos());
      for (int number = 0; number < frames; ++number) {
        ASSERT_THAT(results_of(harness.pull()).objects,
                    ElementsAre(IsObject("red", stamp(number, video), 0.01F)))
            << "frame " << number << " of " << frames << " in batches of " << batch;
      }
    }
  }
}

TEST(Detect, FramesInFlightKeepTheCapsTheyCameUnder) {
  const Harness harness(detect("batch-size=8 batch-timeout=60000"));
  std::vector<Video> videos{{128, 64, GST_VIDEO_FORMAT_I420},
                            {64, 256, GST_VIDEO_FORMAT_BGRx},
                            {320, 192, GST_VIDEO_FORMAT_NV12},
                            {64, 64, GST_VIDEO_FORMAT_YUY2}};
  videos[2].info.fps_n = 7;
  harness.set_video(videos[0]);
  for (int number = 0; number < 24; ++number) {
    const Video& video = videos[number % videos.size()];
    harness.push(gst_event_new_caps(CapsPtr(gst_video_info_to_caps(&video.info)).get()));
    ASSERT_EQ(harness.push(video.frame({{Ink::blue, stamp(number, video)}}, number)), GST_FLOW_OK);
  }
  for (int number = 0; number < 24; ++number) {
    EXPECT_THAT(results_of(harness.pull()).objects,
                ElementsAre(IsObject("blue", stamp(number, videos[number % videos.size()]), 1)));
  }
}

TEST(Detect, AnIntervalMarksTheFramesBetweenAndRestartsAtAFlush) {
  const Harness harness(detect("inference-interval=3"));
  const Video video(256, 128);
  harness.set_video(video);
  for (int pass = 0; pass < 2; ++pass) {
    for (int number = 0; number < 5; ++number) {
      const BufferPtr out = harness.process(video.frame({{Ink::red, kRed}}, number));
      EXPECT_EQ(results_of(out).inferred, number % 3 == 0);
      EXPECT_EQ(results_of(out).objects.size(), number % 3 == 0 ? 1U : 0U);
    }
    harness.flush();
  }
  EXPECT_EQ(statistic(harness.element("sluicedetect"), "frames"), 10U);
  EXPECT_EQ(statistic(harness.element("sluicedetect"), "inferred"), 4U);
}

TEST(Detect, ASecondStageFindsChildrenAndBothBecomeRegions) {
  const Harness harness(two_stages());
  const Video video(256, 128);
  harness.set_video(video);
  const BufferPtr out = harness.process(video.frame(kNested));
  ASSERT_THAT(results_of(out).objects, ElementsAre(IsObject("red", kRed, 0.01F)));
  EXPECT_THAT(results_of(out).objects[0].children, ElementsAre(IsObject("green", kGreen, 0.01F)));
  EXPECT_THAT(regions_of(out), ElementsAre("red 1 in -1: 32,16 128x96", "green 2 in 1: 64,40 32x24"));
  GstStructure* details = gst_video_region_of_interest_meta_get_param(
      gst_buffer_get_video_region_of_interest_meta_id(out.get(), 2), "detection");
  EXPECT_EQ(take_string(gst_structure_to_string(details)),
            "detection, confidence=(double)1, label_id=(int)1;");

  const BufferPtr empty = harness.process(video.frame({}));
  EXPECT_TRUE(results_of(empty).inferred);
  EXPECT_THAT(results_of(empty).objects, IsEmpty());
}

TEST(Detect, RunsOnAnotherMakersRegionsOfAnySizeAndPlace) {
  const Harness harness(detect("object-class=\"cat, part\" batch-size=8 batch-timeout=1"));
  const Video video(101, 75, GST_VIDEO_FORMAT_I420);
  harness.set_video(video);
  // Each region, and the part of it that is in the frame.
  std::vector<std::pair<Rect, Rect>> cases{{{5, 5, 0, 0}, {}},
                                           {{200, 5, 10, 10}, {}},
                                           {{100, 74, 1, 1}, {100, 74, 1, 1}},
                                           {{91, 61, 50, 50}, {91, 61, 10, 14}},
                                           {{-7, -3, 20, 20}, {0, 0, 13, 17}}};
  for (int index = 0; index < 50; ++index) cases.emplace_back(Rect{index, 3, 7, 9}, Rect{index, 3, 7, 9});
  BufferPtr in = video.frame({{Ink::green, {0, 0, 101, 75}}});
  for (const auto& [rect, inside] : cases) {
    gst_buffer_add_video_region_of_interest_meta(in.get(), "part", rect.x, rect.y, rect.width, rect.height);
  }
  gst_buffer_add_video_region_of_interest_meta(in.get(), "other", 0, 0, 50, 50);
  const BufferPtr out = harness.process(std::move(in));
  const std::vector<Object>& objects = results_of(out).objects;
  ASSERT_EQ(objects.size(), cases.size() + 1);
  EXPECT_THAT(objects.back().children, IsEmpty());
  for (size_t index = 0; index < cases.size(); ++index) {
    const Rect inside = cases[index].second;
    if (inside.width == 0) {
      EXPECT_THAT(objects[index].children, IsEmpty());
    } else {
      EXPECT_THAT(objects[index].children, ElementsAre(IsObject("green", inside, 0.01F)));
    }
  }
}

TEST(Metadata, SurvivesCopyConversionScalingAndTee) {
  const Harness harness(two_stages() +
                        " ! tee name=t  t. ! queue ! sluiceoverlay ! fakesink async=false"
                        "  t. ! queue ! videoconvert ! video/x-raw,format=NV12 ! videoscale add-borders=false"
                        " ! capsfilter caps=video/x-raw,width=128,height=32");
  const Video video(256, 128);
  harness.set_video(video);
  const BufferPtr copy(gst_buffer_copy_deep(harness.process(video.frame(kNested)).get()));
  ASSERT_THAT(results_of(copy).objects, ElementsAre(IsObject("red", Rect{16, 4, 64, 24}, 0.01F)));
  EXPECT_THAT(results_of(copy).objects[0].children,
              ElementsAre(IsObject("green", Rect{32, 10, 16, 6}, 0.01F)));
  EXPECT_THAT(regions_of(copy), UnorderedElementsAre("red 1 in -1: 16,4 64x24", "green 2 in 1: 32,10 16x6"));
}

TEST(Metadata, KeypointsAreScaledToo) {
  const Harness harness("videoscale add-borders=false ! capsfilter caps=video/x-raw,width=128,height=16");
  const Video video(64, 64);
  harness.set_video(video);
  BufferPtr in = video.frame({});
  set_results(in.get(), {{{.keypoints = {{10, 20}}}}});
  const Keypoint point = results_of(harness.process(std::move(in))).objects.at(0).keypoints.at(0);
  EXPECT_EQ(point.x, 20);
  EXPECT_EQ(point.y, 5);
}

TEST(Metadata, StaysOffABufferThatAnotherBranchHolds) {
  const Harness harness(detect());
  const Video video(256, 128);
  harness.set_video(video);
  const BufferPtr original = video.frame(kNested);
  const BufferPtr out = harness.process(BufferPtr(gst_buffer_ref(original.get())));
  EXPECT_EQ(results_of(out).objects.size(), 2U);
  EXPECT_EQ(find_results(original.get()), nullptr);
  EXPECT_THAT(regions_of(original), IsEmpty());
  EXPECT_EQ(gst_buffer_peek_memory(out.get(), 0), gst_buffer_peek_memory(original.get(), 0));
}

TEST(Detect, NotANumberIsCountedAndWarnedOfOnce) {
  const Harness harness(detect("", "nan"));
  const Video video(256, 128);
  harness.set_video(video);
  for (const Ink ink : {Ink::blue, Ink::red, Ink::blue}) {
    EXPECT_EQ(results_of(harness.process(video.frame({{ink, kRed}}))).objects.size(),
              ink == Ink::red ? 1U : 0U);
  }
  EXPECT_EQ(statistic(harness.element("sluicedetect"), "non-finite"), 2U);
  EXPECT_THAT(harness.messages(GST_MESSAGE_WARNING), ElementsAre(HasSubstr("NaN")));
}

TEST(Detect, AfterABadModelTheSameElementLoadsAGoodOne) {
  const Pipeline pipeline("videotestsrc num-buffers=9 ! " + detect("name=detect batch-size=8") +
                          " ! fakesink");
  GstElement* element = pipeline.named("detect");
  gchar* marker = nullptr;
  g_object_get(element, "model", &marker, nullptr);
  const std::string good = take_string(marker);
  g_object_set(element, "model", (good + ".absent.onnx").c_str(), nullptr);
  EXPECT_FALSE(pipeline.set_state(GST_STATE_PLAYING));
  EXPECT_THAT(take_messages(GST_ELEMENT_BUS(pipeline.get()), GST_MESSAGE_ERROR),
              ElementsAre(HasSubstr(".absent.onnx")));
  ASSERT_TRUE(pipeline.set_state(GST_STATE_NULL));

  g_object_set(element, "model", good.c_str(), nullptr);
  ASSERT_TRUE(pipeline.set_state(GST_STATE_PAUSED));
  EXPECT_THAT(take_messages(GST_ELEMENT_BUS(pipeline.get()), GST_MESSAGE_INFO),
              ElementsAre(HasSubstr("marker.toml")));
  ASSERT_TRUE(pipeline.set_state(GST_STATE_PLAYING));
  EXPECT_EQ(pipeline.finish(), "");
  EXPECT_EQ(statistic(element, "inferred"), 9U);
}

TEST(Detect, StreamsThatShareAModelAllPrerollAndEnd) {
  std::string launch;
  for (const int frames : {0, 1, 7, 8, 9, 301}) {
    launch += fmt::format(" videotestsrc num-buffers={0} ! video/x-raw,width=64,height=48 ! {1} ! fakesink",
                          frames, detect(fmt::format("name=clip{} batch-size=8", frames)));
  }
  const Pipeline pipeline(launch);
  ASSERT_TRUE(pipeline.set_state(GST_STATE_PLAYING));
  EXPECT_EQ(pipeline.finish(), "");
  for (const unsigned frames : {0, 1, 7, 8, 9, 301}) {
    EXPECT_EQ(statistic(pipeline.named(fmt::format("clip{}", frames).c_str()), "inferred"), frames);
  }
}

}  // namespace
}  // namespace sluice::gst
