// Models and analysers, and the frames that they take.

#include <gst/video/video.h>
#include <sys/mman.h>

#include <atomic>
#include <future>

#include "app.hpp"

namespace app {
namespace {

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

}  // namespace
}  // namespace app
