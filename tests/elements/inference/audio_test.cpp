// The audio elements between test pads. The model "level" scores each 100 samples with half its last score
// plus half their mean, so its state shows. The model "mirror" gives back the spectra that it gets.

#include <fmt/core.h>

#include <cmath>
#include <numeric>
#include <random>
#include <thread>

#include "core/media/records/record_order.hpp"
#include "elements/meta/audio_meta.hpp"
#include "tests/elements/fixtures.hpp"

namespace sluice::gst {
namespace {

using namespace std::chrono_literals;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pointwise;
using Samples = std::vector<float>;

constexpr GstClockTime kSample = GST_SECOND / 1000;

Samples noise(size_t count, unsigned seed = 0) {
  std::mt19937 random(seed);
  Samples samples(count);
  for (float& sample : samples) sample = std::uniform_real_distribution<float>(0, 1)(random);
  return samples;
}

/// What "level" makes of unbroken audio.
Samples levels_of(const Samples& samples) {
  Samples levels;
  for (auto start = samples.begin(); samples.end() - start >= 100; start += 100)
    levels.push_back((levels.empty() ? 0 : levels.back() / 2) +
                     std::accumulate(start, start + 100, 0.0F) / 200);
  return levels;
}

/// An element at 1,000 samples a second.
struct Line {
  explicit Line(const std::string& model = "level", bool live = false, const std::string& properties = "")
      : harness(fmt::format(R"(sluiceaudio{} model="{}" {})", model == "mirror" ? "filter" : "detect",
                            model_path(model), properties),
                live) {
    gst_harness_set_src_caps_str(harness.get(),
                                 "audio/x-raw,format=F32LE,layout=interleaved,channels=1,rate=1000");
  }

  /// In buffers of `size` samples, from sample `position` on.
  void play(const Samples& samples, size_t size, guint flags = 0) {
    for (size_t start = 0; start < samples.size(); start += size) {
      const size_t count = std::min(size, samples.size() - start);
      BufferPtr buffer(gst_buffer_new_memdup(&samples[start], count * sizeof(float)));
      buffer->pts = position * kSample;
      buffer->duration = count * kSample;
      GST_BUFFER_FLAG_SET(buffer.get(), std::exchange(flags, 0));
      position += count;
      ASSERT_EQ(harness.push(std::move(buffer)), GST_FLOW_OK);
    }
  }

  /// Waits until all that was pushed has come out, and takes it.
  void collect() {
    const QueryPtr drain(gst_query_new_drain());
    gst_pad_peer_query(harness.get()->srcpad, drain.get());
    while (GstBuffer* buffer = gst_harness_try_pull(harness.get())) {
      buffers.emplace_back(buffer);
      const size_t known = heard.size();
      heard.resize(known + gst_buffer_get_size(buffer) / sizeof(float));
      if (heard.size() > known) gst_buffer_extract(buffer, 0, &heard[known], gst_buffer_get_size(buffer));
      const AudioResults* results = find_audio_results(buffer);
      for (const AudioWindow& window : results != nullptr ? results->windows : std::vector<AudioWindow>()) {
        for (const Guess& guess : window.scores) scores.push_back(guess.confidence);
        if (!window.scores.empty()) starts.push_back(window.start);
        for (const AudioEvent& event : window.events) events.insert(events.end(), {event.start, event.end});
      }
    }
  }

  void end() {
    EXPECT_TRUE(harness.push(gst_event_new_eos()));
    collect();
  }

  /// Forgets all that came before.
  void flush() {
    harness.flush();
    while (const BufferPtr stale{gst_harness_try_pull(harness.get())}) {
    }
    position = 0;
  }

