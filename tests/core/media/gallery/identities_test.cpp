#include "core/media/gallery/identities.hpp"

#include <gtest/gtest.h>

namespace sluice::test {
namespace {

using namespace std::chrono_literals;

class WhoIsWho : public testing::Test {
 protected:
  static Embedding look(double radians) {
    return {static_cast<float>(std::cos(radians)), static_cast<float>(std::sin(radians))};
  }

  /// In a frame of its own.
  Attribute alone(double radians, TrackIdentity* track = nullptr) {
    taken_.clear();
    return beside(radians, track);
  }
  Attribute beside(double radians, TrackIdentity* track = nullptr) {
    return identities_.identify(look(radians), "person", matching_, track, taken_, now_);
  }

  Identities identities_;
  Matching matching_{0.8F, 60s};
  std::vector<int> taken_;
  Identities::Clock::time_point now_;
};

TEST_F(WhoIsWho, TheBestPictureCountsAboveTheThreshold) {
  matching_.remember = 0s;
  EXPECT_EQ(alone(0).text, "unknown");
  identities_.set_known({{"ann", {look(0), look(2)}}, {"bob", {look(0.5)}}});
  EXPECT_EQ(alone(0.2).text, "ann");
  EXPECT_EQ(alone(0.3).text, "bob");
  EXPECT_NEAR(alone(2.1).confidence, std::cos(0.1), 1e-6);
  EXPECT_EQ(alone(1.25).text, "unknown");
  EXPECT_NEAR(alone(1.25).confidence, std::cos(0.75), 1e-6);
}

TEST_F(WhoIsWho, AStrangerIsRememberedForAWhile) {
  EXPECT_EQ(alone(0).text, "person-1");
  EXPECT_EQ(alone(2).text, "person-2");
  now_ += 50s;
  EXPECT_EQ(alone(0.1).text, "person-1");
  EXPECT_EQ(beside(0.1).text, "person-3") << "nobody is twice in one frame";
  now_ += 50s;
  EXPECT_EQ(alone(2).text, "person-4");
}

TEST_F(WhoIsWho, ATrackKeepsItsStrangerAndAddsViews) {
  TrackIdentity track;
  for (int view = 0; view < 4; ++view) EXPECT_EQ(alone(-2, &track).text, "unknown");
  for (const double radians : {0.0, 0.5, 1.0, 3.0}) EXPECT_EQ(alone(radians, &track).text, "person-1");
  EXPECT_EQ(alone(1.4).text, "person-1");
  EXPECT_EQ(alone(3).text, "person-2") << "a view that was unlike all others was not kept";
  EXPECT_EQ(alone(3, &track).text, "person-2") << "the track has moved to someone else";
}

TEST_F(WhoIsWho, ABadViewOfSomeoneKnownMakesNoStranger) {
  identities_.set_known({{"ann", {look(0)}}});
  TrackIdentity track;
  EXPECT_EQ(alone(0, &track).text, "ann");
  for (int view = 0; view < 20; ++view) EXPECT_EQ(alone(2, &track).text, "unknown");
}

}  // namespace
}  // namespace sluice::test
