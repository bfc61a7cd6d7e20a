#include "core/media/changes/tolerance_map.hpp"

#include <gtest/gtest.h>

namespace sluice::test {
namespace {

constexpr int kSide = 160;
constexpr int kColumns = Changes::cells(kSide);
constexpr Box kSmall{64, 64, 32, 32};

/// Whether an object is followed into the noise, after moving through pictures that each took `work`.
bool is_watched(const Object& object, double work, ToleranceMap tolerances = {}) {
  const Sampling picture{{kSide, kSide}, {0, 0, kSide, kSide}, {0, 0, kSide, kSide}};
  Changes changes;
  changes.motion.assign(size_t{kColumns} * kColumns, 2);
  for (int frame = 0; frame < 10; ++frame) {
    tolerances.update({object}, picture, kColumns, changes);
    tolerances.spend(work);
  }
  return changes.tolerance_scale[kColumns / 2 * kColumns + kColumns / 2] <=
         changes.tolerance_scale_into_noise;
}

TEST(ToleranceMap, ACheapStreamWatchesWhatTheModelIsUnsureOf) {
  for (const float score : {0.06F, 0.6F}) {
    EXPECT_TRUE(is_watched({.confidence = score, .box = kSmall}, 0.02));
    EXPECT_FALSE(is_watched({.confidence = score, .box = kSmall}, 0.2));
  }
  EXPECT_FALSE(is_watched({.confidence = 0.9F, .box = kSmall}, 0.02));
  EXPECT_FALSE(is_watched({.confidence = 0.06F, .box = {0, 0, kSide, kSide}}, 0.02));
}

TEST(ToleranceMap, ALongPastIsSoonForgotten) {
  ToleranceMap idle;
  ToleranceMap busy;
  for (int frame = 0; frame < 100'000; ++frame) {
    idle.spend(0);
    busy.spend(1);
  }
  const Object unsure{.confidence = 0.6F, .box = kSmall};
  EXPECT_FALSE(is_watched(unsure, 0.5, idle));
  for (int frame = 0; frame < 20; ++frame) busy.spend(0);
  EXPECT_TRUE(is_watched(unsure, 0, busy));
}

}  // namespace
}  // namespace sluice::test