  Harness harness;
  uint64_t position = 0;
  std::vector<BufferPtr> buffers;
  Samples heard;
  Samples scores;
  std::vector<double> starts;
  std::vector<double> events;  ///< each one's start and end
};

TEST(Audio, ScoresAndTimesDoNotDependOnTheBuffers) {
  const Samples samples = noise(1050);
  for (const size_t size : {1, 7, 100, 441, 4096}) {
    Line line;
    line.position = 2000;
    line.play(samples, size);
    line.end();
    EXPECT_THAT(line.scores, Pointwise(FloatNear(1e-5), levels_of(samples)));
    EXPECT_THAT(line.starts, Pointwise(DoubleNear(1e-9), {2.0, 2.1, 2.2, 2.3, 2.4, 2.5, 2.6, 2.7, 2.8, 2.9}));
    EXPECT_THAT(line.events, Pointwise(DoubleNear(1e-9), {2.1, 3.05}));
    EXPECT_EQ(line.heard, samples);
  }
}

TEST(Audio, SaturationsOnTheLowPowerDeviceAreCountedAndWarnedOfOnce) {
  Line line("level", false, "device=lowpower scale-factor=16384");
  const Samples samples = noise(300);
  line.play(samples, 100);
  line.collect();
  GstElement* element = line.harness.element("sluiceaudiodetect");
  EXPECT_THAT(line.scores, Pointwise(FloatNear(1e-3), levels_of(samples)));
  EXPECT_EQ(statistic(element, "saturations"), 0);
  Samples loud(200);
  loud[7] = loud[8] = loud[150] = 2.5F;
  line.play(loud, 100);
  line.collect();
  EXPECT_EQ(statistic(element, "saturations"), 3);
  EXPECT_THAT(line.harness.messages(GST_MESSAGE_WARNING), ElementsAre(HasSubstr("did not fit 16 bits")));
}

TEST(Audio, EachKindOfBreakClosesEventsAndResetsTheState) {
  const Samples loud(250, 0.5F);
  Line line;
  line.play(loud, 50);
  line.position = 1000;
  line.play(loud, 50);
  line.play(loud, 50, GST_BUFFER_FLAG_DISCONT);
  EXPECT_TRUE(line.harness.push(gst_event_new_gap(1500 * kSample, 10 * kSample)));
  line.collect();
  EXPECT_EQ(line.events.size(), 6U);
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  segment.time = 60 * GST_SECOND;
  line.position = 1510;
  line.play(loud, 50);
  EXPECT_TRUE(line.harness.push(gst_event_new_segment(&segment)));
  line.play(loud, 50);
  line.end();
  EXPECT_THAT(line.scores, ElementsAre(0.25, 0.375, 0.25, 0.375, 0.25, 0.375, 0.25, 0.375, 0.25, 0.375));
  EXPECT_THAT(line.events,
              Pointwise(DoubleNear(1e-9), {0.1, 0.25, 1.1, 1.25, 1.35, 1.5, 1.61, 1.76, 61.86, 62.01}));
}

TEST(Audio, TimesAreStreamTimesAtAnyAppliedRate) {
  for (const double applied_rate : {2.0, 0.5, -1.5}) {
    GstSegment segment;
    gst_segment_init(&segment, GST_FORMAT_TIME);
    segment.applied_rate = applied_rate;
    segment.start = GST_SECOND;
    segment.stop = 9 * GST_SECOND;
    segment.time = 60 * GST_SECOND;
    const auto time_of = [&](uint64_t sample) {
      return static_cast<double>(gst_segment_to_stream_time(&segment, GST_FORMAT_TIME, sample * kSample)) /
             GST_SECOND;
    };
    const auto earlier = [&](uint64_t one, uint64_t other) { return std::min(time_of(one), time_of(other)); };
    Line line;
    EXPECT_TRUE(line.harness.push(gst_event_new_segment(&segment)));
    line.position = 3000;
    line.play(Samples(250, 0.5F), 50);
    line.end();
    EXPECT_THAT(line.starts, Pointwise(DoubleNear(1e-8), {earlier(3000, 3100), earlier(3100, 3200)}));
    EXPECT_THAT(line.events,
                Pointwise(DoubleNear(1e-8), {earlier(3100, 3250), std::max(time_of(3100), time_of(3250))}));
  }
}

TEST(Audio, JitterIsIgnoredAndDriftIsFollowed) {
  const Samples samples = noise(1000);
  Line line;
  for (auto start = samples.begin(); start != samples.end(); start += 100) {
    line.play({start, start + 100}, 100);
    line.position += 5;
  }
  line.end();
  EXPECT_THAT(line.scores, Pointwise(FloatNear(1e-5), levels_of(samples)));
  EXPECT_THAT(line.starts,
              Pointwise(DoubleNear(1e-9), {0.0, 0.1, 0.2, 0.3, 0.4, 0.505, 0.61, 0.715, 0.82, 0.925}));
}

TEST(Audio, EightStreamsEachEqualTheirSoloRunWhileOthersJoinLeaveAndFlush) {
  std::vector<std::jthread> threads;
  for (unsigned stream = 0; stream < 8; ++stream) {
    threads.emplace_back([stream] {
      std::mt19937 random(stream);
      for (unsigned visit = 0; visit < 3; ++visit) {
        Line line("level", stream % 2 == 0);
        for (auto flushes = random() % 3; flushes > 0; --flushes) {
          line.play(noise(random() % 700), 130);
          line.flush();
        }
        const Samples samples = noise(2000, 10 * stream + visit);
        line.play(samples, 20 + random() % 300);
        line.end();
        EXPECT_THAT(line.scores, Pointwise(FloatNear(1e-5), levels_of(samples)));
      }
    });
  }
}

TEST(Audio, NonFiniteNumbersDoNotStayInTheState) {
  Line line;
  line.play(Samples(100, NAN), 100);
  line.play(Samples(100, 3e38F), 100);
  line.collect();
  line.play(Samples(100, 0.5F), 100);
  line.end();
  EXPECT_THAT(line.scores, ElementsAre(0, 0.25));
  EXPECT_THAT(line.harness.messages(GST_MESSAGE_WARNING),
              ElementsAre(HasSubstr("The audio has NaN"), HasSubstr("The model gave NaN")));
}

TEST(Audio, AFilterKeepsEveryBufferAndItsTimes) {
  const Samples samples = noise(301);
  for (const size_t size : {1, 16, 45, 1000}) {
    Line line("mirror");
    line.play(noise(40, 1), size);
    line.flush();
    line.play(samples, size);
    line.position = 5000;
    line.play(samples, size, GST_BUFFER_FLAG_DISCONT);
    line.end();
    const size_t count = (samples.size() + size - 1) / size;
    ASSERT_EQ(line.buffers.size(), 2 * count);
    for (size_t i = 0; i < 2 * count; ++i) {
      const GstBuffer* buffer = line.buffers[i].get();
      EXPECT_EQ(buffer->pts, (i / count * 5000 + i % count * size) * kSample);
      EXPECT_EQ(buffer->duration, std::min(size, samples.size() - i % count * size) * kSample);
    }
    EXPECT_TRUE(GST_BUFFER_IS_DISCONT(line.buffers[count].get()));
    Samples twice = samples;
    twice.insert(twice.end(), samples.begin(), samples.end());
    EXPECT_THAT(line.heard, Pointwise(FloatNear(1e-5), twice));
  }
}

TEST(Audio, AFilterReportsAtLeastTheLatencyThatItHas) {
  for (const size_t size : {1, 10, 100}) {
    Line line("mirror", true);
    EXPECT_EQ(gst_harness_query_latency(line.harness.get()), 31 * kSample + 5 * GST_MSECOND);
    size_t most_held = 0;
    for (int buffer = 0; buffer < 64; ++buffer) {
      line.play(noise(size), size);
      line.collect();
      most_held = std::max<size_t>(most_held, line.position - line.heard.size());
    }
    EXPECT_GE(most_held, 30U);
    EXPECT_GE(gst_harness_query_latency(line.harness.get()), most_held * kSample);
  }
}

TEST(Audio, ANewModelTakesOverAfterTheOldOneHasClosedItsEvents) {
  Line line;
  line.play(Samples(250, 0.5F), 50);
  g_object_set(line.harness.element("sluiceaudiodetect"), "model", model_path("level").c_str(), nullptr);
  line.play(Samples(100, 0.5F), 50);
  line.end();
  EXPECT_THAT(line.scores, ElementsAre(0.25, 0.375, 0.25));
  EXPECT_THAT(line.events, Pointwise(DoubleNear(1e-9), {0.1, 0.25}));
  EXPECT_THAT(line.harness.messages(GST_MESSAGE_ERROR), IsEmpty());
}

/// An audio and a video stream, whose records are their times.
struct TwoStreams {
  explicit TwoStreams(const RecordOrder::Limits& limits) : order(std::make_shared<RecordOrder>(limits)) {}

