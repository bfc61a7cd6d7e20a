// Our results, read through GStreamer's own analytics library. Built only where that exists.

#if SLUICE_ANALYTICS

#define GST_USE_UNSTABLE_API
#include <fmt/core.h>
#include <gst/analytics/analytics.h>

#include "tests/elements/fixtures.hpp"

namespace sluice::gst {
namespace {

using ::testing::ElementsAre;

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

}  // namespace
}  // namespace sluice::gst

#endif
