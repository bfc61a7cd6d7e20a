// The library as a whole: its layouts, errors, threads and resources.

#include <malloc.h>

#include <atomic>

#include "app.hpp"

namespace app {
namespace {

// Programs that were built with earlier headers rely on these.
static_assert(sizeof(void*) != 8 ||
              (sizeof(Tensor) == 88 && sizeof(Port) == 64 && sizeof(Plane) == 16 && sizeof(Box) == 16 &&
               sizeof(RotatedBox) == 20 && sizeof(Keypoint) == 12 && sizeof(Score) == 40 &&
               sizeof(Attribute) == 128 && sizeof(Mask) == 160 && sizeof(Count) == 56 &&
               sizeof(sluice::Message) == 72 && sizeof(Outcome<Results>) == 56));
static_assert(sizeof(Model) == sizeof(void*) && sizeof(Analyser) == sizeof(void*));
static_assert(sizeof(Pipeline) + sizeof(Frame) + sizeof(Results) + sizeof(Object) + sizeof(Event) ==
              10 * sizeof(void*));

ptrdiff_t entries(const char* folder) { return std::distance(fs::directory_iterator(folder), {}); }

/// The threads now, and the kernels' helpers, which may start at any time. A scheduler has one thread more.
ptrdiff_t threads_and_helpers() { return entries("/proc/self/task") + g_get_num_processors() - 1; }

// This comes first, so that its elements are those of the plugin on disk.
TEST(Library, SharesTheSchedulerAndModelsWithThePlugin) {
  gst_init(nullptr, nullptr);
  g_log_set_always_fatal(static_cast<GLogLevelFlags>(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING));
  gst_object_unref(gst_plugin_load_file(std::getenv("SLUICE_TEST_PLUGIN"), nullptr));
  GstElement* own =
      gst_parse_launch(("videotestsrc pattern=red ! " + detector() + "! fakesink name=end").c_str(), nullptr);
  gst_element_set_state(own, GST_STATE_PAUSED);
  ASSERT_EQ(gst_element_get_state(own, nullptr, nullptr, GST_CLOCK_TIME_NONE), GST_STATE_CHANGE_SUCCESS);
  const ptrdiff_t threads = threads_and_helpers();

  const Folder empty;
  const std::string cache = std::getenv("SLUICE_CACHE_DIR");
  setenv("SLUICE_CACHE_DIR", empty.path.c_str(), 1);
  const Analyser analyser(marker());
  EXPECT_LE(entries("/proc/self/task"), threads) << "a second scheduler was started";
  EXPECT_THAT(analyser.run(red_at(4)), ShowsRedAt(4));
  EXPECT_TRUE(fs::is_empty(empty.path)) << "a second copy was compiled";
  (void)Model(reshape()).run(to_reshape(1, 1));
  EXPECT_FALSE(fs::is_empty(empty.path));
  setenv("SLUICE_CACHE_DIR", cache.c_str(), 1);

  GstSample* sample = nullptr;
  gst_child_proxy_get(GST_CHILD_PROXY(own), "end::last-sample", &sample, nullptr);
  EXPECT_EQ(results_of(gst_sample_get_buffer(sample)).at(0).objects().at(0).box().w, 320);
  gst_sample_unref(sample);
  gst_element_set_state(own, GST_STATE_NULL);
  gst_object_unref(own);
}

TEST(Library, NamesEachMistake) {
  EXPECT_ERROR(Model("absent.onnx"), "absent.onnx");
  EXPECT_ERROR(Model(marker(), {{"devise", "cpu"}}), "no option \"devise\": there are device, precision");
  EXPECT_ERROR(Model(marker(), {{"device", "abacus"}}), "no device 'abacus'");
  EXPECT_ERROR(Analyser(marker(), {{"threshold", "0,5"}}),
               "threshold must be a number from 0 to 1, not \"0,5\"");
  EXPECT_ERROR(Analyser(marker(), {{"task", "segment"}}), "is for sluicedetect");
  const Model model(reshape());
  const std::vector<Tensor> good = to_reshape(2, 2);
  EXPECT_ERROR(model.run({good[0]}), "input 'sizes' (i64[2]) was not given");
  EXPECT_ERROR(model.run({good[1], good[0]}), "input 'x' must be f32[?], but is i64[2]");
  EXPECT_ERROR(model.run({{Element::f32, {4}}, good[1]}), "has no data");
  EXPECT_ERROR(model.run({good[0], to_reshape(3, 3)[1]}), "reshape.onnx");
  EXPECT_ERROR(model.run(good, nullptr), "callback is empty");
  EXPECT_ERROR(model.run(good).at(0).as<double>(), "holds f32, not f64");
  EXPECT_ERROR(Tensor::of<float>({1, 2}, {3}), "calls for 3 values");

  const uint8_t pixel = 0;
  EXPECT_ERROR(Frame(PixelFormat::rgb, 0, 4, &pixel), "0x4");
  EXPECT_ERROR(Frame(PixelFormat::rgb, 4, 4, &pixel, 4), "needs a stride from 12");
  EXPECT_ERROR(Frame(PixelFormat::nv12, 4, 4, std::vector<Plane>{{&pixel}}), "2 plane(s), but 1");

  EXPECT_ERROR(Pipeline("appsrc ! nonsense ! appsink"), "nonsense");
  EXPECT_ERROR(Pipeline("appsrc ! sluicedetect"), "ends with a sink");
  EXPECT_ERROR(Pipeline("appsrc ! sluicedetect model=absent.onnx ! appsink").start(), "absent.onnx");
  Pipeline pipeline("appsrc ! " + detector() + "! appsink");
  EXPECT_ERROR(pipeline.set("sluicetrack", "coast", "1"), "0 elements of the name or kind");
  EXPECT_ERROR(pipeline.set("sluicedetect", "stats", "1"), "no property \"stats\" to set");
  EXPECT_ERROR(pipeline.set("sluicedetect", "threshold", "7"), "cannot be \"7\"");
  EXPECT_ERROR(pipeline.push(red_at(0), 0), "has not been started");
  pipeline.start();
  EXPECT_ERROR(pipeline.start(), "only once");
  EXPECT_ERROR(pipeline.push(Frame(PixelFormat::gray8, 1, 1, &pixel), 0), "needs an owner");
  EXPECT_ERROR(pipeline.push(red_at(0), NAN), "time must be");
  EXPECT_ERROR(pipeline.push(red_at(0), 0, "left"), "no appsrc called left");
  EXPECT_ERROR(pipeline.push(good[1], 8000), "samples must be f32 or i16");
  pipeline.push(good[0], 8000);
  EXPECT_ERROR(pipeline.next(), "not-negotiated");
  EXPECT_ERROR(pipeline.push(red_at(0), 0), "not-negotiated");
}

TEST(Library, ServesSeveralThreadsAtOnce) {
  const Model model(reshape());
  const Analyser analyser(marker(), {{"batch-size", "2"}, {"batch-timeout", "1"}});
  Pipeline shared("appsrc ! " + detector() + "! appsink");
  shared.start();
  std::atomic<int> callbacks = 0;
  std::vector<std::jthread> threads;
  for (int own = 1; own <= 4; ++own) {
    threads.emplace_back([&, own] {
      register_decoder("thread " + std::to_string(own), [](DecoderSetup&) { return Decoder(); });
      Pipeline alone("appsrc ! " + detector() + "! appsink");
      alone.start();
      for (int turn = 0; turn < 5; ++turn) {
        EXPECT_EQ(*model.run(to_reshape(own, 2)).at(0).as<float>(), 2 * own);
        model.run(to_reshape(own, 1), [&](const auto& done) { callbacks += done.value ? 1 : 0; });
        EXPECT_THAT(analyser.run(red_at(own * 8)), ShowsRedAt(own * 8));
        analyser.run(red_at(own), [&](const auto& done) { callbacks += done.value ? 1 : 0; });
        alone.push(red_at(own * 4), turn);
        shared.push(red_at(own * 4), own * 4);
        EXPECT_THAT(alone.next().value(), ShowsRedAt(own * 4));
        const Results anyones = shared.next().value();
        EXPECT_THAT(anyones, ShowsRedAt(static_cast<int>(*anyones.seconds())));
      }
    });
  }
  threads.clear();
  model.wait();
  analyser.wait();
  EXPECT_EQ(callbacks, 40);
  const std::jthread waiter([&] { EXPECT_FALSE(shared.next()); });
  shared.stop();
}

void cycle(int number) {
  const Model model(reshape());
  model.run(to_reshape(2, 2), [](const auto& done) { EXPECT_TRUE(done.value); });
  EXPECT_THAT(Analyser(marker()).run(red_at(4)), ShowsRedAt(4));
  EXPECT_ERROR(Pipeline("appsrc ! sluicedetect ! appsink").start(), "no model");
  Pipeline pipeline("appsrc ! " + detector() + "! sluicetrack ! appsink");
  pipeline.start();
  for (int frame = 0; frame < 3; ++frame) pipeline.push(red_at(4), frame);
  if (number % 2 == 0) return;  // with work under way
  pipeline.end();
  pipeline.wait();
}

TEST(Library, SurvivesAFewCycles) {
  for (int number = 0; number < 4; ++number) cycle(number);
}

TEST(Slow, AThousandCyclesLeakNothing) {
  const auto heap = [] { return static_cast<int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd); };
  for (int number = 0; number < 100; ++number) cycle(number);
  const int64_t bytes = heap();
  const ptrdiff_t threads = threads_and_helpers();
  const ptrdiff_t descriptors = entries("/proc/self/fd");
  for (int number = 0; number < 1000; ++number) cycle(number);
  // GLib keeps a few idle threads for a while, and each has a cache of freed memory.
  EXPECT_TRUE(eventually([&] { return entries("/proc/self/task") <= threads; }));
  // A pipeline's bus, with its two descriptors, lasts until GStreamer's pool has recalculated its latency.
  EXPECT_TRUE(eventually([&] { return entries("/proc/self/fd") <= descriptors; }));
  EXPECT_LT(heap() - bytes, 32 * 1000);
  std::printf("The heap grew by %td bytes.\n", static_cast<ptrdiff_t>(heap() - bytes));
}

}  // namespace
}  // namespace app
