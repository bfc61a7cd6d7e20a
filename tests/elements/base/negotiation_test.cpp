// Caps and buffer pools of an asynchronous element that makes new buffers, of another size.

#include <future>
#include <random>

#include "elements/base/async_element.hpp"
#include "elements/base/video.hpp"
#include "tests/core/runtime/fake_device.hpp"
#include "tests/elements/fixtures.hpp"

namespace sluice::gst {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

FakeDevice* current_device = nullptr;

int number_of(const GstBuffer* buffer) { return static_cast<int>(buffer->pts / kFrameTime); }

std::string grey(int width) { return fmt::format("video/x-raw,format=GRAY8,width={},height=4", width); }

int width_in(const GstCaps* caps) {
  int width = 0;
  gst_structure_get_int(gst_caps_get_structure(caps, 0), "width", &width);
  return width;
}

/// Makes grey frames of any width, twice the input's if it may. The runner fills each with the device's
/// answer.
class Widen final : public AsyncElement {
 public:
  using AsyncElement::AsyncElement;

 private:
  struct WidenJob final : StampJob {
    using StampJob::StampJob;
    void decode(const ModelRun& /*run*/, Tensors outputs, int row) override {
      gst_buffer_memset(output.get(), 0, static_cast<int>(outputs[0].as<float>()[row]) % 256, size);
    }
    BufferPtr output;
    size_t size = 0;
  };

  Loaded load() override { return {std::make_shared<Scheduler>(2), current_device->workload()}; }
  void unload() override {}
  void observe(GstEvent* /*event*/) override {}
  bool wants(GstBuffer* /*buffer*/) override { return true; }

  [[nodiscard]] CapsPtr transform_caps(GstPadDirection /*direction*/, GstCaps* caps) const override {
    CapsPtr other(gst_caps_copy(caps));
    for (guint index = 0; index < gst_caps_get_size(other.get()); ++index)
      gst_structure_remove_fields(gst_caps_get_structure(other.get(), index), "format", "width",
                                  "colorimetry", nullptr);
    return other;
  }

  CapsPtr fixate_caps(GstCaps* incaps, CapsPtr outcaps) override {
    outcaps.reset(gst_caps_make_writable(outcaps.release()));
    gst_structure_fixate_field_nearest_int(gst_caps_get_structure(outcaps.get(), 0), "width",
                                           2 * width_in(incaps));
    return AsyncElement::fixate_caps(incaps, std::move(outcaps));
  }

  void set_caps(GstCaps* /*incaps*/, GstCaps* outcaps) override { gst_video_info_from_caps(&info_, outcaps); }

  std::unique_ptr<Job> plan(GstBuffer* buffer) override {
    auto job = std::make_unique<WidenJob>(std::vector{number_of(buffer)});
    job->output = prepare_output_buffer(buffer);
    job->size = info_.size;
    return job->output ? std::move(job) : nullptr;
  }

  BufferPtr finish(BufferPtr /*buffer*/, std::unique_ptr<Job> job) override {
    return std::move(static_cast<WidenJob&>(*job).output);
  }

  GstVideoInfo info_{};
};

const ElementType kWiden{
    .name = "widen",
    .type_name = "TestWiden",
    .title = "Widen",
    .classification = "Filter",
    .description = "For tests",
    .caps = [] { return CapsPtr(gst_caps_from_string(GST_VIDEO_CAPS_MAKE("RGB"))); },
    .properties = AsyncElement::properties<kInferElement>,
    .create = create<Widen>,
    .source_caps = [] { return CapsPtr(gst_caps_from_string(GST_VIDEO_CAPS_MAKE("GRAY8"))); }};

/// Stands in for downstream's allocator, and checks each frame that leaves against the caps before it.
class Downstream {
 public:
  /// Offers a pool of at most so many buffers, or of any number for 0: a new one each time, or always the
  /// same.
  void offer_pools(GstElement* widen, guint most, bool reuse = false) {
    most_ = most;
    reuse_ = reuse;
    const auto offer = [](GstPad* /*pad*/, GstPadProbeInfo* info, gpointer data) {
      GstQuery* query = GST_PAD_PROBE_INFO_QUERY(info);
      if (GST_QUERY_TYPE(query) != GST_QUERY_ALLOCATION) return GST_PAD_PROBE_OK;
      auto& self = *static_cast<Downstream*>(data);
      if (!self.reuse_ || self.pools.empty()) self.pools.emplace_back(gst_video_buffer_pool_new());
      gst_query_add_allocation_pool(query, self.pools.back().get(), 0, 1, self.most_);
      return GST_PAD_PROBE_HANDLED;
    };
    gst_pad_add_probe(PadPtr(gst_element_get_static_pad(widen, "src")).get(),
                      GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM, offer, this, nullptr);
  }

