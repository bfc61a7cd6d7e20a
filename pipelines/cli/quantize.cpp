#include <algorithm>

#include "core/base/error.hpp"
#include "core/compiler/compile.hpp"
#include "core/compiler/quantise/calibrator.hpp"
#include "core/media/changes/agreement.hpp"
#include "core/media/video/analyser.hpp"
#include "core/program/blob.hpp"
#include "core/runtime/verify.hpp"
#include "pipelines/cli/footage.hpp"
#include "pipelines/cli/model_setup.hpp"
#include "pipelines/cli/npy.hpp"
#include "pipelines/cli/progress.hpp"

namespace sluice::cli {
namespace {

void print_share(const Agreement& agreement, std::string_view of_what) {
  if (agreement.total > 0)
    fmt::print("Agreement with f32: {:.3f} of {} {}.\n", agreement.share(), agreement.total, of_what);
}

/// The labels and texts alone.
Findings words_of(Findings findings) {
  std::erase_if(findings.attributes,
                [](const Attribute& one) { return one.kind == Attribute::Kind::vector; });
  return {.attributes = std::move(findings.attributes)};
}

/// How far the quantised model's results are from the float one's.
class Cost {
 public:
  void compare(Tensors actual, Tensors expected) {
    for (size_t i = 0; i < expected.size(); ++i) {
      if (is_float(expected[i].element()) && actual[i].type() == expected[i].type())
        errors_.push_back(relative_error(actual[i], expected[i]));
    }
    ++frames_;
  }

  void compare(const Findings& actual, const Findings& expected) {
    boxes_.add({actual.objects}, {expected.objects});
    labels_.add(words_of(actual), words_of(expected));
  }

  void print() {
    fmt::print("Compared on {} frame{}.\n", frames_, frames_ == 1 ? "" : "s");
    print_share(boxes_, "confident detections");
    print_share(labels_, "labels and texts");
    if (errors_.empty()) return;
    std::ranges::sort(errors_);
    fmt::print("Relative L2 error of the outputs: median {:.3f}, worst {:.3f}.\n",
               errors_[errors_.size() / 2], errors_.back());
  }

 private:
  int frames_ = 0;
  std::vector<double> errors_;
  Agreement boxes_;
  Agreement labels_;
};

}  // namespace

void quantize(const ModelArguments& arguments, const QuantizeArguments& footage, const std::string& output) {
  ModelSetup setup(arguments, ModelSetup::Missing::invent);
  if (setup.device->target().quantises || (setup.described && setup.described->audio) ||
      std::ranges::any_of(footage.files, is_npy))
    return quantize_fixed_point(arguments, footage.files, output);
  require(setup.described.has_value(), "{}", setup.why_not_described);
  print_warnings(setup.described->warnings);
  const Specialisation& inputs = setup.described->inputs;
  Specialisation ungated = inputs;
  ungated.gate.clear();
  const int count = std::max(footage.frames / static_cast<int>(footage.files.size()), 1);
  const Analyser original({arguments.model,
                           {.description = arguments.description,
                            .input_size = arguments.input_size,
                            .threshold = Agreement::kLeastScore}},
                          setup.device);
  const auto each_picture = [&](const std::string& activity, double phase, const auto& visit) {
    for (const std::string& file : footage.files) {
      const Progress progress(activity + file);
      visit_frames(file, count, phase, [&](const Frame& frame) {
        visit(original.plan(frame, {0, 0, frame.width, frame.height}));
      });
    }
  };

  const Graph graph = setup.model.import(inputs);
  Calibrator calibrator = in_context(setup.model.path(), [&] { return Calibrator(graph); });
  const std::string blob =
      write_blob(sluice::compile(calibrator.probe(), setup.device->target(), {}, ungated));
  const auto probe = std::make_shared<const Executable>(blob, setup.device)->create_request();
  each_picture("calibrating on ", 0, [&](const Sampling& picture) {
    calibrator.observe(probe->run({}, {&picture, 1}));
  });
  const Calibration calibration = calibrator.finish();
  setup.model.calibrate(calibration);
  setup.model.save(output, inputs, *setup.device, setup.options);
  fmt::print("{}: {} layers in int8.\n", output, calibration.size());

  // On the frames half-way between those that it was calibrated on, where there are any.
  Cost cost;
  const auto exact = original.executable()->create_request();
  const auto rounded = setup.model.compile(inputs, setup.device, setup.options)->create_request();
  each_picture("comparing on ", 0.5, [&](const Sampling& picture) {
    const Tensors expected = exact->run({}, {&picture, 1});
    const Tensors actual = rounded->run({}, {&picture, 1});
    cost.compare(actual, expected);
    cost.compare(original.decode(actual, 0, picture), original.decode(expected, 0, picture));
  });
  cost.print();
}

}  // namespace sluice::cli
