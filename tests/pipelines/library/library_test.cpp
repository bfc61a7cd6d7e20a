#include <gmock/gmock.h>
#include <gst/video/video.h>
#include <gtest/gtest.h>
#include <malloc.h>
#include <sluice/meta.h>
#include <sys/mman.h>

#include <atomic>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <future>
#include <sluice/sluice.hpp>
#include <thread>

namespace {

using namespace sluice;
using namespace testing;
namespace fs = std::filesystem;

// Programs that were built with earlier headers rely on these.
static_assert(sizeof(void*) != 8 ||
              (sizeof(Tensor) == 88 && sizeof(Port) == 64 && sizeof(Plane) == 16 && sizeof(Box) == 16 &&
               sizeof(RotatedBox) == 20 && sizeof(Keypoint) == 12 && sizeof(Score) == 40 &&
               sizeof(Attribute) == 128 && sizeof(Mask) == 160 && sizeof(Count) == 56 &&
               sizeof(sluice::Message) == 72 && sizeof(Outcome<Results>) == 56));
static_assert(sizeof(Model) == sizeof(void*) && sizeof(Analyser) == sizeof(void*));
static_assert(sizeof(Pipeline) + sizeof(Frame) + sizeof(Results) + sizeof(Object) + sizeof(Event) ==
              10 * sizeof(void*));

#define EXPECT_ERROR(statement, text) \
  EXPECT_THAT([&] { (void)(statement); }, ThrowsMessage<sluice::Error>(HasSubstr(text)))

/// Finds the box of each of red, green, blue and white on black, in 64x64 pixels.
std::string marker() { return std::getenv("SLUICE_TEST_MARKER"); }
std::string reshape() { return std::getenv("SLUICE_TEST_RESHAPE"); }
std::string detector(const std::string& rest = "") {
  return "sluicedetect model=\"" + marker() + "\" " + rest;
}

/// 64x64 RGB with a red square of 16 pixels at (x, 8).
std::shared_ptr<std::vector<uint8_t>> red_pixels(int x) {
  auto pixels = std::make_shared<std::vector<uint8_t>>(64 * 64 * 3);
  for (int i = 0; i < 256; ++i) pixels->at(((8 + i / 16) * 64 + x + i % 16) * 3) = 255;
  return pixels;
}

Frame red_at(int x) {
  const auto pixels = red_pixels(x);
  return {PixelFormat::rgb, 64, 64, pixels->data(), 0, pixels};
}

MATCHER_P4(Shows, label, x, y, side, "") {
  *result_listener << arg.json();
  if (arg.objects().size() != 1) return false;
  const Box box = arg.objects()[0].box();
  const float error =
      std::max({std::abs(box.x - x), std::abs(box.y - y), std::abs(box.w - side), std::abs(box.h - side)});
  return arg.objects()[0].label() == label && error <= side / 16.0;
}

auto ShowsRedAt(int x) { return Shows("red", x, 8, 16); }

std::vector<Tensor> to_reshape(int64_t rows, int64_t columns) {
  return {Tensor::of(std::vector<float>(rows * columns, rows), {rows * columns}),
          Tensor::of<int64_t>({rows, columns}, {2})};
}

struct Folder {
  ~Folder() { fs::remove_all(path); }
  [[nodiscard]] std::string write(const std::string& name, const std::string& text) const {
    std::ofstream(path / name) << text;
    return path / name;
  }
  fs::path path = std::unique_ptr<char, decltype(&g_free)>(g_dir_make_tmp(nullptr, nullptr), g_free).get();
};

ptrdiff_t entries(const char* folder) { return std::distance(fs::directory_iterator(folder), {}); }

/// The threads now, and the kernels' helpers, which may start at any time. A scheduler has one thread more.
ptrdiff_t threads_and_helpers() { return entries("/proc/self/task") + g_get_num_processors() - 1; }

bool eventually(const std::function<bool()>& condition) {
  for (int tries = 0; tries < 6000 && !condition(); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return condition();
}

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

TEST(Library, RunsTensorsOfChangingShapes) {
  const Model model(reshape());
  EXPECT_THAT(model.inputs(), ElementsAre(FieldsAre("x", Element::f32, Shape{-1}),
                                          FieldsAre("sizes", Element::i64, Shape{2})));
  EXPECT_EQ(model.outputs().at(0).name, "y");
  const Tensor first = model.run(to_reshape(2, 3)).at(0);
  // More programs than are kept, some of which differ only in the values of an input.
  for (int step = 0; step < 22; ++step) {
    const int64_t rows = 1 + step % 20 % 5;
    const int64_t columns = 1 + step % 20 / 5;
    const Tensor y = model.run(to_reshape(rows, columns)).at(0);
    ASSERT_EQ(y.shape, (Shape{rows, columns}));
    EXPECT_THAT(std::vector(y.as<float>(), y.as<float>() + y.size()), Each(2 * rows));
  }
  EXPECT_EQ(first.as<float>()[5], 4);

  const std::vector<float> values{0, 1, 2, 3, 4};
  Tensor sizes = Tensor::of<int64_t>({2, 2}, {2});
  sizes.name = "sizes";
  EXPECT_EQ(model.run({sizes, {Element::f32, {4}, &values[1], nullptr, "x"}}).at(0).as<float>()[3], 8);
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

/// GStreamer's converter is the oracle. An odd width pads the rows.
TEST(Library, ReadsEveryPixelFormat) {
  const Analyser analyser(marker());
  Pipeline pipeline("appsrc ! " + detector() + "! appsink");
  pipeline.start();
  const std::array names{"GRAY8", "RGB",  "BGR",  "RGBA", "BGRA",     "I420",
                         "NV12",  "NV21", "YUY2", "UYVY", "P010_10LE"};
  for (size_t index = 0; index < names.size(); ++index) {
    SCOPED_TRACE(names[index]);
    std::vector<uint8_t> rgb = *red_pixels(20);
    if (index == 0) {
      for (size_t i = 0; i < rgb.size(); i += 3) rgb[i + 1] = rgb[i + 2] = rgb[i];
    }
    std::array<GstVideoFrame, 2> frames{};
    gst_video_info_set_format(&frames[0].info, GST_VIDEO_FORMAT_RGB, 63, 64);
    gst_video_info_set_format(&frames[1].info, gst_video_format_from_string(names[index]), 63, 64);
    const GstVideoInfo& info = frames[1].info;
    const auto pixels = std::make_shared<std::vector<uint8_t>>(info.size);
    frames[0].data[0] = rgb.data();
    std::vector<Plane> planes;
    for (guint plane = 0; plane < info.finfo->n_planes; ++plane) {
      frames[1].data[plane] = pixels->data() + info.offset[plane];
      planes.push_back({frames[1].data[plane], static_cast<size_t>(info.stride[plane])});
    }
    GstVideoConverter* converter = gst_video_converter_new(&frames[0].info, &info, nullptr);
    gst_video_converter_frame(converter, &frames[0], &frames[1]);
    gst_video_converter_free(converter);

    const auto format = static_cast<PixelFormat>(index);
    const auto right = Shows(index == 0 ? "white" : "red", 20, 8, 16);
    EXPECT_THAT(analyser.run({format, 63, 64, planes}), right);
    const Frame in_a_row(format, 63, 64, pixels->data(), planes[0].stride, pixels);
    EXPECT_THAT(analyser.run(in_a_row), right);
    pipeline.push(in_a_row, static_cast<double>(index));
    EXPECT_THAT(pipeline.next().value(), right);
  }
}

TEST(Library, TellsTheModelAndThePipelineTheSameColours) {
  // Light enough to be white in limited range only.
  const auto pixels = std::make_shared<std::vector<uint8_t>>(64 * 96, 128);
  std::fill_n(pixels->begin(), 64 * 64, 126);
  const Frame frame(PixelFormat::nv12, 64, 64, pixels->data(), 0, pixels);
  Pipeline pipeline("appsrc ! " + detector() + "! appsink");
  pipeline.start();
  for (const bool full_range : {false, true}) {
    pipeline.push(frame.with_colours(ColourMatrix::bt709, full_range), 0);
    EXPECT_EQ(pipeline.next()->objects().empty(), full_range);
    EXPECT_EQ(Analyser(marker()).run(frame.with_colours(ColourMatrix::bt709, full_range)).objects().empty(),
              full_range);
  }
}

/// A page that nothing has read is not mapped, and the model's 64 rows need few of the frame's 8,192.
TEST(Library, CopiesNoPixels) {
  constexpr int kSide = 8192;
  constexpr size_t kBytes = size_t{kSide} * kSide * 3 / 2;
  void* memory = mmap(nullptr, kBytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(memory, kBytes, MADV_NOHUGEPAGE);
  std::vector<unsigned char> pages(kBytes / getpagesize());
  const auto share_read = [&] {
    mincore(memory, kBytes, pages.data());
    return static_cast<double>(std::ranges::count(pages, 1)) / static_cast<double>(pages.size());
  };
  std::atomic<bool> released = false;
  Pipeline pipeline("appsrc ! " + detector() + "! sluicetrack ! appsink");
  pipeline.start();
  pipeline.push({PixelFormat::nv12, kSide, kSide, memory, 0, {memory, [&](void*) { released = true; }}}, 0);
  EXPECT_EQ(pipeline.next()->width(), kSide);
  EXPECT_EQ(Analyser(marker()).run({PixelFormat::nv12, kSide, kSide, memory}).height(), kSide);
  EXPECT_THAT(share_read(), AllOf(Gt(0), Lt(0.1)));
  EXPECT_TRUE(eventually([&] { return released.load(); })) << "the pipeline keeps the frame";
  munmap(memory, kBytes);
}

TEST(Library, CallsBackInOrder) {
  const Analyser analyser(marker(), {{"batch-size", "4"}, {"batch-timeout", "5"}, {"classes", "red, blue"}});
  std::vector<Results> all;
  for (int x = 0; x < 19; ++x)
    analyser.run(red_at(x), [&](const Outcome<Results>& done) { all.push_back(done.get()); });
  analyser.wait();
  ASSERT_EQ(all.size(), 19);
  for (int x = 0; x < 19; ++x) EXPECT_THAT(all[x], AllOf(ShowsRedAt(x), Property(&Results::number, x)));

  analyser.run(red_at(0), [](const auto&) { throw 7; });
  EXPECT_ERROR(analyser.wait(), "a callback threw");
  analyser.run(red_at(0), [&](const auto&) { analyser.wait(); });
  EXPECT_ERROR(analyser.wait(), "cannot wait for its own");

  std::promise<float> last;
  auto model = std::make_shared<Model>(reshape());
  model->run(to_reshape(3, 1), [&, kept = model](const auto&) {
    kept->run(to_reshape(5, 1),
              [&](const auto& done) { last.set_value(*done.get()[0].template as<float>()); });
  });
  model.reset();  // so it may go on its own thread
  EXPECT_EQ(last.get_future().get(), 10);
}

/// 64x64 RGB. The model sees red from a level of 128.
Frame all_red(uint8_t level, int side = 64) {
  const auto pixels = std::make_shared<std::vector<uint8_t>>(side * side * 3);
  for (size_t i = 0; i < pixels->size(); i += 3) pixels->at(i) = level;
  return {PixelFormat::rgb, side, side, pixels->data(), 0, pixels};
}

TEST(Library, ComputesOnlyWhatChanged) {
  EXPECT_ERROR(Analyser(marker(), {{"change-tolerance", "2"}}), "use off, auto or a number");
  EXPECT_THAT(Analyser(marker()).run(all_red(130)).objects(), SizeIs(1));
  const Analyser lenient(marker(), {{"change-tolerance", "0.9"}});
  std::vector<size_t> awaited;
  std::vector<size_t> queued;
  // The second is within the tolerance of the first. A new size starts afresh.
  for (const Frame& frame : {all_red(125), all_red(130), all_red(130, 32)}) {
    awaited.push_back(lenient.run(frame).objects().size());
    lenient.run(frame, [&](const Outcome<Results>& done) { queued.push_back(done.get().objects().size()); });
  }
  lenient.wait();
  EXPECT_THAT(awaited, ElementsAre(0, 0, 1));
  EXPECT_EQ(queued, awaited);

  const Analyser exact(marker(), {{"change-tolerance", "0"}});
  std::vector<std::jthread> threads;
  for (int own = 0; own < 3; ++own) {
    threads.emplace_back([&, own] {
      for (int x = own; x < 24; x += 3) {
        EXPECT_THAT(exact.run(red_at(2 * x)), ShowsRedAt(2 * x));
        exact.run(red_at(x), [x](const Outcome<Results>& done) { EXPECT_THAT(done.get(), ShowsRedAt(x)); });
      }
    });
  }
}

TEST(Library, TakesTheElementsPropertiesWithTheirDefaults) {
  register_elements();
  Options options;
  for (const char* factory : {"sluicedetect", "sluiceclassify"}) {
    g_autoptr(GstElement) element =
        GST_ELEMENT(gst_object_ref_sink(gst_element_factory_make(factory, nullptr)));
    guint count = 0;
    g_autofree GParamSpec** specs = g_object_class_list_properties(G_OBJECT_GET_CLASS(element), &count);
    for (guint index = 0; index < count; ++index) {
      if (G_IS_PARAM_SPEC_BOXED(specs[index])) continue;  // the statistics
      const GValue* usual = g_param_spec_get_default_value(specs[index]);
      g_autofree gchar* text =
          G_VALUE_HOLDS_STRING(usual) ? g_value_dup_string(usual) : g_strdup_value_contents(usual);
      options[specs[index]->name] = text != nullptr ? text : "";
    }
  }
  for (const char* name : {"name", "parent", "model", "object-class", "inference-interval",
                           "reclassify-interval", "votes", "smoothing"})
    EXPECT_EQ(options.erase(name), 1) << name;
  EXPECT_THAT(options, IsSupersetOf({Key("change-tolerance"), Key("top")}));
  EXPECT_THAT(Analyser(marker(), options).run(red_at(4)), ShowsRedAt(4));
  EXPECT_ERROR(Analyser(marker(), {{"batch-size", "257"}}),
               "batch-size must be a whole number from 0 to 256");
  EXPECT_ERROR(Analyser(marker(), {{"task", "infer"}, {"tiles", "2"}}), "only a detector");
}

TEST(Library, GivesTensorsAndTellsOfNan) {
  const std::vector<Tensor> raw = Analyser(marker(), {{"task", "infer"}}).run(red_at(4)).tensors();
  EXPECT_THAT(raw.at(0), FieldsAre(Element::f32, Shape{1, 4, 4}, _, _, "boxes"));
  EXPECT_EQ(raw.at(0).as<float>()[2], 20);
  const std::array<uint8_t, 3> blue{0, 0, 255};
  const Analyser faulty(fs::path(marker()).replace_filename("nan.onnx"));
  EXPECT_TRUE(faulty.run({PixelFormat::rgb, 1, 1, blue.data()}).non_finite());
  EXPECT_FALSE(faulty.run(red_at(0)).non_finite());
}

TEST(Library, UsesTheAppsDecoderDirectlyAndInPipelines) {
  const auto make = [](DecoderSetup& setup) -> Decoder {
    EXPECT_EQ(setup.outputs().at(0).shape, (Shape{1, 4, 4}));
    const auto shift = static_cast<float>(setup.number("shift", 0));
    if (shift < 0) throw std::runtime_error("no going back");
    setup.set_classes(2);
    return [=](const std::vector<Tensor>& outputs, Detections& found) {
      const auto* edges = outputs[0].as<float>();
      if (edges[0] == 0) throw std::runtime_error("at the edge");
      const Box box{edges[0] + shift, edges[1], 16, 16};
      found.add(box, 0.6F, 1, {{0, 0}});  // suppressed
      found.add(box, 0.9F, 1, {{box.x, 9}});
      found.add({40, 40, 8, 8}, 0.1F, 0);
    };
  };
  register_decoder("shifted", make, {"shift"});
  EXPECT_ERROR(register_decoder("YOLO", make), "of its own");
  const Folder folder;
  const auto describe = [&](const std::string& keys) {
    return folder.write("model.toml", "[input]\nresize = 'stretch'\n[detect]\ndecoder = 'shifted'\n" + keys);
  };
  EXPECT_ERROR(Analyser(marker(), {{"description", describe("shift = -1")}}),
               "decoder \"shifted\": no going back");
  EXPECT_ERROR(Analyser(marker(), {{"description", describe("shoft = 1")}}), "shoft is unknown");
  EXPECT_ERROR(Analyser(marker(), {{"description", describe("labels = ['a', 'b', 'c', 'd']")}}), "4");

  const std::string description = describe("shift = 10\nlabels = ['no', 'yes']");
  const Analyser analyser(marker(), {{"description", description}, {"batch-size", "2"}});
  for (const int x : {4, 8}) {
    analyser.run(red_at(x), [x](const Outcome<Results>& done) {
      EXPECT_THAT(done.get(), Shows("yes", x + 10, 8, 16));
      EXPECT_THAT(done.get().objects().at(0).keypoints(), ElementsAre(FieldsAre(x + 10, 9, 1)));
    });
  }
  analyser.run(red_at(0),
               [](const Outcome<Results>& done) { EXPECT_THAT(done.error, HasSubstr("at the edge")); });
  analyser.wait();

  Pipeline pipeline("appsrc ! " + detector() + "! appsink");
  pipeline.set("sluicedetect", "description", description);
  pipeline.start();
  pipeline.push(red_at(4), 0);
  pipeline.push(red_at(0), 1);
  EXPECT_THAT(pipeline.next().value(), Shows("yes", 14, 8, 16));
  EXPECT_ERROR(pipeline.next(), "at the edge");
}

TEST(Library, GivesEventsAsResultsAndMessages) {
  const Folder folder;
  Pipeline pipeline("appsrc ! " + detector() + "! sluicetrack ! sluicezones ! appsink name=yard");
  pipeline.set("sluicezones", "config",
               folder.write("a \"b\" !.toml",
                            "[[zone]]\nname = 'right'\npoints = [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]"));
  std::vector<std::string> messages;
  pipeline.on_message([&](const sluice::Message& message) {
    if (message.kind == sluice::Message::Kind::element) messages.push_back(message.text);
  });
  pipeline.start();
  for (int step = 0; step < 24; ++step) pipeline.push(red_at(2 * step), step / 8.0);
  pipeline.end();
  pipeline.wait();
  EXPECT_ERROR(pipeline.push(red_at(0), 9), "has ended");
  std::vector<Results> eventful;
  for (int step = 0; step < 24; ++step) {
    const Results results = pipeline.poll().value();
    EXPECT_THAT(std::tuple(results.stream(), results.number(), results.seconds()),
                FieldsAre("yard", step, step / 8.0));
    if (!results.events().empty()) eventful.push_back(results);
  }
  EXPECT_FALSE(pipeline.next());
  ASSERT_EQ(eventful.size(), 1);
  const Event event = eventful[0].events().at(0);
  EXPECT_THAT(std::tuple(event.type(), event.zone(), event.label(), event.track()),
              FieldsAre("zone-enter", "right", "red", 1));
  EXPECT_THAT(eventful[0].counts(), ElementsAre(FieldsAre("right", 1, 0, 1)));
  EXPECT_THAT(messages,
              ElementsAre(AllOf(StartsWith("sluice-event"), HasSubstr("type=(string)zone-enter"),
                                HasSubstr("pts=(double)" + PrintToString(*eventful[0].seconds()))),
                          AllOf(HasSubstr("type=(string)zone-leave"), HasSubstr("reason=(string)end"))));
}

TEST(Library, PassesSamplesBesideFrames) {
  Pipeline pipeline("appsrc name=eye ! " + detector() + "! appsink name=seen " +
                    "appsrc name=ear ! audioconvert ! audio/x-raw,format=F32LE ! appsink name=heard");
  pipeline.start();
  EXPECT_ERROR(pipeline.push(red_at(0), 0), "several appsrcs");
  for (const double seconds : {0.0, 0.25}) {
    pipeline.push(Tensor::of(std::vector<int16_t>(4000, 16384), {2000, 2}), 8000, "ear");
    const Results heard = pipeline.next().value();
    EXPECT_THAT(std::tuple(heard.stream(), heard.seconds(), heard.samples()->shape),
                FieldsAre("heard", seconds, Shape{2000, 2}));
    EXPECT_EQ(heard.samples()->as<float>()[3999], 0.5);
  }
  pipeline.push(red_at(4), 0, "eye");
  EXPECT_THAT(pipeline.next().value(), ShowsRedAt(4));
}

TEST(Library, StopsAndEndsAtAnyMoment) {
  const std::string endless = "videotestsrc ! video/x-raw,width=32,height=32 ! " + detector() + "! appsink";
  Pipeline ended(endless);
  ended.start();
  ASSERT_TRUE(ended.next());
  ended.end();
  while (ended.next()) continue;

  std::atomic<int> calls = 0;
  Pipeline stopped(endless);
  stopped.on_results([&](const Results&) {
    ++calls;
    stopped.stop();
  });
  stopped.start();
  stopped.wait();
  stopped.stop();
  EXPECT_EQ(calls, 1);

  Pipeline failed(endless);
  failed.on_results([&](const Results&) { failed.wait(); });
  failed.start();
  EXPECT_ERROR(failed.wait(), "cannot wait for its own");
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

TEST(Library, AddsResultsThroughTheCApi) {
  register_elements();
  g_autoptr(GstBuffer) buffer = gst_buffer_new();
  EXPECT_EQ(sluice_buffer_get_results(buffer), nullptr);
  gst_buffer_add_video_region_of_interest_meta(buffer, "foreign", 1, 2, 3, 4)->id = 5;
  g_autoptr(SluiceObject) object = sluice_object_new("wheel", 3, 0.5F, 1, 2, 1, 1);
  sluice_object_add_keypoint(object, 1, 2, 1);
  sluice_object_add_keypoint_3d(object, 1, 2, -3, 1);
  g_autoptr(SluiceResults) additions = sluice_results_new();
  sluice_results_add_object(additions, object);
  ASSERT_TRUE(sluice_buffer_add_results(buffer, additions, 0, nullptr));
  EXPECT_EQ(gst_buffer_get_video_region_of_interest_meta_id(buffer, 6)->parent_id, 5);

  const auto refusal = [&](int parent) {
    g_autoptr(GError) error = nullptr;
    return sluice_buffer_add_results(buffer, additions, parent, &error) != FALSE
               ? ""
               : std::string(error->message);
  };
  EXPECT_THAT(refusal(1), HasSubstr("none of index 1"));
  gst_buffer_ref(buffer);
  EXPECT_THAT(refusal(-1), HasSubstr("not writable"));
  gst_buffer_unref(buffer);
  sluice_object_add_keypoint(object, NAN, 0, 1);
  sluice_results_add_object(additions, object);
  EXPECT_THAT(refusal(-1), HasSubstr("not a keypoint"));

  const std::vector<Object> objects = results_of(buffer).at(0).objects();
  ASSERT_THAT(objects, ElementsAre(Property(&Object::label, "foreign")));
  EXPECT_THAT(objects[0].children(), ElementsAre(Property(&Object::label_id, 3)));
  EXPECT_THAT(objects[0].children().at(0).keypoints_z(), ElementsAre(std::nullopt, -3.0F));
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

// For the sanitizers.
TEST(Library, LetsTheAppChangeResultsAndSeeFrames) {
  Pipeline pipeline("appsrc ! " + detector("! identity ! sluicetrack ! sluiceoverlay draw=boxes ! appsink"));
  pipeline.keep_frames();
  pipeline.add_stage("identity", [](const Results& results) {
    EXPECT_THAT(results, ShowsRedAt(4));
    return results.with_objects({Object("mine", 7, 0.9F, {40, 40, 16, 16})});
  });
  pipeline.start();
  pipeline.push(red_at(4), 1.5);
  const Results results = pipeline.next().value();
  EXPECT_THAT(results, Shows("mine", 40, 40, 16));
  EXPECT_EQ(pipeline.position(), 1.5);
  const Tensor drawn = results.frame().value().rgb();
  const Tensor again = draw(red_at(4), results, {{"draw", "boxes"}});
  EXPECT_EQ(std::memcmp(drawn.data, again.data, drawn.size()), 0);
  EXPECT_NE(std::memcmp(drawn.data, red_pixels(4)->data(), drawn.size()), 0);
  for (int frame = 0; frame < 20; ++frame) pipeline.push(red_at(4), 2 + 0.1 * frame);
  pipeline.finish();
  EXPECT_FALSE(pipeline.poll());
}

TEST(Library, ReplacesTheResultsAndRegionsOfABuffer) {
  register_elements();
  GstBuffer* buffer = gst_buffer_new();
  const Object found("a", 0, 1, {1, 2, 3, 4});
  replace_results(buffer, Results(64, 64).with_objects({found, found.with_label("b", 1)}));
  replace_results(buffer, results_of(buffer).at(0).with_objects({found.with_track(5)}));
  EXPECT_EQ(gst_buffer_get_n_meta(buffer, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE), 1U);
  EXPECT_EQ(results_of(buffer).at(0).objects().at(0).track(), 5U);
  gst_buffer_unref(buffer);
}

TEST(Library, TracksAndCountsPicturesFromFiles) {
  const Folder folder;
  const Analyser analyser(marker());
  Tracker tracker;
  Zones zones(Options{{"zones", "[[line]]\nname = 'middle'\npoints = [[0.5, 1], [0.5, 0]]"}});
  uint64_t crossings = 0;
  for (int x = 0; x < 48; x += 3) {
    const Frame frame = read_picture(folder.write("a.png", encode_picture(red_at(x), "png")));
    crossings =
        zones.update(tracker.update(analyser.run(frame), x / 30.0, frame), x / 30.0).counts().at(0).in;
  }
  EXPECT_EQ(crossings, 1U);
  EXPECT_THAT([] { read_picture("absent.png"); },
              Throws<sluice::Error>(Property(&sluice::Error::cause, Cause::not_found)));
}

TEST(Library, AWaitCanBeInterrupted) {
  Pipeline pipeline("appsrc ! " + detector("! appsink"));
  pipeline.start();
  {
    const Interruptible at_once([] { return true; });
    EXPECT_ERROR(pipeline.next(), "cancelled");
  }
  pipeline.push(red_at(4), 0);
  EXPECT_THAT(pipeline.next().value(), ShowsRedAt(4));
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

TEST(Slow, APipelineWhoseResultsNobodyTakesSaysSo) {
  Pipeline pipeline("videotestsrc ! video/x-raw,width=8,height=8 ! appsink");
  pipeline.start();
  EXPECT_ERROR(pipeline.wait(), "64 results hold up the pipeline");
  EXPECT_FALSE(pipeline.next()->inferred());
}

}  // namespace
