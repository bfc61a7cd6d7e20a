#include "tests/elements/fixtures.hpp"

namespace sluice::gst {
namespace {

/// Track 1 walks to the right in a picture of 200x100, by 4 pixels a frame, with its foot at (10 + 4 * frame,
/// 60).
class Walk {
 public:
  explicit Walk(const std::string& launch) : harness(launch) { resize(1); }

  void resize(int scale) {
    scale_ = scale;
    harness.set_video(video());
  }

  /// Plays these many frames more, with the other objects in each.
  Walk& go(int frames, const std::vector<Object>& others = {}) {
    for (const int end = frame_ + frames; frame_ < end; ++frame_) {
      const auto scale = static_cast<float>(scale_);
      FrameResults results{others};
      results.objects.push_back(
          {.label = "person", .box = {4 * frame_ * scale, 30 * scale, 20 * scale, 30 * scale}, .track = 1});
      BufferPtr in = video().frame({}, frame_);
      if (!timed) in->pts = GST_CLOCK_TIME_NONE;
      set_results(in.get(), results);
      last_ = harness.process(std::move(in));
    }
    return *this;
  }

  /// Whether the last frame has a line at the height of the foot, `x` from the left of the unscaled picture.
  [[nodiscard]] bool has_trail_at(int x) const {
    const std::vector<uint32_t> colours = video().colours(last_.get());
    const auto green = [&](int y) { return colours[(y * 200 + x) * scale_] >> 8 & 255; };
    return std::max(green(60 * scale_), green(60 * scale_ - 1)) > 100;
  }

  Harness harness;
  bool timed = true;

 private:
  [[nodiscard]] Video video() const { return {200 * scale_, 100 * scale_}; }

  int scale_ = 1;
  int frame_ = 0;
  BufferPtr last_;
};

TEST(Trails, AreDrawnByDefaultAndCanBeTurnedOff) {
  EXPECT_TRUE(Walk("sluiceoverlay").go(20).has_trail_at(30));
  EXPECT_FALSE(Walk("sluiceoverlay trail-length=0").go(20).has_trail_at(30));
  EXPECT_FALSE(Walk("sluiceoverlay draw=boxes,captions").go(20).has_trail_at(30));
}

TEST(Trails, ReachBackForTheirSecondsEvenWithoutTimestamps) {
  for (const bool timed : {true, false}) {
    Walk walk("sluiceoverlay draw=trails trail-length=0.4");
    walk.timed = timed;
    walk.go(31);
    EXPECT_TRUE(walk.has_trail_at(128) && walk.has_trail_at(100));
    EXPECT_FALSE(walk.has_trail_at(84) || walk.has_trail_at(136));
  }
}

TEST(Trails, BeginAnewAfterAFlush) {
  Walk walk("sluiceoverlay draw=trails");
  walk.go(20).harness.flush();
  EXPECT_TRUE(walk.go(10).has_trail_at(110));
  EXPECT_FALSE(walk.has_trail_at(70));
}

TEST(Trails, FollowAChangeOfSize) {
  Walk walk("sluiceoverlay draw=trails");
  walk.go(20).resize(2);
  EXPECT_TRUE(walk.go(1).has_trail_at(14) && walk.has_trail_at(70));
  EXPECT_FALSE(walk.has_trail_at(7));
}

TEST(Trails, NeitherCrossNorBetrayWhatIsBlurred) {
  Walk passer("sluiceoverlay draw=trails blur=plate");
  passer.go(40, {{.label = "plate", .box = {60, 30, 60, 60}}});
  EXPECT_TRUE(passer.has_trail_at(30) && passer.has_trail_at(150));
  EXPECT_FALSE(passer.has_trail_at(90));
  EXPECT_FALSE(Walk("sluiceoverlay draw=trails blur=person").go(40).has_trail_at(30));
  EXPECT_FALSE(Walk("sluiceoverlay draw=trails keep=plate").go(40).has_trail_at(30));
}

}  // namespace
}  // namespace sluice::gst
