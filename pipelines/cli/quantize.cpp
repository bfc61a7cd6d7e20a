#include <algorithm>
#include <chrono>
#include <deque>

#include "core/base/error.hpp"
#include "core/compiler/compile.hpp"
#include "core/compiler/quantise/calibrator.hpp"
#include "core/compiler/quantise/sensitivity.hpp"
#include "core/frame/frame_copy.hpp"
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

  [[nodiscard]] double mean_squared_error() const {
    double sum = 0;
    for (const double error : errors_) sum += error * error;
    return errors_.empty() ? 0 : sum / static_cast<double>(errors_.size());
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

/// The same frame turned, mirrored or enlarged, so that the ranges also hold what other scenes show.
Sampling variation(const Analyser& analyser, Frame frame, int number) {
  constexpr std::array kTurns{Orientation::mirror, Orientation::rotate_90, Orientation::upright,
                              Orientation::flip, Orientation::rotate_270};
  frame.orientation = kTurns.at(number % kTurns.size());
  const int zoom = number % 3 + 1;
  const int width = std::max(frame.width / zoom, 1);
  const int height = std::max(frame.height / zoom, 1);
  return analyser.plan(frame, {(frame.width - width) * (number % 4) / 3,
                               (frame.height - height) * (number % 7) / 6, width, height});
}

/// A picture with pixels of its own.
struct KeptPicture {
  explicit KeptPicture(const Sampling& picture) : pixels(picture.frame), sampling(picture) {
    sampling.frame = pixels.frame();
  }

  FrameCopy pixels;
  Sampling sampling;
};

Tensors run(Request& request, const Sampling& picture) { return request.run({}, {&picture, 1}); }

/// On one core: the least of a few runs of each, in turn.
std::array<double, 2> milliseconds_of(std::array<Request*, 2> requests, const Sampling& picture) {
  constexpr int kRuns = 7;
  std::array<double, 2> least{INFINITY, INFINITY};
  for (size_t turn = 0; turn < 2 * kRuns; ++turn) {
    const auto start = std::chrono::steady_clock::now();
    requests.at(turn % 2)->run({}, {&picture, 1}, {.threads = 1});
    const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
    least.at(turn % 2) = std::min(least.at(turn % 2), took.count());
  }
  return least;
}

class FootageQuantiser {
 public:
  FootageQuantiser(ModelSetup& setup, const ModelArguments& arguments, const QuantizeArguments& footage)
      : setup_(setup),
        footage_(footage),
        original_({.model = arguments.model,
                   .reading = {.description = arguments.description,
                               .input_size = arguments.input_size,
                               .threshold = Agreement::kLeastScore},
                   .keeps_size = true},
                  setup.device),
        inputs_(setup.described.value().inputs),
        exact_(original_.executable()->create_request()) {
    require(!original_.is_temporal() && original_.task() != Task::transform, Cause::bad_model,
            "{} has state, takes a clip or gives video, and footage calibrates only models that analyse "
            "single pictures",
            arguments.model);
    inputs_.gate.clear();
    // The model may be one that was calibrated before.
    setup.model.calibrate({});
    graph_ = setup.model.import(inputs_);
  }

  Calibration calibrate() {
    constexpr int kKeptPictures = 4;
    Calibrator calibrator = in_context(setup_.model.path(), [&] { return Calibrator(graph_); });
    const std::unique_ptr<Request> probe = request_for(calibrator.probe());
    int number = 0;
    each_frame("calibrating on ", 0, [&](const Frame& frame) {
      const Sampling picture = original_.plan(frame, {0, 0, frame.width, frame.height});
      calibrator.observe(run(*probe, picture));
      calibrator.observe(run(*probe, variation(original_, frame, number)));
      if (number++ % std::max(footage_.frames / kKeptPictures, 1) == 0 && kept_.size() < kKeptPictures)
        kept_.emplace_back(picture);
    });
    for (const uint8_t level : {0, 255}) {
      const Frame plain{.width = 1,
                        .height = 1,
                        .model = ColourModel::grey,
                        .components = {{{&level, 1}}},
                        .full_range = true};
      calibrator.observe_extreme(
          run(*probe, {plain, {0, 0, 1, 1}, {0, 0, original_.width(), original_.height()}}));
    }
    return calibrator.finish();
  }

  Calibration spare_sensitive_layers(const Calibration& all) {
    const Progress progress("looking for sensitive layers");
    std::vector<std::vector<Tensor>> expected;
    for (const KeptPicture& picture : kept_) {
      std::vector<Tensor>& outputs = expected.emplace_back();
      for (const Tensor& output : run(*exact_, picture.sampling))
        outputs.push_back(Tensor::copy_of(output.type(), output.data()));
    }
    return without_sensitive_layers(graph_, all, [&](const Calibration& some) {
      const std::unique_ptr<Request> rounded = request_for(apply_calibration(graph_, some));
      Cost cost;
      for (size_t i = 0; i < kept_.size(); ++i) cost.compare(run(*rounded, kept_[i].sampling), expected[i]);
      return cost.mean_squared_error();
    });
  }

  /// On the frames half-way between those that it was calibrated on, where there are any.
  void report(const Calibration& calibration) {
    Cost cost;
    const std::unique_ptr<Request> rounded = request_for(apply_calibration(graph_, calibration));
    each_frame("comparing on ", 0.5, [&](const Frame& frame) {
      const Sampling picture = original_.plan(frame, {0, 0, frame.width, frame.height});
      const Tensors expected = run(*exact_, picture);
      const Tensors actual = run(*rounded, picture);
      cost.compare(actual, expected);
      cost.compare(original_.decode(actual, 0, picture), original_.decode(expected, 0, picture));
    });
    cost.print();
    if (!setup_.device->target().gains_by_calibration) {
      return fmt::print("Speed: integers would not be faster on {}, so there the file runs in f32.\n",
                        setup_.device->target().name);
    }
    const auto [before, after] =
        milliseconds_of({request_for(graph_).get(), rounded.get()}, kept_.at(0).sampling);
    fmt::print("Speed: {:.2f} times that of f32 on one core ({:.2f} ms a frame, from {:.2f}).\n",
               before / after, after, before);
  }

 private:
  [[nodiscard]] std::unique_ptr<Request> request_for(const Graph& graph) const {
    const CompileOptions options{.disabled_passes = setup_.options.disabled_passes};
    const std::string blob = write_blob(sluice::compile(graph, setup_.device->target(), options, inputs_));
    return std::make_shared<const Executable>(blob, setup_.device)->create_request();
  }

  void each_frame(const std::string& activity, double phase,
                  const std::function<void(const Frame&)>& visit) const {
    const int count = std::max(footage_.frames / static_cast<int>(footage_.files.size()), 1);
    for (const std::string& file : footage_.files) {
      const Progress progress(activity + file);
      visit_frames(file, count, phase, visit);
    }
  }

  ModelSetup& setup_;
  const QuantizeArguments& footage_;
  Analyser original_;
  Specialisation inputs_;  // for whole outputs
  std::unique_ptr<Request> exact_;
  Graph graph_;
  std::deque<KeptPicture> kept_;
};

}  // namespace

void quantize(const ModelArguments& arguments, const QuantizeArguments& footage, const std::string& output) {
  ModelSetup setup(arguments, ModelSetup::Missing::invent);
  if (setup.device->target().quantises || (setup.described && setup.described->audio) ||
      std::ranges::any_of(footage.files, is_npy))
    return quantize_fixed_point(arguments, footage.files, output);
  require(setup.described.has_value(), "{}", setup.why_not_described);
  print_warnings(setup.described->warnings);
  FootageQuantiser quantiser(setup, arguments, footage);
  const Calibration all = quantiser.calibrate();
  const Calibration calibration = quantiser.spare_sensitive_layers(all);
  setup.model.calibrate(calibration);
  setup.model.save(output, setup.described->inputs, *setup.device, setup.options);
  const size_t wide = all.size() - calibration.size();
  fmt::print("{}: {} layers in int8{}.\n", output, calibration.size(),
             wide > 0 ? fmt::format(", and {} left in f32 for accuracy", wide) : "");
  quantiser.report(calibration);
}

}  // namespace sluice::cli
