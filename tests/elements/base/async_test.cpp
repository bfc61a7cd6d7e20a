// The asynchronous base, through an element whose device is a fake.

#include <future>
#include <random>
#include <thread>

#include "elements/base/async_element.hpp"
#include "elements/base/video.hpp"
#include "tests/core/runtime/fake_device.hpp"
#include "tests/elements/fixtures.hpp"

namespace sluice::gst {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr int kRunners = 2;
constexpr int kWindow = kRunners + 2;
FakeDevice* current_device = nullptr;
std::shared_ptr<Scheduler> current_scheduler;

int number_of(const GstBuffer* buffer) { return static_cast<int>(buffer->pts / kFrameTime); }

/// Sends each frame's number through the device, and attaches the answer as a label id.
class Echo final : public AsyncElement {
 public:
  using AsyncElement::AsyncElement;

 private:
  struct EchoJob final : StampJob {
    using StampJob::StampJob;
    BufferPtr buffer;
  };

  Loaded load() override {
    return {current_scheduler, current_device->workload(std::max(static_cast<int>(count("batch-size")), 1),
                                                        std::chrono::milliseconds(count("batch-timeout")))};
  }
  void unload() override {}
  void observe(GstEvent* /*event*/) override {}
  bool wants(GstBuffer* /*buffer*/) override { return true; }

  std::unique_ptr<Job> plan(GstBuffer* buffer) override {
    auto job = std::make_unique<EchoJob>(std::vector{number_of(buffer)});
    job->buffer.reset(gst_buffer_ref(buffer));
    return job;
  }

  BufferPtr finish(BufferPtr buffer, std::unique_ptr<Job> job) override {
    FrameResults results{.inferred = job != nullptr};
    if (job)
      results.objects.push_back({.label_id = static_cast<int>(static_cast<EchoJob&>(*job).answers[0])});
    job.reset();
    buffer = writable(std::move(buffer));
    set_results(buffer.get(), results);
    return buffer;
  }
};

const ElementType kEcho{"echo",
                        "TestEcho",
                        "Echo",
                        "Filter",
                        "For tests",
                        raw_video_caps,
                        AsyncElement::properties<kInferElement>,
                        create<Echo>};

/// What passes a pad: frames by their number, events by their name.
class Trace {
 public:
  void watch(GstElement* element, const char* pad) {
    spy(element, pad, [this](GstMiniObject* item) {
      const std::scoped_lock lock(mutex_);
      items_.push_back(GST_IS_BUFFER(item) ? std::to_string(number_of(GST_BUFFER(item)))
                                           : GST_EVENT_TYPE_NAME(GST_EVENT(item)));
    });
  }

  std::vector<std::string> items() {
    const std::scoped_lock lock(mutex_);
    return items_;
  }

 private:
  std::mutex mutex_;
  std::vector<std::string> items_;
};

class Async : public ::testing::Test {
 protected:
  static void SetUpTestSuite() {
    [[maybe_unused]] static const bool registered = register_element(nullptr, kEcho);
  }
  void SetUp() override {
    current_device = &device;
    current_scheduler = std::make_shared<Scheduler>(kRunners);
  }
  void TearDown() override { current_scheduler.reset(); }

  void push_frames(const Harness& harness, int first, int count) const {
    for (int number = first; number < first + count; ++number) {
      ASSERT_EQ(harness.push(video.frame({}, number)), GST_FLOW_OK);
    }
  }

  static void expect_inferred(const Harness& harness, int first, int count) {
    for (int number = first; number < first + count; ++number) {
      const BufferPtr buffer = harness.pull();
      ASSERT_EQ(number_of(buffer.get()), number);
      ASSERT_EQ(results_of(buffer).objects.at(0).label_id, number);
    }
  }

  void slow_down(std::chrono::microseconds delay) {
    device.answer = [delay](int stamp) {
      std::this_thread::sleep_for(delay);
      return static_cast<float>(stamp);
    };
  }

