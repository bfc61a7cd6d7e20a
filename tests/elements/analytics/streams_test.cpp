// Tracks and zones in a stream, and many streams on one model.

#include <fmt/core.h>
#include <glib/gstdio.h>
#include <unistd.h>

#include <mutex>

#include "tests/elements/fixtures.hpp"

namespace sluice::gst {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class ZoneFile {
 public:
  explicit ZoneFile(const std::string& points) {
    gchar* name = nullptr;
    close(g_file_open_tmp(nullptr, &name, nullptr));
    path_ = take_string(name);
    g_file_set_contents(path_.c_str(), ("[[zone]]\nname = 'z'\npoints = " + points).c_str(), -1, nullptr);
  }
  ~ZoneFile() { g_remove(path_.c_str()); }

  [[nodiscard]] std::string element() const { return fmt::format(R"(sluicezones config="{}")", path_); }

 private:
  std::string path_;
};

uint64_t track_of_region(const BufferPtr& buffer, int id) {
  guint64 track = 0;
  GstVideoRegionOfInterestMeta* region = gst_buffer_get_video_region_of_interest_meta_id(buffer.get(), id);
  if (const GstStructure* tracking =
          region ? gst_video_region_of_interest_meta_get_param(region, "tracking") : nullptr) {
    gst_structure_get_uint64(tracking, "track", &track);
  }
  return track;
}

TEST(Track, CarriedBoxesParentsAndTracksSurviveScalingConversionAndTee) {
  const Harness harness(
      detect("classes=red inference-interval=3") + " ! " + detect("object-class=red classes=green") +
      " ! sluicetrack ! tee name=t  t. ! queue ! sluiceoverlay blur=green ! fakesink async=false"
      "  t. ! queue ! videoconvert ! video/x-raw,format=BGRx ! videoscale"
      " ! capsfilter caps=video/x-raw,width=128,height=64");
  const Video video(256, 128);
  harness.set_video(video);
  for (int number = 0; number < 20; ++number) {
    const int x = 4 * number;
    const BufferPtr out = harness.process(
        video.frame({{Ink::red, {x, 16, 128, 96}}, {Ink::green, {x + 32, 40, 32, 24}}}, number));
    const float tolerance = number < 6 ? 4 : 1;
    ASSERT_THAT(results_of(out).objects, ElementsAre(IsObject("red", Rect{x / 2, 8, 64, 48}, tolerance)))
        << number;
    const Object& red = results_of(out).objects[0];
    EXPECT_THAT(red.children, ElementsAre(IsObject("green", Rect{x / 2 + 16, 20, 16, 12}, tolerance)));
    EXPECT_EQ(red.predicted, number % 3 != 0);
    EXPECT_EQ(red.track, 1U);
    EXPECT_EQ(track_of_region(out, 1), 1U);
    EXPECT_EQ(gst_buffer_get_video_region_of_interest_meta_id(out.get(), 2)->parent_id, 1);
    const std::vector<uint32_t> colours = Video(128, 64, GST_VIDEO_FORMAT_BGRx).colours(out.get());
    for (const int edge : {8 * 128 + x / 2 + 32, 20 * 128 + x / 2 + 24}) {
      EXPECT_LT(colours[edge] & 0xff, 4U) << "the other branch drew here";
    }
    EXPECT_GT(colours[22 * 128 + x / 2 + 18] >> 8 & 0xff, 240U) << "the other branch blurred here";
  }
}

TEST(Track, AFlushResetsTracksAndCountsOnThatStreamOnly) {
  const ZoneFile zones("[[0, 0], [1, 0], [1, 1], [0, 1]]");
  const std::string line = detect("batch-size=2 batch-timeout=1") + " ! sluicetrack ! " + zones.element();
  const std::array<Harness, 2> streams{Harness(line), Harness(line)};
  const Video video(64, 64);
  const auto state = [&](const Harness& stream, int number) {
    const FrameResults results =
        results_of(stream.process(video.frame({{Ink::red, {8, 8, 16, 16}}}, number)));
    return std::array<uint64_t, 3>{results.objects.at(0).track, results.counts.at(0).in,
                                   results.events.size()};
  };
  for (const Harness& stream : streams) {
    stream.set_video(video);
    EXPECT_THAT(state(stream, 0), ElementsAre(1, 0, 0));
    EXPECT_THAT(state(stream, 1), ElementsAre(1, 1, 1));
  }
  streams[0].flush();
  EXPECT_THAT(state(streams[0], 2), ElementsAre(2, 0, 0));
  EXPECT_THAT(state(streams[1], 2), ElementsAre(1, 1, 0));
}

TEST(Track, FollowsAnotherMakersRegionsWithoutTimestamps) {
  const Harness harness("sluicetrack max-age=0.1");
  const Video video(64, 64);
  harness.set_video(video);
  std::vector<uint64_t> tracks;
  for (const char shown : std::string("x.x....xx")) {
    BufferPtr in = video.frame({});
    in->pts = GST_CLOCK_TIME_NONE;
    if (shown == 'x') gst_buffer_add_video_region_of_interest_meta(in.get(), "cat", 8, 8, 20, 20)->id = 5;
    tracks.push_back(track_of_region(harness.process(std::move(in)), 5));
  }
  EXPECT_THAT(tracks, ElementsAre(1, 0, 1, 0, 0, 0, 0, 0, 2));
}

TEST(Zones, WarnOfAMissingTrackerAndOfZonesOutOfThePicture) {
  const ZoneFile zones("[[100, 0], [200, 0], [200, 50]]");
  const Harness harness(detect() + " ! " + zones.element());
  const Video video(64, 64);
  harness.set_video(video);
  for (int number = 0; number < 30; ++number) {
    EXPECT_THAT(results_of(harness.process(video.frame({{Ink::red, {8, 8, 16, 16}}}, number))).events,
                IsEmpty());
  }
  EXPECT_THAT(harness.messages(GST_MESSAGE_WARNING),
              ElementsAre(HasSubstr("outside the 64x64 picture"), HasSubstr("sluicetrack")));
}

/// Feeds a pipeline from a pool of two buffers. Each frame has regions for the model to run on, and a green
/// mark whose place spells the stream and the frame.
class Camera {
 public:
  static constexpr int kFrames = 3;

