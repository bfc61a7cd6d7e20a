#include "core/media/video/analyser.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/base/hash.hpp"
#include "core/media/audio/audio_recipe.hpp"
#include "core/media/catalogue/resolve.hpp"
#include "core/media/changes/tolerance_map.hpp"
#include "core/media/transform/transformer.hpp"
#include "core/media/video/batches.hpp"
#include "core/media/video/describe.hpp"
#include "core/media/video/line_widths.hpp"
#include "core/media/video/model_probe.hpp"

namespace sluice {
namespace {

Reading with_weak_detections(Reading reading, float threshold) {
  reading.faint_below = threshold;
  reading.threshold = std::min(threshold, ToleranceMap::kLeastScore);
  return reading;
}

}  // namespace

DescribedModel describe_model(const Model& model, const Reading& reading,
                              const std::shared_ptr<Device>& device) {
  if (is_for_audio(model, reading.description)) {
    require(reading.input_size.empty(), Cause::bad_setting,
            "input-size is for pictures, and {} is a model for audio", model.path());
    AudioRecipe audio =
        find_audio_recipe(model, {.description = reading.description, .labels_file = reading.labels_file});
    return {std::move(audio.inputs), std::move(audio.toml), std::move(audio.assumptions), true};
  }
  ModelProbe probe(model, device, {});
  Recipe recipe = find_recipe(probe.outline(), reading);
  return {recipe.input.specialisation(recipe.input.batch()), std::move(recipe.toml),
          std::move(recipe.assumptions), false, std::move(recipe.warnings)};
}

/// A file may leave its width open and then hard-code one, so the model is tried.
bool Analyser::reads_wider_lines(const Model& model) const {
  const std::vector<Declared>& inputs = model.signature().inputs;
  if (recipe_.input.resize != Resize::fit_height || inputs.size() != 1 || is_temporal() ||
      !open_sides(inputs).width || !std::ranges::all_of(recipe_.heads, &Head::takes_any_width))
    return false;
  PictureInput wider = recipe_.input;
  wider.frames.sample.width *= 2;
  const auto differs_in_steps = [](const Type& wide, const Type& usual) {
    return wide.rank() == usual.rank() && wide.rank() >= 3 && wide.is_static() &&
           wide.shape[0] == usual.shape[0] && wide.shape.back() == usual.shape.back();
  };
  try {
    return std::ranges::equal(infer_outputs(model, wider.specialisation(wider.batch())), recipe_.output_types,
                              differs_in_steps);
  } catch (const Error&) {
    return false;
  }
}

void Analyser::follow_sizes(const Model& model, const CompileOptions& options) {
  if (recipe_.input.largest_side == 0 || is_temporal() ||
      !std::ranges::all_of(recipe_.heads, &Head::takes_any_size))
    return;
  sizes_ = ModelSizes::of(executable_, model, recipe_, options);
  if (!sizes_->outputs_at(width() + 32, height() + 32)) {
    sizes_.reset();
    return;
  }
  std::erase_if(recipe_.assumptions, [](const std::string& note) { return note.starts_with(kOpenSizeNote); });
  recipe_.assumptions.push_back(fmt::format(
      "the model runs at about each picture's size, up to {} pixels a side", recipe_.input.largest_side));
}

Analyser::Analyser(const AnalyserOptions& options, const std::shared_ptr<Device>& device)
    : makes_alpha_(!options.reading.opaque.empty()) {
  const Model model(resolve_model(options.model));
  ModelProbe probe(model, device, options.compile);
  recipe_ = find_recipe(probe.outline(), options.reading);
  for (const std::string& warning : model.signature().warnings)
    recipe_.warnings.push_back(fmt::format("{}: {}", model.path(), warning));
  if (options.change_aware) recipe_.input.gate = {};
  executable_ = probe.compile(recipe_.input);
  // The heads read the outputs unchecked.
  require(are_as_described(executable_->output_types(), recipe_.output_types), Cause::bad_model,
          "{}: the compiled model's outputs are not of the types that were described", model.path());
  digest_ = sluice::digest(model.source_digest() + recipe_.toml);
  if (task() == Task::transform) {
    recipe_.input.largest_side = 0;
    transformer_ = std::make_shared<Transformer>(recipe_, probe,
                                                 ModelSizes::of(executable_, model, recipe_, options.compile),
                                                 !batch_sizes_of(device).empty());
    recipe_.assumptions.push_back(transformer_->summary());
    return;
  }
  if (!options.keeps_size) follow_sizes(model, options.compile);
  if (sizes_ || is_temporal()) return;
  Batches batches{model, recipe_.input, recipe_.output_types, options.compile, executable_};
  if (reads_wider_lines(model)) {
    line_widths_ = LineWidths::of(batches, options.batch_size);
    recipe_.assumptions.push_back(
        fmt::format("longer lines run at up to {} pixels wide", line_widths_->widest()));
  }
  if (options.change_aware && recipe_.input.batch() == 1 && !line_widths_)
    change_aware_ = model.compile(recipe_.input.specialisation(1), options.change_aware, options.compile);
  if (change_aware_ && detects())
    survey_ = find_recipe(probe.outline(), with_weak_detections(options.reading, threshold()));
  if (options.batch_size == 1 || change_aware_) return;
  batches.options.start_on_standby = false;  // trying a batch needs the device itself
  if (options.batch_size == 0) {
    ladder_ = batches.ladder();
    return;
  }
  batched_ =
      options.batch_size == recipe_.input.batch() ? executable_ : batches.compile(options.batch_size, device);
  if (!batched_) {
    recipe_.assumptions.push_back(fmt::format("the model cannot take a batch of {}, so it takes {} at a time",
                                              options.batch_size, recipe_.input.batch()));
  }
}

Workload Analyser::workload(std::chrono::nanoseconds batch_timeout) const {
  if (clip().frames > 1) return {.single = {executable_}};
  if (!batched_) return {.single = Engine::of(executable_), .ladder = ladder_};
  return {Engine::of(executable_), Engine::of(batched_), batch_timeout};
}

std::vector<Engine> Analyser::engines_for(std::span<const Sampling> pictures) const {
  std::vector engines(pictures.size(), sizes_ ? sizes_->engine() : Engine::of(executable_));
  if (!line_widths_) return engines;
  std::map<size_t, std::vector<size_t>> by_step;
  for (size_t i = 0; i < pictures.size(); ++i) by_step[line_widths_->step_for(pictures[i])].push_back(i);
  for (const auto& [step, lines] : by_step) {
    const Engine engine = line_widths_->engine_for(step, lines.size());
    for (const size_t line : lines) engines[line] = engine;
  }
  return engines;
}

std::string Analyser::embedding() const {
  for (const auto& head : recipe_.heads) {
    if (std::string name = head->embedding(); !name.empty()) return name;
  }
  return {};
}

bool Analyser::is_news(const std::string& warning) const {
  constexpr size_t kMostTold = 100;
  const std::scoped_lock lock(told_mutex_);
  return told_.size() < kMostTold && told_.insert(warning).second;
}

SharedList<ClassName> Analyser::classes() const {
  std::vector<ClassName> all;
  for (const auto& head : recipe_.heads) {
    const SharedList<ClassName> given = head->classes();
    if (!given) return nullptr;
    all.insert(all.end(), given->begin(), given->end());
  }
  return share(std::move(all));
}

Sampling Analyser::plan(const Frame& frame, Rect region) const {
  if (sizes_) return sizes_->fit(frame, region);
  if (!line_widths_) return recipe_.input.fit(frame, region);
  const Sampling line = fit_region(frame, region, Resize::fit_height, line_widths_->widest(), height());
  return line.source.width > 0 && line.source.height > 0 ? line : recipe_.input.fit(frame, region);
}

ObjectView Analyser::plan_object(const Frame& frame, const Object& object) const {
  const PictureInput& input = recipe_.input;
  const int widest = line_widths_ ? line_widths_->widest() : width();
  ObjectView view = crop_object(input, widest, frame, object);
  if (view.picture || !view.problem.empty()) return view;
  const Box& box = object.box;
  const std::optional<double> scale = input.crop.scale;
  if (scale && !line_widths_ && !sizes_)
    return {fit_around(frame, box, *scale, input.resize, width(), height())};
  const auto margin = static_cast<float>(scale.value_or(1) - 1);
  return {plan(frame, rounded({box.x - box.w * margin / 2, box.y - box.h * margin / 2, box.w * (1 + margin),
                               box.h * (1 + margin)}))};
}

float Analyser::least_score() const {
  return *recipe_.checks_left > 0 ? -INFINITY : recipe_.input.gate.least_score;
}

Findings Analyser::decode(Tensors outputs, int index, const Sampling& sampling) const {
  return recipe_.decode(outputs, index, sampling);
}

Findings Analyser::survey(Tensors outputs, const Sampling& sampling) const {
  return (survey_ ? *survey_ : recipe_).decode(outputs, 0, sampling);
}

Findings Analyser::sift(Findings surveyed) const {
  // A weaker object never suppresses or crowds out a stronger one.
  const float least = threshold();
  std::erase_if(surveyed.objects, [&](const Object& object) { return object.confidence < least; });
  return surveyed;
}

}  // namespace sluice