  FakeDevice device;
  Video video{8, 8};
  Trace trace;
};

TEST_F(Async, EventsKeepTheirPlaceAmongBuffers) {
  const Harness harness("echo");
  trace.watch(harness.element("echo"), "src");
  device.hold(0);
  harness.set_video(video);
  push_frames(harness, 0, 2);
  harness.push(gst_event_new_gap(2 * kFrameTime, kFrameTime));
  push_frames(harness, 3, 1);
  harness.push(gst_event_new_eos());
  device.await_runs(3);
  device.release();
  ASSERT_TRUE(eventually([&] { return !trace.items().empty() && trace.items().back() == "eos"; }));
  const std::vector<std::string> items = trace.items();
  EXPECT_THAT(std::vector(items.end() - 6, items.end()), ElementsAre("segment", "0", "1", "gap", "3", "eos"));
}

TEST_F(Async, AResultLeavesWithoutWaitingForMoreInput) {
  const Harness harness("echo batch-size=8 batch-timeout=1");
  harness.set_video(video);
  push_frames(harness, 0, 1);
  expect_inferred(harness, 0, 1);
}

TEST_F(Async, EveryFrameOfAClipLeavesBeforeItsEnd) {
  for (const int frames : {0, 1, 7, 8, 9, 301}) {
    const Harness harness("echo batch-size=8 batch-timeout=60000");
    harness.set_video(video);
    push_frames(harness, 0, frames);
    harness.push(gst_event_new_eos());
    while (EventPtr(gst_harness_pull_event(harness.get()))->type != GST_EVENT_EOS) {
    }
    EXPECT_EQ(gst_harness_buffers_received(harness.get()), static_cast<guint>(frames));
    expect_inferred(harness, 0, frames);
  }
}

TEST_F(Async, ASerialisedQueryWaitsForWhatCameBefore) {
  slow_down(5ms);
  const Harness harness("echo batch-size=8 batch-timeout=60000");
  harness.set_video(video);
  push_frames(harness, 0, 3);
  gst_pad_peer_query(harness.get()->srcpad, QueryPtr(gst_query_new_drain()).get());
  EXPECT_EQ(gst_harness_buffers_received(harness.get()), 3U);
}

TEST_F(Async, AsksUpstreamForTheBuffersItHolds) {
  for (const bool downstream_reads_meta : {false, true}) {
    const Harness harness("echo");
    if (downstream_reads_meta)
      gst_harness_add_propose_allocation_meta(harness.get(), GST_VIDEO_META_API_TYPE, nullptr);
    harness.set_video(video);
    const QueryPtr query(gst_query_new_allocation(CapsPtr(gst_video_info_to_caps(&video.info)).get(), TRUE));
    ASSERT_TRUE(gst_pad_peer_query(harness.get()->srcpad, query.get()));
    guint least = 0;
    gst_query_parse_nth_allocation_pool(query.get(), 0, nullptr, nullptr, &least, nullptr);
    EXPECT_EQ(least, guint{kWindow});
    EXPECT_EQ(gst_query_find_allocation_meta(query.get(), GST_VIDEO_META_API_TYPE, nullptr),
              downstream_reads_meta);
  }
}

TEST_F(Async, ATwoBufferPoolFeedsABatchOfEight) {
  const Harness harness("echo batch-size=8 batch-timeout=1");
  harness.set_video(video);
  GstBufferPool* pool = gst_buffer_pool_new();
  GstStructure* config = gst_buffer_pool_get_config(pool);
  gst_buffer_pool_config_set_params(config, nullptr, video.info.size, 2, 2);
  gst_buffer_pool_set_config(pool, config);
  gst_buffer_pool_set_active(pool, TRUE);
  for (int number = 0; number < 20; ++number) {
    if (number >= 2) expect_inferred(harness, number - 2, 1);
    GstBuffer* buffer = nullptr;
    ASSERT_EQ(gst_buffer_pool_acquire_buffer(pool, &buffer, nullptr), GST_FLOW_OK);
    buffer->pts = number * kFrameTime;
    ASSERT_EQ(harness.push(BufferPtr(buffer)), GST_FLOW_OK);
  }
  expect_inferred(harness, 18, 2);
  gst_buffer_pool_set_active(pool, FALSE);
  gst_object_unref(pool);
}

TEST_F(Async, AFileWaitsForTheDeviceAndAFlushFreesIt) {
  const Harness harness("echo");
  harness.set_video(video);
  device.hold(FakeDevice::kAll);
  push_frames(harness, 0, kWindow);
  device.await_runs(kRunners);
  auto blocked = std::async(std::launch::async, [&] { return harness.push(video.frame({}, kWindow)); });
  EXPECT_EQ(blocked.wait_for(100ms), std::future_status::timeout);
  harness.flush();
  blocked.wait();
  device.release();
  push_frames(harness, 100, 20);
  // A push that had not yet begun when the flush came is an ordinary one after it.
  if (blocked.get() != GST_FLOW_FLUSHING) expect_inferred(harness, kWindow, 1);
  expect_inferred(harness, 100, 20);
  EXPECT_EQ(statistic(harness.element("echo"), "skipped"), 0U);
}

TEST_F(Async, CapsThatWereWaitingOutlastAFlush) {
  const Harness harness("echo");
  harness.set_video(video);
  device.hold(0);
  push_frames(harness, 0, 1);
  video = Video(16, 4);
  harness.push(gst_event_new_caps(CapsPtr(gst_video_info_to_caps(&video.info)).get()));
  harness.flush();
  device.release();
  push_frames(harness, 1, 1);
  expect_inferred(harness, 1, 1);
  const CapsPtr caps(gst_pad_get_current_caps(harness.get()->sinkpad));
  EXPECT_EQ(take_string(gst_caps_to_string(caps.get())), video.caps());
}

TEST_F(Async, ALiveStreamSkipsWhatTheDeviceHasNoTimeFor) {
  const Harness harness("echo", true);
  harness.set_video(video);
  device.hold(FakeDevice::kAll);
  push_frames(harness, 0, 30);
  device.release();
  uint64_t inferred = 0;
  for (int number = 0; number < 30; ++number) {
    const BufferPtr buffer = harness.pull();
    EXPECT_EQ(number_of(buffer.get()), number);
    inferred += results_of(buffer).inferred ? 1 : 0;
  }
  EXPECT_GE(inferred, 1U);
  EXPECT_LE(inferred, uint64_t{kWindow}) << "a backlog would make every later result old";
  EXPECT_EQ(statistic(harness.element("echo"), "inferred"), inferred);
  EXPECT_EQ(statistic(harness.element("echo"), "skipped"), 30 - inferred);
  push_frames(harness, 30, 1);
  expect_inferred(harness, 30, 1);
}

TEST_F(Async, ALiveStreamReportsTheTimeThatInferenceTakes) {
  slow_down(50ms);
  const Harness harness("echo", true);
  harness.set_video(video);
  gst_harness_set_upstream_latency(harness.get(), GST_SECOND);
  EXPECT_EQ(gst_harness_query_latency(harness.get()), GST_SECOND);
  push_frames(harness, 0, 1);
  expect_inferred(harness, 0, 1);
  EXPECT_GE(gst_harness_query_latency(harness.get()), GST_SECOND + 50 * GST_MSECOND);
  EXPECT_EQ(harness.messages(GST_MESSAGE_LATENCY).size(), 1U);
}

TEST_F(Async, LatenessSkipsOnlyLiveFramesAndNeverReachesTheDecoder) {
  for (const bool live : {false, true}) {
    const Harness harness("echo", live);
    harness.set_video(video);
    const guint before = gst_harness_upstream_events_received(harness.get());
    gst_harness_push_upstream_event(harness.get(),
                                    gst_event_new_qos(GST_QOS_TYPE_UNDERFLOW, 2, GST_SECOND, 0));
    EXPECT_EQ(gst_harness_upstream_events_received(harness.get()), before);
    device.hold(0);
    push_frames(harness, 0, 2);
    device.release();
    expect_inferred(harness, 0, 1);
    EXPECT_EQ(results_of(harness.pull()).inferred, !live);
  }
}

TEST_F(Async, ADeviceThatFailsIsOneErrorAndAFlushStartsAfresh) {
  device.answer = [](int stamp) {
    require(stamp < 1 || stamp > 2, "the device fell over");
    return static_cast<float>(stamp);
  };
  const Harness harness("echo");
  harness.set_video(video);
  device.hold(0);
  push_frames(harness, 0, 4);
  device.release();
  ASSERT_TRUE(eventually([&] { return harness.push(video.frame({}, 4)) == GST_FLOW_ERROR; }));
  EXPECT_THAT(harness.messages(GST_MESSAGE_ERROR), ElementsAre(HasSubstr("the device fell over")));
  expect_inferred(harness, 0, 1);
  harness.flush();
  push_frames(harness, 5, 1);
  expect_inferred(harness, 5, 1);
  EXPECT_THAT(harness.messages(GST_MESSAGE_ERROR), IsEmpty());
}

TEST_F(Async, TheDebugLogSaysWhatWasSkippedAndFlushed) {
  ::testing::internal::CaptureStderr();
  gst_debug_set_threshold_for_name("echo", GST_LEVEL_DEBUG);
  {
    const Harness harness("echo", true);
    harness.set_video(video);
    device.hold(FakeDevice::kAll);
    push_frames(harness, 0, kWindow + 1);
    harness.flush();
    device.release();
  }
  gst_debug_unset_threshold_for_name("echo");
  const std::string text = ::testing::internal::GetCapturedStderr();
  EXPECT_THAT(text, HasSubstr("0:00:00.160000000 is skipped: "));
  EXPECT_THAT(text, ::testing::ContainsRegex("flush-start event.*flush-stop event.*flushing [4-8] buffers"));
}

TEST_F(Async, AnUnlinkedPadIsAnErrorEvenIfTheClipEndsFirst) {
  slow_down(20ms);
  const Pipeline pipeline("videotestsrc num-buffers=1 ! echo  videotestsrc ! fakesink");
  ASSERT_TRUE(pipeline.set_state(GST_STATE_PLAYING));
  EXPECT_THAT(pipeline.finish(), HasSubstr("stream error"));
}

TEST_F(Async, SeeksWhilePausedPlayingAndEndedGiveNoStaleResult) {
  slow_down(200us);
  const Pipeline pipeline(
      fmt::format("videotestsrc ! {} ! echo batch-size=8 ! fakesink name=sink", video.caps()));
  trace.watch(pipeline.named("sink"), "sink");
  const auto seek = [&](int first, int end) {
    ASSERT_TRUE(gst_element_seek(pipeline.get(), 1, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH, GST_SEEK_TYPE_SET,
                                 first * kFrameTime, GST_SEEK_TYPE_SET, end * kFrameTime));
  };
  const auto play_three_from = [&](int first) {
    seek(first, first + 3);
    ASSERT_TRUE(pipeline.set_state(GST_STATE_PLAYING));
    ASSERT_EQ(pipeline.finish(), "");
    std::vector<std::string> items = trace.items();
    items.erase(items.begin(), std::find(items.rbegin(), items.rend(), "flush-stop").base());
    EXPECT_THAT(items, ElementsAre("segment", std::to_string(first), std::to_string(first + 1),
                                   std::to_string(first + 2), "eos"));
  };
  ASSERT_TRUE(pipeline.set_state(GST_STATE_PAUSED));
  play_three_from(1000);
  play_three_from(500);
  seek(2000, 100'000'000);
  ASSERT_TRUE(pipeline.set_state(GST_STATE_PLAYING));
  play_three_from(7);
}

/// A sink that takes tiny frames at that rate. A capsfilter will not do where states change at random: it
/// fails an event that arrives between the stopping of its two pads, and the source then posts an error.
std::string tiny_sink(int rate) {
  return fmt::format(
      "appsink caps=video/x-raw,width=8,height=8,framerate={}/1 sync=false drop=true max-buffers=1 "
      "wait-on-eos=false",
      rate);
}

TEST_F(Async, RandomStateChangesAndSeeksWithWorkInFlightNeverHang) {
  slow_down(100us);
  for (const char* source : {"videotestsrc", "videotestsrc is-live=true", "videotestsrc num-buffers=3"}) {
    const Pipeline pipeline(fmt::format("{} ! echo batch-size=2 ! {}", source, tiny_sink(2000)));
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
    for (int turn = 0; turn < 300; ++turn) {
      const auto state = static_cast<GstState>(GST_STATE_NULL + random() % 4);
      ASSERT_NE(gst_element_set_state(pipeline.get(), state), GST_STATE_CHANGE_FAILURE);
      g_usleep(random() % 1000);
      if (random() % 4 == 0) gst_element_seek_simple(pipeline.get(), GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH, 0);
      ASSERT_THAT(take_messages(GST_ELEMENT_BUS(pipeline.get()), GST_MESSAGE_ERROR), IsEmpty());
    }
  }
  EXPECT_EQ(device.requests_alive(), 0);
}

TEST_F(Async, ModelsMayBeSwappedDuringStateChangesAndSeeks) {
  slow_down(100us);
  const Pipeline pipeline("videotestsrc ! echo name=echo batch-size=2 ! " + tiny_sink(30));
  std::jthread swapper([echo = pipeline.named("echo")](const std::stop_token& stop) {
    for (; !stop.stop_requested(); g_usleep(300)) g_object_set(echo, "model", "next.onnx", nullptr);
  });
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed)
  for (int turn = 0; turn < 200; ++turn) {
    const GstState state =
        random() % 2 == 0 ? GST_STATE_PLAYING : static_cast<GstState>(GST_STATE_NULL + random() % 3);
    ASSERT_NE(gst_element_set_state(pipeline.get(), state), GST_STATE_CHANGE_FAILURE);
    g_usleep(random() % 2000);
    if (random() % 2 == 0) gst_element_seek_simple(pipeline.get(), GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH, 0);
    ASSERT_THAT(take_messages(GST_ELEMENT_BUS(pipeline.get()), GST_MESSAGE_ERROR), IsEmpty());
  }
  ASSERT_TRUE(pipeline.set_state(GST_STATE_NULL));
  EXPECT_EQ(device.requests_alive(), 0);
}