  Camera(const Pipeline& pipeline, int stream, int objects) : stream_(stream), objects_(objects) {
    GstStructure* config = gst_buffer_pool_get_config(pool_);
    gst_buffer_pool_config_set_params(config, nullptr, video_.info.size, 2, 2);
    gst_buffer_pool_set_config(pool_, config);
    gst_buffer_pool_set_active(pool_, TRUE);
    GstElement* source = pipeline.named(fmt::format("source{}", stream).c_str());
    g_object_set(source, "caps", CapsPtr(gst_video_info_to_caps(&video_.info)).get(), nullptr);
    g_signal_connect(source, "need-data", G_CALLBACK(feed), this);
    spy(pipeline.named(fmt::format("sink{}", stream).c_str()), "sink", [this](GstMiniObject* item) {
      const std::scoped_lock lock(mutex_);
      if (GST_IS_BUFFER(item)) results_.push_back(*find_results(GST_BUFFER(item)));
    });
  }
  ~Camera() {
    gst_buffer_pool_set_active(pool_, FALSE);
    gst_object_unref(pool_);
  }

  void check() {
    const std::scoped_lock lock(mutex_);
    ASSERT_EQ(results_.size(), size_t{kFrames});
    for (int number = 0; number < kFrames; ++number) {
      ASSERT_EQ(results_[number].objects.size(), static_cast<size_t>(objects_));
      for (const Object& object : results_[number].objects) {
        ASSERT_THAT(object.children, ElementsAre(IsObject("green", mark(number), 0.01F)));
      }
    }
  }

 private:
  [[nodiscard]] Rect mark(int number) const { return {8 + 2 * stream_, 8 + 2 * number, 4, 4}; }

  static void feed(GstElement* source, guint /*bytes*/, Camera* self) {
    GstFlowReturn flow = GST_FLOW_OK;
    if (self->sent_ == kFrames) {
      g_signal_emit_by_name(source, "end-of-stream", &flow);
      return;
    }
    GstBuffer* pooled = nullptr;
    gst_buffer_pool_acquire_buffer(self->pool_, &pooled, nullptr);
    const BufferPtr buffer(pooled);
    std::vector<uint8_t> pixels(self->video_.info.size);
    gst_buffer_extract(self->video_.frame({{Ink::green, self->mark(self->sent_)}}).get(), 0, pixels.data(),
                       pixels.size());
    gst_buffer_fill(pooled, 0, pixels.data(), pixels.size());
    pooled->pts = self->sent_++ * kFrameTime;
    for (int index = 0; index < self->objects_; ++index) {
      gst_buffer_add_video_region_of_interest_meta(pooled, "part", index % 8, index / 8, 32, 32);
    }
    g_signal_emit_by_name(source, "push-buffer", pooled, &flow);
  }

  Video video_{48, 48};
  GstBufferPool* pool_ = gst_buffer_pool_new();
  int stream_;
  int objects_;
  int sent_ = 0;
  std::mutex mutex_;
  std::vector<FrameResults> results_;
};

void run_cameras(int batch, int streams, int objects, const char* queue) {
  SCOPED_TRACE(fmt::format("batch {}, {} streams, {} objects, '{}'", batch, streams, objects, queue));
  std::string launch;
  for (int stream = 0; stream < streams; ++stream) {
    launch += fmt::format(
        " appsrc name=source{0} format=time ! {1} {2} ! {1} fakesink name=sink{0} enable-last-sample=false",
        stream, queue, detect(fmt::format("object-class=part batch-size={} batch-timeout=2", batch)));
  }
  std::vector<std::unique_ptr<Camera>> cameras;
  const Pipeline pipeline(launch);
  for (int stream = 0; stream < streams; ++stream)
    cameras.push_back(std::make_unique<Camera>(pipeline, stream, objects));
  ASSERT_TRUE(pipeline.set_state(GST_STATE_PAUSED));
  ASSERT_TRUE(pipeline.set_state(GST_STATE_PLAYING));
  ASSERT_EQ(pipeline.finish(), "");
  for (const auto& camera : cameras) camera->check();
}

TEST(Streams, ThreeShareBatchesOfObjects) { run_cameras(8, 3, 3, "queue !"); }

TEST(Slow, EveryMixOfBatchStreamsAndObjectsPrerollsEndsAndAgrees) {
  for (const int batch : {1, 2, 8}) {
    for (const int streams : {1, 3, 8}) {
      for (const int objects : {0, 1, 50}) {
        for (const char* queue : {"", "queue !"}) run_cameras(batch, streams, objects, queue);
      }
    }
  }
}

}  // namespace
}  // namespace sluice::gst
