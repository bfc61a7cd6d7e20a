// Results that an app makes or changes.

#include <gst/video/video.h>
#include <sluice/meta.h>

#include <cstring>

#include "app.hpp"

namespace app {
namespace {

TEST(Library, AddsResultsThroughTheCApi) {
  register_elements();
  g_autoptr(GstBuffer) buffer = gst_buffer_new();
  EXPECT_EQ(sluice_buffer_get_results(buffer), nullptr);
  gst_buffer_add_video_region_of_interest_meta(buffer, "foreign", 1, 2, 3, 4)->id = 5;
  g_autoptr(SluiceObject) object = sluice_object_new("wheel", 3, 0.5F, 1, 2, 1, 1);
  sluice_object_add_keypoint(object, 1, 2, 1);
  sluice_object_add_keypoint_3d(object, 1, 2, -3, 1);
  g_autoptr(SluiceResults) additions = sluice_results_new();
  sluice_results_add_object(additions, object);
  ASSERT_TRUE(sluice_buffer_add_results(buffer, additions, 0, nullptr));
  EXPECT_EQ(gst_buffer_get_video_region_of_interest_meta_id(buffer, 6)->parent_id, 5);

  const auto refusal = [&](int parent) {
    g_autoptr(GError) error = nullptr;
    return sluice_buffer_add_results(buffer, additions, parent, &error) != FALSE
               ? ""
               : std::string(error->message);
  };
  EXPECT_THAT(refusal(1), HasSubstr("none of index 1"));
  gst_buffer_ref(buffer);
  EXPECT_THAT(refusal(-1), HasSubstr("not writable"));
  gst_buffer_unref(buffer);
  sluice_object_add_keypoint(object, NAN, 0, 1);
  sluice_results_add_object(additions, object);
  EXPECT_THAT(refusal(-1), HasSubstr("not a keypoint"));

  const std::vector<Object> objects = results_of(buffer).at(0).objects();
  ASSERT_THAT(objects, ElementsAre(Property(&Object::label, "foreign")));
  EXPECT_THAT(objects[0].children(), ElementsAre(Property(&Object::label_id, 3)));
  EXPECT_THAT(objects[0].children().at(0).keypoints_z(), ElementsAre(std::nullopt, -3.0F));
}

// For the sanitizers.
TEST(Library, LetsTheAppChangeResultsAndSeeFrames) {
  Pipeline pipeline("appsrc ! " + detector("! identity ! sluicetrack ! sluiceoverlay draw=boxes ! appsink"));
  pipeline.keep_frames();
  pipeline.add_stage("identity", [](const Results& results) {
    EXPECT_THAT(results, ShowsRedAt(4));
    return results.with_objects({Object("mine", 7, 0.9F, {40, 40, 16, 16})});
  });
  pipeline.start();
  pipeline.push(red_at(4), 1.5);
  const Results results = pipeline.next().value();
  EXPECT_THAT(results, Shows("mine", 40, 40, 16));
  EXPECT_EQ(pipeline.position(), 1.5);
  const Tensor drawn = results.frame().value().rgb();
  const Tensor again = draw(red_at(4), results, {{"draw", "boxes"}});
  EXPECT_EQ(std::memcmp(drawn.data, again.data, drawn.size()), 0);
  EXPECT_NE(std::memcmp(drawn.data, red_pixels(4)->data(), drawn.size()), 0);
  for (int frame = 0; frame < 20; ++frame) pipeline.push(red_at(4), 2 + 0.1 * frame);
  pipeline.finish();
  EXPECT_FALSE(pipeline.poll());
}

TEST(Library, ReplacesTheResultsAndRegionsOfABuffer) {
  register_elements();
  GstBuffer* buffer = gst_buffer_new();
  const Object found("a", 0, 1, {1, 2, 3, 4});
  replace_results(buffer, Results(64, 64).with_objects({found, found.with_label("b", 1)}));
  replace_results(buffer, results_of(buffer).at(0).with_objects({found.with_track(5)}));
  EXPECT_EQ(gst_buffer_get_n_meta(buffer, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE), 1U);
  EXPECT_EQ(results_of(buffer).at(0).objects().at(0).track(), 5U);
  gst_buffer_unref(buffer);
}

TEST(Library, TracksAndCountsPicturesFromFiles) {
  const Folder folder;
  const Analyser analyser(marker());
  Tracker tracker;
  Zones zones(Options{{"zones", "[[line]]\nname = 'middle'\npoints = [[0.5, 1], [0.5, 0]]"}});
  uint64_t crossings = 0;
  for (int x = 0; x < 48; x += 3) {
    const Frame frame = read_picture(folder.write("a.png", encode_picture(red_at(x), "png")));
    crossings =
        zones.update(tracker.update(analyser.run(frame), x / 30.0, frame), x / 30.0).counts().at(0).in;
  }
  EXPECT_EQ(crossings, 1U);
  EXPECT_THAT([] { read_picture("absent.png"); },
              Throws<sluice::Error>(Property(&sluice::Error::cause, Cause::not_found)));
}

}  // namespace
}  // namespace app