TEST_F(Async, AThousandStreamsComeGoAndRestartBesideOneThatStays) {
  slow_down(100us);
  const std::string camera = "videotestsrc is-live=true ! echo batch-size=2 batch-timeout=1 name=echo ! " +
                             tiny_sink(1000) + " async=false";
  const Pipeline pipeline(camera);
  GstElement* const steady = pipeline.named("echo");
  ASSERT_TRUE(pipeline.set_state(GST_STATE_PLAYING));
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::array<GstElement*, 3> guests{};
  for (int turn = 0; turn < 1000; ++turn) {
    GstElement*& guest = guests[random() % guests.size()];
    if (guest == nullptr) {
      guest = gst_parse_bin_from_description(camera.c_str(), FALSE, nullptr);
      gst_bin_add(GST_BIN(pipeline.get()), guest);
    } else {
      ASSERT_EQ(gst_element_set_state(guest, GST_STATE_NULL), GST_STATE_CHANGE_SUCCESS);
      if (random() % 2 == 0) gst_bin_remove(GST_BIN(pipeline.get()), std::exchange(guest, nullptr));
    }
    if (guest != nullptr) {
      ASSERT_NE(gst_element_set_state(guest, GST_STATE_PLAYING), GST_STATE_CHANGE_FAILURE);
    }
    g_usleep(random() % 1000);
    ASSERT_THAT(take_messages(GST_ELEMENT_BUS(pipeline.get()), GST_MESSAGE_ERROR), IsEmpty());
  }
  const uint64_t so_far = statistic(steady, "inferred");
  EXPECT_TRUE(eventually([&] { return statistic(steady, "inferred") > so_far + 10; }));
  ASSERT_TRUE(pipeline.set_state(GST_STATE_NULL));
  EXPECT_EQ(device.requests_alive(), 0);
}

