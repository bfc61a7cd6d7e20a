// sluicetrack and sluicezones in a stream, and our results as GStreamer's own analytics library reads them.

#include <fmt/core.h>

#if SLUICE_ANALYTICS
#define GST_USE_UNSTABLE_API
#include <gst/analytics/analytics.h>
#endif

#include "elements/base/closing_event.hpp"
#include "elements/base/outage_event.hpp"
#include "tests/elements/fixtures.hpp"

namespace sluice::gst {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::string counter(const std::string& keys = "") {
  return fmt::format(
      "sluicetrack ! sluicezones zones=\"zone = [{{name = 'z', points = [[0, 0], [1, 0], [1, 1], [0, "
      "1]]{}}}]\"",
      keys);
}

/// A stream in which another maker's element finds a cat.
class Watched {
 public:
  explicit Watched(bool live) : harness(counter(", dwell = 1"), live) { harness.set_video(video_); }

  /// The events of these frames, and any that came between frames before them.
  std::vector<std::string> show(int first, int end) const {
    std::vector<std::string> events;
    const auto note = [&](const std::vector<ZoneEvent>& list, const char* how) {
      for (const ZoneEvent& event : list)
        events.push_back(fmt::format("{}{} {} {:.2f} ago", how, event.type, event.reason, event.ago));
    };
    while (const EventPtr event{gst_harness_try_pull_event(harness.get())}) {
      if (GstBuffer* carrier = closing_buffer_in(event.get())) {
        note(find_results(carrier)->events, "at once: ");
        note(find_results(carrier)->closed, "closed: ");
      }
    }
    for (int number = first; number < end; ++number) {
      BufferPtr in = video_.frame({}, number);
      gst_buffer_add_video_region_of_interest_meta(in.get(), "cat", 8, 8, 20, 20);
      note(results_of(harness.process(std::move(in))).events, "");
    }
    return events;
  }

  const Harness harness;

