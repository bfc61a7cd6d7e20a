#include <gtest/gtest.h>

#include <random>

#include "elements/source/live/clocks.hpp"
#include "elements/source/live/jpeg_splitter.hpp"
#include "elements/source/live/key_frame_gate.hpp"
#include "elements/source/live/session.hpp"
#include "elements/source/rate_limit.hpp"

namespace sluice::gst {
namespace {

using namespace std::string_literals;
using Verdict = KeyFrameGate::Verdict;

constexpr Nanoseconds kMillisecond = GST_MSECOND;
constexpr Nanoseconds kFrame = 100 * kMillisecond;
constexpr Nanoseconds kHour = 36'000 * kFrame;

/// Both clocks, as a source uses them when nothing is reordered and the reader keeps up.
struct Clocks {
  Nanoseconds stamp(GstClockTime timestamp, Nanoseconds arrival) {
    const Nanoseconds time = camera.stamp(timestamp, arrival);
    captured = camera.captured(time);
    return output.stamp({time, captured, arrival, held_up});
  }

  CameraClock camera;
  OutputClock output;
  Nanoseconds captured = 0;
  bool held_up = false;
};

TEST(Clocks, StallsAndJitterChangeNeitherSpacingNorCaptureTime) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    Clocks clocks;
    Nanoseconds arrival = 0;
    Nanoseconds last = 0;
    for (int frame = 0; frame < 1000; ++frame) {
      const Nanoseconds sent = frame * kFrame;
      const bool stalls = frame % 300 == 50;
      arrival = std::max(arrival + 1,
                         sent + static_cast<Nanoseconds>(random() % (stalls ? 20'000 : 30)) * kMillisecond);
      const Nanoseconds stamped = clocks.stamp(kHour + sent, arrival);
      if (frame > 0) {
        ASSERT_NEAR(stamped - last, kFrame, kMillisecond) << seed << " " << frame;
      }
      ASSERT_NEAR(clocks.captured, sent, 30 * kMillisecond) << seed << " " << frame;
      ASSERT_GE(clocks.camera.grace(arrival), arrival - clocks.captured);
      last = stamped;
    }
  }
}

TEST(Clocks, AClockThatJumpsStandsStillOrIsAbsentGivesWayToArrival) {
  const std::initializer_list<GstClockTime (*)(int)> cameras{
      [](int frame) -> GstClockTime { return frame * kFrame + (frame < 50 ? 0 : kHour); },
      [](int frame) -> GstClockTime { return frame * kFrame + (frame < 50 ? kHour : 0); },
      [](int frame) -> GstClockTime { return std::min(frame, 50) * kFrame; },
      [](int /*frame*/) -> GstClockTime { return kHour; },
      [](int /*frame*/) -> GstClockTime { return GST_CLOCK_TIME_NONE; },
  };
  for (const auto& timestamp : cameras) {
    Clocks clocks;
    for (int frame = 0; frame < 200; ++frame) {
      const Nanoseconds tolerance = frame == 51 || frame == 52 ? 2 * kFrame : kMillisecond;
      ASSERT_NEAR(clocks.stamp(timestamp(frame), frame * kFrame), frame * kFrame, tolerance) << frame;
    }
  }
}

TEST(Clocks, AClockInTheWrongUnitsIsGivenUp) {
  for (const Nanoseconds step : {kFrame / 90, kFrame / 2, 2 * kFrame}) {
    CameraClock clock;
    Nanoseconds last = 0;
    for (int frame = 0; frame < 300; ++frame) {
      const Nanoseconds time = clock.stamp(frame * step, frame * kFrame);
      if (frame > 60) {
        ASSERT_EQ(time - last, kFrame) << step << " " << frame;
        ASSERT_EQ(clock.captured(time), frame * kFrame) << step << " " << frame;
      }
      last = time;
    }
  }
}

TEST(Clocks, ADayOfDriftDoesNotGather) {
  constexpr Nanoseconds kStep = 10 * kFrame;
  for (const Nanoseconds parts_per_million : {-200, 200}) {
    Clocks clocks;
    Nanoseconds last = -kStep;
    for (Nanoseconds now = 0; now < 24 * kHour; now += kStep) {
      const Nanoseconds stamped = clocks.stamp(now + now / 1'000'000 * parts_per_million, now);
      ASSERT_NEAR(stamped, now, kFrame);
      ASSERT_NEAR(stamped - last, kStep, kMillisecond);
      ASSERT_NEAR(clocks.captured, now, 5 * kMillisecond);
      last = stamped;
    }
  }
}

TEST(Clocks, AFirstBurstKeepsItsSpacingUnlessASinkWaitsForIt) {
  for (const bool waits : {false, true}) {
    Clocks clocks;
    clocks.held_up = waits;
    Nanoseconds stamped = 0;
    for (int frame = 0; frame <= 40; ++frame)
      stamped = clocks.stamp(frame * kFrame, std::max(frame - 30, 0) * kFrame);
    EXPECT_NEAR(stamped, (waits ? 10 : 40) * kFrame, kFrame);
  }
}

TEST(FrameCadence, NoUsualGapIsTakenForSilence) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    const Nanoseconds step =
        (1 + static_cast<Nanoseconds>(random() % 80)) * kFrame / (seed % 2 == 0 ? 1 : 20);
    const int batch = 1 + static_cast<int>(seed % 3);  // frames that arrive together
    FrameCadence rhythm;
    Nanoseconds last = 0;
    for (int frame = 0; frame < 100; ++frame) {
      const Nanoseconds arrival =
          frame / batch * batch * step + static_cast<Nanoseconds>(random() % 50) * step / 100;
      ASSERT_LT(arrival - last, rhythm.silence_limit().value_or(kHour)) << seed << " " << frame;
      last = std::max(last, arrival);
      rhythm.add(frame * step, last);
    }
    EXPECT_LE(rhythm.silence_limit().value_or(kHour), std::max(15 * kFrame, 3 * (batch + 1) * step)) << seed;
  }
}

std::string verdicts(KeyFrameGate& gate, std::initializer_list<std::pair<PictureType, int>> pictures) {
  std::string letters;
  for (const auto& [type, shown] : pictures)
    letters += "dhts"[static_cast<int>(gate.admit(type, shown * kFrame).verdict)];
  return letters;
}

TEST(KeyFrameGate, OpensAtAKeyFrameOrAfterASweep) {
  const PictureType p{};
  const PictureType b{.reference = false};
  KeyFrameGate gate(kHour);
  EXPECT_EQ(verdicts(gate, {{p, 0}, {{.key = true}, 3}, {b, 1}, {b, 2}, {p, 4}}), "dshhs");
  gate.interrupt();
  EXPECT_EQ(verdicts(gate, {{p, 5}, {{.recovery = 2}, 7}, {b, 6}, {p, 8}, {p, 10}, {b, 9}, {p, 11}}),
            "dhhhshs");
}

TEST(KeyFrameGate, AnUnannouncedSweepMustPaintOverTheGrey) {
  const PictureType headers{.headers = true};
  for (const double first_grey : {0.9, 0.0}) {
    KeyFrameGate gate(kHour);
    EXPECT_EQ(verdicts(gate, {{headers, 0}, {{}, 1}, {headers, 2}}), "ddt");
    EXPECT_FALSE(gate.passes_trial(first_grey));
    EXPECT_FALSE(gate.passes_trial(0));  // the sweep is not over
    EXPECT_EQ(verdicts(gate, {{headers, 3}}), "t");
    EXPECT_FALSE(gate.passes_trial(0.3));
    EXPECT_EQ(gate.passes_trial(0), first_grey > 0);
  }
}

TEST(JpegSplitter, FindsWholePicturesHoweverTheBytesAreCut) {
  const std::string thumbnail = "\xFF\xE1\x00\x08\xFF\xD8\xFF\x00\xFF\xD9"s;
  const std::string frame = "\xFF\xC0\x00\x08\x08\x00\x30\x01\x40\x00"s;
  const std::string picture =
      "\xFF\xD8" + thumbnail + frame + "\xFF\xDA\x00\x02scan\xFF\x00\xFF\xD3more\xFF\xFF\xD9"s;
  const std::string stream =
      "--x\r\n\r\n" + picture + "junk\xFF" + picture.substr(0, picture.size() - 5) + picture + picture;
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    JpegSplitter splitter;
    int found = 0;
    for (size_t at = 0, size = 0; at < stream.size(); at += size) {
      size = 1 + random() % 40;
      splitter.add(stream.substr(at, size));
      for (; const auto next = splitter.next(); ++found) {
        EXPECT_EQ(next->bytes, picture);
        EXPECT_EQ(std::pair(next->width, next->height), std::pair(320, 48));
      }
    }
    ASSERT_EQ(found, 3);
  }
}