TEST_F(Async, LiveCamerasShareASlowDeviceFairlyAndBuildNoBacklog) {
  constexpr int kCameras = 3;
  constexpr uint64_t kFrames = 50;
  slow_down(200ms);
  std::string launch;
  for (int camera = 0; camera < kCameras; ++camera) {
    launch +=
        fmt::format(" videotestsrc is-live=true num-buffers={} ! {} ! echo name=echo{} ! fakesink sync=false",
                    kFrames, video.caps(), camera);
  }
  // A result's age is counted in runs of the device, which a busy machine cannot stretch.
  std::mutex mutex;
  std::array<std::deque<size_t>, kCameras> arrivals;
  size_t oldest = 0;
  const Pipeline pipeline(launch);
  std::array<GstElement*, kCameras> echoes{};
  for (int camera = 0; camera < kCameras; ++camera) {
    echoes[camera] = pipeline.named(fmt::format("echo{}", camera).c_str());
    spy(echoes[camera], "sink", [&, camera](GstMiniObject* item) {
      const std::scoped_lock lock(mutex);
      if (GST_IS_BUFFER(item)) arrivals[camera].push_back(device.runs().size());
    });
    spy(echoes[camera], "src", [&, camera](GstMiniObject* item) {
      const std::scoped_lock lock(mutex);
      if (!GST_IS_BUFFER(item)) return;
      oldest = std::max(oldest, device.runs().size() - arrivals[camera].front());
      arrivals[camera].pop_front();
    });
  }
  ASSERT_TRUE(pipeline.set_state(GST_STATE_PLAYING));
  ASSERT_EQ(pipeline.finish(), "");
  for (GstElement* echo : echoes) {
    EXPECT_EQ(statistic(echo, "frames"), kFrames);
    EXPECT_EQ(statistic(echo, "inferred") + statistic(echo, "skipped"), kFrames);
    EXPECT_GT(statistic(echo, "skipped"), 0U);
    EXPECT_GE(2 * kCameras * statistic(echo, "inferred"), device.runs().size())
        << "under half of a fair share";
  }
  const std::scoped_lock lock(mutex);
  EXPECT_LE(oldest, size_t{kCameras * kWindow + kRunners});
}

}  // namespace
}  // namespace sluice::gst