 private:
  Video video_{64, 64};
};

TEST(Zones, AnOutageEndsVisitsAtOnceAndTheEndClosesThem) {
  const Watched stream(true);
  EXPECT_THAT(stream.show(0, 5), ElementsAre("zone-enter  0.04 ago"));
  stream.harness.push(outage_event().release());
  EXPECT_THAT(stream.show(30, 35), ElementsAre("at once: zone-leave gap 0.00 ago", "zone-enter  0.04 ago"));
  stream.harness.push(gst_event_new_gap(35 * kFrameTime, 2 * GST_SECOND));
  EXPECT_THAT(stream.show(0, 0), IsEmpty());
  stream.harness.push(gst_event_new_gap(35 * kFrameTime, 20 * GST_SECOND));
  EXPECT_THAT(stream.show(900, 905), ElementsAre("at once: zone-leave gap 0.00 ago", "zone-enter  0.04 ago"));
  stream.harness.push(gst_event_new_eos());
  EXPECT_THAT(stream.show(0, 0), ElementsAre("closed: zone-leave end 0.00 ago"));
}

TEST(Zones, AJumpInTimeEndsVisitsButShedFramesDoNot) {
  const Watched stream(false);
  EXPECT_THAT(stream.show(0, 5), ElementsAre("zone-enter  0.04 ago"));
  EXPECT_THAT(stream.show(254, 260), ElementsAre("zone-leave gap 10.00 ago", "zone-enter  0.04 ago"));
  stream.harness.push(shed_event().release());
  EXPECT_THAT(stream.show(500, 505), IsEmpty()) << "the time between raises no dwell alarm";
  EXPECT_THAT(stream.show(0, 2), ElementsAre("zone-leave gap 0.04 ago", "zone-enter  0.04 ago"));
}

TEST(Zones, AClassThatNoStageGivesIsAnError) {
  const Harness harness(detect("classes=red") + " ! " + counter(", classes = ['red', 'green']"));
  const Video video(64, 64);
  harness.set_video(video);
  harness.push(video.frame({}));
  std::vector<std::string> errors;
  ASSERT_TRUE(eventually([&] { return !(errors = harness.messages(GST_MESSAGE_ERROR)).empty(); }));
  EXPECT_THAT(errors[0], HasSubstr(R"(the zone "z" names the class "green")"));
}

TEST(Track, RegionsFollowMergesAndVotes) {
  const Harness harness("sluicetrack");
  const Video video(128, 128);
  harness.set_video(video);
  const auto process = [&](int number, const std::vector<std::tuple<const char*, Rect, int>>& regions) {
    BufferPtr in = video.frame({}, number);
    int id = 0;
    for (const auto& [label, rect, parent] : regions) {
      auto* region = gst_buffer_add_video_region_of_interest_meta(in.get(), label, rect.x, rect.y, rect.width,
                                                                  rect.height);
      region->id = ++id;
      region->parent_id = parent;
    }
    const BufferPtr out = harness.process(std::move(in));
    std::vector<std::string> found;
    for (int wanted = 1; wanted <= id; ++wanted) {
      if (auto* region = gst_buffer_get_video_region_of_interest_meta_id(out.get(), wanted)) {
        guint64 track = 0;
        if (const GstStructure* tracking = gst_video_region_of_interest_meta_get_param(region, "tracking"))
          gst_structure_get_uint64(tracking, "track", &track);
        found.push_back(
            fmt::format("{} {} in {}", g_quark_to_string(region->roi_type), track, region->parent_id));
      }
    }
    return found;
  };
  const Rect body{10, 10, 80, 40};
  EXPECT_THAT(process(0, {{"car", body, -1}}), ElementsAre("car 1 in -1"));
  EXPECT_THAT(process(1, {{"car", body, -1}, {"truck", {12, 10, 80, 40}, -1}, {"plate", {40, 40, 16, 6}, 2}}),
              ElementsAre("car 1 in -1", "plate 0 in 1"));
  EXPECT_THAT(process(2, {{"truck", body, -1}}), ElementsAre("car 1 in -1"));
}

TEST(Track, WarnsOnceWhenObjectsKeepGettingNoTrack) {
  const Harness harness("sluicetrack");
  const Video video(64, 64);
  harness.set_video(video);
  for (int number = 0; number < 60; ++number) {
    BufferPtr in = video.frame({}, number);
    if (number % 5 == 1) gst_buffer_add_video_region_of_interest_meta(in.get(), "cat", 8, 8, 20, 20);
    ASSERT_TRUE(harness.process(std::move(in)));
  }
  EXPECT_THAT(harness.messages(GST_MESSAGE_WARNING), ElementsAre(HasSubstr("with no track")));
}

#if SLUICE_ANALYTICS

std::string describe(GstAnalyticsMtd entry) {
  const GstAnalyticsMtdType type = gst_analytics_mtd_get_mtd_type(&entry);
  int x = 0;
  int y = 0;
  if (type == gst_analytics_od_mtd_get_mtd_type()) {
    int w = 0;
    int h = 0;
    float confidence = 0;
    gst_analytics_od_mtd_get_location(&entry, &x, &y, &w, &h, &confidence);
    return fmt::format("{} {} at {},{} {}x{}", g_quark_to_string(gst_analytics_od_mtd_get_obj_type(&entry)),
                       confidence, x, y, w, h);
  }
  if (type == gst_analytics_tracking_mtd_get_mtd_type()) {
    guint64 id = 0;
    GstClockTime first = 0;
    GstClockTime last = 0;
    gboolean lost = FALSE;
    gst_analytics_tracking_mtd_get_info(&entry, &id, &first, &last, &lost);
    return fmt::format("track {}", id);
  }
#if GST_CHECK_VERSION(1, 26, 0)
  if (type == gst_analytics_segmentation_mtd_get_mtd_type()) {
    guint w = 0;
    guint h = 0;
    const BufferPtr mask(gst_analytics_segmentation_mtd_get_mask(&entry, &x, &y, &w, &h));
    std::array<uint8_t, 2> cells{};
    gst_buffer_extract(mask.get(), 0, cells.data(), cells.size());
    return fmt::format("mask [{} {}] at {},{} {}x{}", cells[0], cells[1], x, y, w, h);
  }
#endif
  std::string text = "classes";
  for (gsize index = 0; index < gst_analytics_cls_mtd_get_length(&entry); ++index) {
    text += fmt::format(" {} {}", g_quark_to_string(gst_analytics_cls_mtd_get_quark(&entry, index)),
                        gst_analytics_cls_mtd_get_level(&entry, index));
  }
  return text;
}

/// Each entry, with those that it contains or relates to.
std::vector<std::string> entries_of(const BufferPtr& buffer) {
  GstAnalyticsRelationMeta* meta = gst_buffer_get_analytics_relation_meta(buffer.get());
  std::vector<std::string> entries;
  const auto count = meta != nullptr ? static_cast<guint>(gst_analytics_relation_get_length(meta)) : 0;
  for (guint id = 0; id < count; ++id) {
    std::string& text = entries.emplace_back(describe({id, meta}));
    for (guint other = 0; other < count; ++other) {
      const GstAnalyticsRelTypes relation = gst_analytics_relation_meta_get_relation(meta, id, other);
      if ((relation & GST_ANALYTICS_REL_TYPE_CONTAIN) != 0) text += fmt::format(" has {}", other);
      if ((relation & GST_ANALYTICS_REL_TYPE_RELATE_TO) != 0) text += fmt::format(" with {}", other);
    }
  }
  return entries;
}

TEST(Analytics, ACascadeAndItsTracksAreListedOnceAfterOtherMakersEntries) {
  const Harness harness(
      detect("classes=red") + " ! " + detect("object-class=red classes=green") +
      " ! videoscale add-borders=false ! video/x-raw,width=128,height=64 ! sluicetrack ! sluiceoverlay");
  const Video video(256, 128);
  harness.set_video(video);
  BufferPtr in = video.frame({{Ink::red, {32, 16, 128, 96}}, {Ink::green, {64, 40, 32, 24}}});
  GstAnalyticsClsMtd theirs{};
  gst_analytics_relation_meta_add_one_cls_mtd(gst_buffer_add_analytics_relation_meta(in.get()), 0.5F,
                                              g_quark_from_string("night"), &theirs);
  const BufferPtr held(gst_buffer_ref(in.get()));
  EXPECT_THAT(entries_of(harness.process(std::move(in))),
              ElementsAre("classes night 0.5", "red 1 at 16,8 64x48 has 2 with 3", "green 1 at 32,20 16x12",
                          "track 1"));
  EXPECT_THAT(entries_of(held), ElementsAre("classes night 0.5"));
}

TEST(Analytics, LabelsBecomeClassifications) {
  const BufferPtr buffer(gst_buffer_new());
  FrameResults results{{{"car", 2, 0.75F, {1, 2, 3, 4}}}};
  set_results(buffer.get(), results);
  results.objects[0].attributes = {{"colour", Attribute::Kind::label, "red", 3, 0.5F, {{"blue", 1, 0.25F}}},
                                   {"plate", Attribute::Kind::text, "AB 123"}};
  results.attributes = {{"scene", Attribute::Kind::label, "street", 0, 1}};
  set_results(buffer.get(), results);
  set_results(buffer.get(), results);
  EXPECT_THAT(entries_of(buffer),
              ElementsAre("car 0.75 at 1,2 3x4 with 1", "classes red 0.5 blue 0.25", "classes street 1"));
}

#if GST_CHECK_VERSION(1, 26, 0)

TEST(Analytics, MasksRotationsAndTensorsOutliveTheirBuffer) {
  BufferPtr buffer(gst_buffer_new());
  const Mask mask{{10, 20, 30, 40}, 2, 1, share<uint8_t>({1, 200})};
  const FrameResults results{
      .objects = {{.label = "ship", .rotated = RotatedBox{50, 50, 40, 10, -90}, .mask = mask}},
      .class_masks = {{"scene", mask, share<std::string>({"sky", "sea"})}},
      .tensors = {{"logits", "i16", {1, 2}, share(std::vector(4, std::byte{1}))}}};
  set_results(buffer.get(), results);
  set_results(buffer.get(), results);
  buffer.reset(gst_buffer_copy(buffer.get()));
  EXPECT_THAT(entries_of(buffer), ElementsAre("ship 0 at 45,30 10x40 with 1", "mask [0 1] at 10,20 30x40",
                                              "mask [1 200] at 10,20 30x40 with 3", "classes sea -1 200 -1"));
  GstTensorMeta* meta = gst_buffer_get_tensor_meta(buffer.get());
  ASSERT_TRUE(meta != nullptr && meta->num_tensors == 1);
  const GstTensor* tensor = gst_tensor_meta_get(meta, 0);
  EXPECT_STREQ(g_quark_to_string(tensor->id), "logits");
  EXPECT_EQ(tensor->data_type, GST_TENSOR_DATA_TYPE_INT16);
  EXPECT_THAT(std::vector(tensor->dims, tensor->dims + tensor->num_dims), ElementsAre(1, 2));
  EXPECT_EQ(gst_buffer_memcmp(tensor->data, 0, "\1\1\1\1", 4), 0);
}

#endif

#if GST_CHECK_VERSION(1, 28, 0)

TEST(Analytics, BothMetasFollowAScalersBorders) {
  const Harness harness(
      detect() + " ! videoscale ! capsfilter caps=video/x-raw,width=128,height=128,pixel-aspect-ratio=1/1");
  const Video video(256, 128);
  harness.set_video(video);
  const BufferPtr out = harness.process(video.frame({{Ink::red, {32, 16, 128, 96}}}));
  EXPECT_THAT(results_of(out).objects, ElementsAre(IsObject("red", Rect{16, 40, 64, 48}, 0.01F)));
  EXPECT_THAT(entries_of(out), ElementsAre("red 1 at 16,40 64x48"));
}

#endif

#endif

}  // namespace
}  // namespace sluice::gst