  void watch(GstElement* widen) {
    spy(widen, "src", [this](GstMiniObject* item) {
      if (!GST_IS_BUFFER(item)) {
        if (GST_EVENT_TYPE(item) == GST_EVENT_CAPS) width_ = width_in(caps_in(GST_EVENT(item)));
        return;
      }
      std::vector<uint8_t> pixels(gst_buffer_get_size(GST_BUFFER(item)));
      gst_buffer_extract(GST_BUFFER(item), 0, pixels.data(), pixels.size());
      EXPECT_EQ(pixels, std::vector<uint8_t>(size_t{4} * width_, number_of(GST_BUFFER(item)) % 256));
      const std::scoped_lock lock(mutex_);
      widths_.push_back(width_);
    });
  }

  /// Of the frames so far.
  std::vector<int> widths() {
    const std::scoped_lock lock(mutex_);
    return widths_;
  }

  std::vector<ObjectPtr<GstBufferPool>> pools;

 private:
  guint most_ = 0;
  bool reuse_ = false;
  std::atomic<int> width_ = 0;
  std::mutex mutex_;
  std::vector<int> widths_;
};

class AsyncNegotiation : public ::testing::Test {
 protected:
  static void SetUpTestSuite() {
    [[maybe_unused]] static const bool registered = register_element(nullptr, kWiden);
  }
  void SetUp() override { current_device = &device; }

  GstFlowReturn push(const Harness& harness, int number) const {
    return harness.push(video.frame({}, number));
  }

