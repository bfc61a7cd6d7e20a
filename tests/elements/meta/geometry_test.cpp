// Every kind of result follows stock flips and crops. GStreamer's own moving of the pixels is the oracle.

#include "core/media/results/transform.hpp"
#include "elements/meta/regions.hpp"
#include "tests/elements/fixtures.hpp"

namespace sluice::gst {
namespace {

using testing::ElementsAre;
using Region = GstVideoRegionOfInterestMeta;

std::vector<const Region*> regions_on(const BufferPtr& buffer) {
  std::vector<const Region*> regions;
  gpointer state = nullptr;
  while (const GstMeta* meta = gst_buffer_iterate_meta_filtered(buffer.get(), &state,
                                                                GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE))
    regions.push_back(reinterpret_cast<const Region*>(meta));
  return regions;
}

TEST(Geometry, MasksKeypointsAnglesAndLinesFollowEachFlip) {
  const Video video(96, 64);
  const RotatedBox tilted{48, 32, 60, 20, 30};
  const Keypoint tip = corners_of(tilted)[1];
  const FrameResults given{.objects = {{.box = {0, 0, 96, 64}, .keypoints = {{20, 40}}, .rotated = tilted}},
                           .class_masks = {{"m", {{0, 0, 96, 64}, 3, 2, share<uint8_t>({0, 0, 0, 1, 0, 0})}}},
                           .counts = {{"gate", true, {{0, 20}, {96, 20}}}}};
  const std::vector<Mark> marks{
      {Ink::red, {0, 32, 32, 32}},
      {Ink::blue, {static_cast<int>(tip.x) - 2, static_cast<int>(tip.y) - 2, 5, 5}}};
  for (const std::string direction : {"90r", "180", "90l", "horiz", "vert", "ul-lr", "ur-ll"}) {
    SCOPED_TRACE(direction);
    const Harness harness(detect("classes=white") + " ! videoflip video-direction=" + direction);
    harness.set_video(video);
    BufferPtr in = video.frame(marks);
    set_results(in.get(), given);
    const BufferPtr out = harness.process(std::move(in));
    const FrameResults& results = results_of(out);
    const Mask& mask = results.class_masks.at(0).mask;
    const Video turned(static_cast<int>(mask.area.w), static_cast<int>(mask.area.h));
    const std::vector<uint32_t> colours = turned.colours(out.get());
    const auto ink_at = [&](const Keypoint& point) {
      return Ink{colours.at(static_cast<int>(point.y) * turned.info.width + static_cast<int>(point.x)) &
                 0xffffffU};
    };

    for (int cell = 0; cell < 6; ++cell) {
      const int row = cell / mask.columns;
      EXPECT_EQ(mask.cells->at(cell) == 1,
                ink_at({16.0F + 32 * (cell % mask.columns), 16.0F + 32 * row}) == Ink::red);
    }
    const Object& object = results.objects.at(0);
    const Keypoint& point = object.keypoints.at(0);
    EXPECT_EQ(ink_at(point), Ink::red);
    EXPECT_EQ(std::ranges::count(corners_of(*object.rotated), Ink::blue, ink_at), 1);
    const Keypoint& from = results.counts.at(0).points.at(0);
    const Keypoint& to = results.counts.at(0).points.at(1);
    EXPECT_GT((to.x - from.x) * (point.y - from.y) - (to.y - from.y) * (point.x - from.x), 0)
        << "its side of the line";
  }
}

TEST(Geometry, RegionsFollowACropWithTheirParameters) {
  const Harness harness(detect() + " ! videocrop left=24 top=4");
  const Video video(64, 64);
  harness.set_video(video);
  const BufferPtr out =
      harness.process(video.frame({{Ink::red, {0, 0, 16, 16}}, {Ink::green, {16, 32, 32, 16}}}));
  const auto expected = ElementsAre(IsObject("green", (Rect{0, 28, 24, 16}), 0));
  EXPECT_THAT(results_of(out).objects, expected);
  EXPECT_THAT(objects_of_regions(out.get()), expected);
  EXPECT_EQ(objects_of_regions(out.get()).at(0).label_id, 1);
}

TEST(Geometry, EachOfThousandsOfChildrenFindsItsParentsRegion) {
  std::vector<Object> parents;
  for (int row = 0; row < 50; ++row) {
    for (int column = 0; column < 80; ++column)
      parents.push_back({.label = "car", .box = {2.3F * column, 3.0F * row, 30, 30}});
  }
  const BufferPtr buffer(gst_buffer_new());
  RegionWriter(buffer.get()).add(parents, nullptr);
  RegionWriter children(buffer.get());
  for (const Object& parent : parents) children.add(std::array{Object{.label = "plate"}}, &parent);
  const std::vector<const Region*> regions = regions_on(buffer);
  ASSERT_EQ(regions.size(), 8000U);
  for (size_t index = 0; index < 4000; ++index)
    ASSERT_EQ(regions[4000 + index]->parent_id, regions[index]->id);
}

}  // namespace
}  // namespace sluice::gst