TEST(JpegSplitter, DropsAPictureThatClaimsGigabytes) {
  JpegSplitter splitter;
  splitter.add("\xFF\xD8\xFF\xC0\x00\x08\x08\x80\x00\x80\x00\x00\xFF\xD9"s);
  EXPECT_FALSE(splitter.next());
}

TEST(Session, SoundSharesTheConnectionThatIsLeft) {
  SourceCounts counts;
  HardwareDecoding hardware(nullptr, "");
  const SourceSettings settings{.uri = "rtsp://127.0.0.1/never-started"};
  Track first(Media::video, settings, counts, hardware, {});
  Track second(Media::video, settings, counts, hardware, {});
  Track sound(Media::audio, settings, counts, hardware, {});
  std::shared_ptr<Session> ended = Session::join(&counts, first);
  const std::shared_ptr<Session> running = Session::join(&counts, second);
  EXPECT_NE(ended, running);
  ended.reset();
  EXPECT_EQ(Session::join(&counts, sound), running);
}

TEST(RateLimit, KeepsTheRateThatIsAsked) {
  for (const auto& [rate, expected] : {std::pair{0.0, 300}, {0.5, 5}, {7.0, 70}, {30.0, 300}, {50.0, 300}}) {
    RateLimit limit(rate);
    int kept = 0;
    for (int frame = 0; frame < 300; ++frame) kept += limit.keeps(frame * 1000 / 30 * kMillisecond) ? 1 : 0;
    EXPECT_EQ(kept, expected) << rate;
  }
}

}  // namespace
}  // namespace sluice::gst