  bool send(RecordOrder::Stream& stream, int time) {
    const bool in_order = stream.add(time, 1000, [this, time] {
      written.push_back(time);
      ++count;
    });
    stream.advance(time);
    return in_order;
  }

  std::vector<int> written;
  std::atomic<int> count = 0;
  std::shared_ptr<RecordOrder> order;
  RecordOrder::Stream audio{order, true};
  RecordOrder::Stream video{order, false};
};

TEST(RecordOrder, AStreamThatIsAheadWaitsWhenMemoryIsFull) {
  TwoStreams two({.bytes = 10'000, .patience = 1h});
  std::atomic<int> sent = 0;
  std::jthread fast([&] {
    for (; sent < 500; ++sent) EXPECT_TRUE(two.send(two.audio, 2 * sent));
    two.audio.advance(INFINITY);
  });
  for (int frame = 0; frame < 500; ++frame) {
    if (frame % 100 == 0) std::this_thread::sleep_for(5ms);
    EXPECT_LE(sent, frame + 10);
    EXPECT_TRUE(two.send(two.video, 2 * frame + 1));
  }
  two.video.advance(INFINITY);
  fast.join();
  EXPECT_EQ(two.count, 1000);
  EXPECT_TRUE(std::ranges::is_sorted(two.written));
}

TEST(RecordOrder, AStalledStreamIsLeftBehindUntilItReturns) {
  TwoStreams two({.bytes = 10'000, .patience = 1ms});
  for (int time = 0; time < 100; ++time) two.send(two.audio, time);
  EXPECT_EQ(two.count, 100);
  EXPECT_FALSE(two.send(two.video, 50));
  EXPECT_TRUE(two.send(two.audio, 102));
  EXPECT_TRUE(two.send(two.video, 101));
  two.audio.restart();
  EXPECT_THAT(std::vector(two.written.begin() + 100, two.written.end()), ElementsAre(50, 101, 102));
}

TEST(RecordOrder, AFlushEndsTheWait) {
  TwoStreams two({.bytes = 10, .patience = 1h});
  const std::jthread waiting([&] { two.send(two.audio, 1); });
  std::this_thread::sleep_for(5ms);
  two.audio.set_flushing(true);
  EXPECT_EQ(two.count, 0);
}

TEST(RecordOrder, ALiveRecordIsWrittenEvenIfEveryStreamStalls) {
  TwoStreams two({.live_delay = 1ms});
  two.video.set_live(true);
  two.send(two.audio, 1);
  EXPECT_TRUE(eventually([&] { return two.count == 1; }));
}

TEST(RecordOrder, StreamsOfOneKindDoNotWaitForEachOther) {
  TwoStreams two({});
  two.audio.set_audio(false);
  two.send(two.audio, 1);
  EXPECT_EQ(two.count, 1);
}

}  // namespace
}  // namespace sluice::gst