  FakeDevice device;
  Video video{8, 4};
  Downstream downstream;
};

TEST_F(AsyncNegotiation, EachPadHasItsOwnCaps) {
  const Harness harness("widen");
  gst_harness_set_sink_caps_str(harness.get(), grey(20).c_str());
  const CapsPtr taken(gst_pad_peer_query_caps(harness.get()->srcpad, nullptr));
  const CapsPtr expected(
      gst_caps_from_string("video/x-raw,format=RGB,width=[1,max],height=4,framerate=[0/1,2147483647/1]"));
  EXPECT_TRUE(gst_caps_is_equal(taken.get(), expected.get())) << take_string(gst_caps_to_string(taken.get()));
  for (const int height : {4, 5}) {
    const CapsPtr caps(gst_caps_from_string(Video(8, height).caps().c_str()));
    EXPECT_EQ(gst_pad_peer_query_accept_caps(harness.get()->srcpad, caps.get()), height == 4);
  }
}

TEST_F(AsyncNegotiation, ItMakesItsOwnPoolIfDownstreamHasNone) {
  const Harness harness("widen");
  downstream.watch(harness.element("widen"));
  harness.set_video(video);
  BufferPtr input = video.frame({}, 7);
  gst_buffer_add_reference_timestamp_meta(input.get(),
                                          CapsPtr(gst_caps_from_string("timestamp/x-unix")).get(), 5, 0);
  gst_buffer_add_video_region_of_interest_meta(input.get(), "of the old size", 0, 0, 8, 4);
  const BufferPtr output = harness.process(std::move(input));
  EXPECT_THAT(downstream.widths(), ElementsAre(16));
  EXPECT_NE(output->pool, nullptr);
  EXPECT_EQ(output->pts, 7 * kFrameTime);
  EXPECT_NE(gst_buffer_get_reference_timestamp_meta(output.get(), nullptr), nullptr);
  EXPECT_EQ(gst_buffer_get_video_region_of_interest_meta(output.get()), nullptr);
}

TEST_F(AsyncNegotiation, UpstreamIsNotOfferedDownstreamsPool) {
  const Harness harness("widen");
  downstream.offer_pools(harness.element("widen"), 0);
  harness.set_video(video);
  const QueryPtr query(gst_query_new_allocation(CapsPtr(gst_video_info_to_caps(&video.info)).get(), TRUE));
  ASSERT_TRUE(gst_pad_peer_query(harness.get()->srcpad, query.get()));
  ASSERT_EQ(gst_query_get_n_allocation_pools(query.get()), 1U);
  GstBufferPool* pool = nullptr;
  guint size = 0;
  gst_query_parse_nth_allocation_pool(query.get(), 0, &pool, &size, nullptr, nullptr);
  EXPECT_EQ(pool, nullptr);
  EXPECT_EQ(size, video.info.size);
}

TEST_F(AsyncNegotiation, FramesInFlightKeepTheirCapsAndTheirPool) {
  for (const bool from_downstream : {false, true}) {
    Downstream sink;
    const Harness harness("widen");
    sink.offer_pools(harness.element("widen"), 0);
    sink.watch(harness.element("widen"));
    video = Video(8, 4);
    harness.set_video(video);
    device.hold(1);
    for (const int number : {0, 1, 2}) ASSERT_EQ(push(harness, number), GST_FLOW_OK);
    GstBufferPool* const first_pool = sink.pools.back().get();
    auto changing = std::async(std::launch::async, [&] {
      if (from_downstream) {
        gst_harness_set_sink_caps_str(harness.get(), grey(24).c_str());
      } else {
        video = Video(12, 4);
        harness.push(gst_event_new_caps(CapsPtr(gst_video_info_to_caps(&video.info)).get()));
      }
      return push(harness, 3);
    });
    EXPECT_EQ(changing.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
    device.release();
    ASSERT_EQ(changing.get(), GST_FLOW_OK);
    ASSERT_NE(sink.pools.back().get(), first_pool);
    for (const int number : {0, 1, 2, 3})
      EXPECT_EQ(harness.pull()->pool, number < 3 ? first_pool : sink.pools.back().get());
    EXPECT_THAT(sink.widths(), ElementsAre(16, 16, 16, 24));
    EXPECT_FALSE(gst_buffer_pool_is_active(first_pool));
  }
}

TEST_F(AsyncNegotiation, APoolThatIsStillInUseServesOnlyTheSameCaps) {
  const Harness harness("widen");
  downstream.offer_pools(harness.element("widen"), 0, true);
  downstream.watch(harness.element("widen"));
  harness.set_video(video);
  const BufferPtr on_show = harness.process(video.frame({}, 0));
  harness.flush();
  EXPECT_EQ(harness.process(video.frame({}, 1))->pool, on_show->pool);
  gst_harness_set_sink_caps_str(harness.get(), grey(24).c_str());
  EXPECT_NE(harness.process(video.frame({}, 2))->pool, on_show->pool);
  EXPECT_THAT(downstream.widths(), ElementsAre(16, 16, 24));
}

TEST_F(AsyncNegotiation, AFlushFreesAThreadThatWaitsForThePool) {
  const Harness harness("widen");
  downstream.offer_pools(harness.element("widen"), 2);
  downstream.watch(harness.element("widen"));
  harness.set_video(video);
  const BufferPtr first = harness.process(video.frame({}, 0));
  const BufferPtr second = harness.process(video.frame({}, 1));
  auto blocked = std::async(std::launch::async, [&] { return push(harness, 2); });
  EXPECT_EQ(blocked.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
  harness.push(gst_event_new_flush_start());
  EXPECT_EQ(blocked.get(), GST_FLOW_FLUSHING);
  harness.push(gst_event_new_flush_stop(TRUE));
  harness.flush();  // which also sends a segment
  EXPECT_EQ(number_of(harness.process(video.frame({}, 3)).get()), 3);
  EXPECT_THAT(downstream.widths(), ElementsAre(16, 16, 16));
  EXPECT_THAT(harness.messages(GST_MESSAGE_ERROR), IsEmpty());
}

TEST_F(AsyncNegotiation, NoFrameLeavesUntilDownstreamTakesSomeCapsAgain) {
  const Harness harness("widen");
  downstream.watch(harness.element("widen"));
  harness.set_video(video);
  gst_harness_set_sink_caps_str(harness.get(), "video/x-raw,format=I420");
  for (const int number : {0, 1}) EXPECT_EQ(push(harness, number), GST_FLOW_NOT_NEGOTIATED);
  gst_harness_set_sink_caps_str(harness.get(), grey(12).c_str());
  EXPECT_EQ(number_of(harness.process(video.frame({}, 2)).get()), 2);
  EXPECT_THAT(downstream.widths(), ElementsAre(12));
}

TEST_F(AsyncNegotiation, StockElementsFollowRandomSizesSeeksAndRestarts) {
  const Pipeline pipeline(
      "videotestsrc ! capsfilter name=in caps-change-mode=delayed "
      "caps=video/x-raw,width=8,height=4,framerate=25/1 ! "
      "widen name=widen ! capsfilter name=out caps-change-mode=delayed ! videoconvert ! "
      "appsink caps=video/x-raw,format=I420 sync=false drop=true max-buffers=2");
  downstream.watch(pipeline.named("widen"));
  ASSERT_TRUE(pipeline.set_state(GST_STATE_PLAYING));
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int turn = 0; turn < 60; ++turn) {
    const int width = 4 * static_cast<int>(1 + random() % 16);
    const bool forced = random() % 2 == 0;
    const std::string in = fmt::format("video/x-raw,width={},height=4,framerate=25/1", width);
    gst_util_set_object_arg(G_OBJECT(pipeline.named("in")), "caps", in.c_str());
    gst_util_set_object_arg(G_OBJECT(pipeline.named("out")), "caps",
                            forced ? grey(3 * width).c_str() : "ANY");
    if (random() % 3 == 0) gst_element_seek_simple(pipeline.get(), GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH, 0);
    const size_t before = downstream.widths().size();
    ASSERT_TRUE(eventually([&] {
      const std::vector<int> widths = downstream.widths();
      return widths.size() > before && widths.back() == (forced ? 3 : 2) * width;
    })) << turn;
    if (random() % 8 == 0) {
      ASSERT_TRUE(pipeline.set_state(GST_STATE_READY));
      ASSERT_TRUE(pipeline.set_state(GST_STATE_PLAYING));
    }
    ASSERT_THAT(take_messages(GST_ELEMENT_BUS(pipeline.get()), GST_MESSAGE_ERROR), IsEmpty());
  }
}

}  // namespace
}  // namespace sluice::gst
