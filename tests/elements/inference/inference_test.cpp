// What all inference elements share beyond one frame: reuse along tracks, and changing the model.

#include <future>

#include "tests/elements/fixtures.hpp"

namespace sluice::gst {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

const Rect kInside{8, 8, 16, 16};

/// A tracked car that moves right, and holds a mark of the given colour.
BufferPtr car(const Video& video, int number, Ink ink, uint64_t track) {
  const int x = 4 * number;
  BufferPtr buffer =
      writable(video.frame({{ink, {x + kInside.x, kInside.y, kInside.width, kInside.height}}}, number));
  set_results(buffer.get(), {{{.label = "car", .box = {static_cast<float>(x), 0, 64, 64}, .track = track}}});
  return buffer;
}

/// The initial of the colour reported inside the car on each frame, or '-'. The mark is red on the first
/// frame, then green, blue, white and so on.
std::string colours_seen(const Harness& harness, const std::vector<uint64_t>& tracks) {
  constexpr std::array kInks{Ink::red, Ink::green, Ink::blue, Ink::white};
  const Video video(128, 64);
  harness.set_video(video);
  for (size_t number = 0; number < tracks.size(); ++number) {
    harness.push(car(video, static_cast<int>(number), kInks[number % 4], tracks[number]));
  }
  std::string seen;
  for (int number = 0; number < std::ssize(tracks); ++number) {
    const BufferPtr buffer = harness.pull();
    const std::vector<Object>& marks = results_of(buffer).objects.at(0).children;
    seen += marks.empty() ? '-' : marks[0].label[0];
    if (marks.empty()) continue;
    EXPECT_THAT(marks, ElementsAre(IsObject(marks[0].label, Rect{4 * number + 8, 8, 16, 16}, 0.01F)));
  }
  return seen;
}

std::string colours_seen(const std::string& properties, const std::vector<uint64_t>& tracks) {
  return colours_seen(Harness(detect("object-class=car " + properties)), tracks);
}

TEST(Reuse, ResultsMoveWithTheirTrackUntilTheyAreDue) {
  const std::vector<uint64_t> one(7, 5);
  EXPECT_EQ(colours_seen("", one), "rgbwrgb");
  EXPECT_EQ(colours_seen("reclassify-interval=3", one), "rrrwwwb");
  EXPECT_EQ(colours_seen("reclassify-interval=3 batch-size=2 batch-timeout=1", one), "rrrwwwb");
  EXPECT_EQ(colours_seen("reclassify-interval=0", {5, 5, 6, 6, 5}), "rrbbr");
  EXPECT_EQ(colours_seen("reclassify-interval=0", {0, 0, 0}), "rgb");
}

TEST(Reuse, ASkippedFrameGetsTheLastResultsOfItsTracks) {
  EXPECT_EQ(colours_seen("inference-interval=3", {5, 5, 6, 6, 6, 0}), "rr-ww-");
}

TEST(Reuse, AFlushForgetsTheTracks) {
  const Harness harness(detect("object-class=car reclassify-interval=0"));
  EXPECT_EQ(colours_seen(harness, {4, 5}), "rg");
  harness.flush();
  EXPECT_EQ(colours_seen(harness, {5, 4}), "rg");
}

class Swap : public ::testing::Test {
 protected:
  void SetUp() override { harness.set_video(video); }

  void set_model(const std::string& path) const { g_object_set(element, "model", path.c_str(), nullptr); }

  [[nodiscard]] std::string model() const {
    gchar* path = nullptr;
    g_object_get(element, "model", &path, nullptr);
    return take_string(path);
  }

  void push(int first, int count) const {
    for (int number = first; number < first + count; ++number) {
      ASSERT_EQ(harness.push(video.frame({{Ink::red, kInside}, {Ink::blue, {40, 40, 8, 8}}}, number)),
                GST_FLOW_OK);
    }
  }

  /// How many objects each frame has: 2 from the first model, 1 from the other.
  [[nodiscard]] std::string pull(int first, int count) const {
    std::string counts;
    for (int number = first; number < first + count; ++number) {
      const BufferPtr buffer = harness.pull();
      EXPECT_EQ(buffer->pts, number * kFrameTime);
      counts += std::to_string(results_of(buffer).objects.size());
    }
    return counts;
  }

  Video video{64, 64};
  /// Frames wait for a batch, so some are always in flight.
  Harness harness{detect("batch-size=4 batch-timeout=60000")};
  GstElement* element = harness.element("sluicedetect");
  std::string marker = model();
  std::string blind_to_blue = marker.substr(0, marker.rfind('/')) + "/nan.onnx";
};

TEST_F(Swap, TheNextFrameIsTheNewModelsAndNoneIsLost) {
  push(0, 3);
  set_model(blind_to_blue);
  push(3, 5);
  set_model(marker);
  push(8, 1);
  harness.push(gst_event_new_eos());
  EXPECT_EQ(pull(0, 9), "222111112");
  EXPECT_EQ(statistic(element, "inferred"), 9);
}

TEST_F(Swap, ABadModelLeavesTheOldOneRunning) {
  push(0, 2);
  set_model(marker + ".missing");
  EXPECT_THAT(harness.messages(GST_MESSAGE_WARNING),
              ElementsAre(AllOf(HasSubstr("marker.onnx.missing"), HasSubstr("goes on running"))));
  g_object_set(element, "classes", "purple", nullptr);
  set_model(blind_to_blue);
  EXPECT_EQ(model(), marker);
  push(2, 2);
  EXPECT_EQ(pull(0, 4), "2222");
  EXPECT_THAT(harness.messages(GST_MESSAGE_ERROR), IsEmpty());
}

TEST_F(Swap, AnotherThreadMaySwapAtAnyMoment) {
  auto swaps = std::async(std::launch::async, [&] {
    for (int turn = 0; turn < 6; ++turn) set_model(turn % 2 == 0 ? blind_to_blue : marker);
  });
  int frames = 0;
  while (swaps.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) push(frames++, 1);
  push(frames++, 1);
  harness.push(gst_event_new_eos());
  EXPECT_THAT(pull(0, frames), ::testing::MatchesRegex("[12]*2"));
}

}  // namespace
}  // namespace sluice::gst
