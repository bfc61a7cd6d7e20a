#include "core/media/detector.hpp"

#include <algorithm>

#include "core/media/catalogue.hpp"
#include "core/media/describe.hpp"
#include "core/media/recipe.hpp"

namespace sluice {
namespace {

Types infer_outputs(const Model& model, const Specialisation& inputs) {
  try {
    return model.output_types(inputs);
  } catch (const NeedsValues&) {
    fail("{}: the shapes in this model depend on the values of its picture", model.path());
  }
}

Recipe recipe_for(const Model& model, const std::string& description_path, const std::string& labels_file) {
  ModelOutline outline{model.path(), model.signature(),
                       [&](const Specialisation& inputs) { return infer_outputs(model, inputs); }};
  for (size_t i = 0; i < model.saved_shapes().size(); ++i) {
    Declared& input = outline.signature.inputs.at(i);
    input.type.shape = model.saved_shapes()[i];
    input.has_shape = true;
  }
  return find_recipe(outline, description_path, labels_file);
}

/// Exports often declare an open batch axis and then hard-code 1 in a reshape, so the model is tried.
bool can_batch(const Model& model, const Recipe& recipe, int pictures) {
  const Declared& input = model.signature().inputs[0];
  if (input.has_shape && input.type.shape[0] != kDynamic) return false;
  Types expected = recipe.output_types;
  for (Type& type : expected) {
    if (type.rank() == 0 || type.shape[0] != recipe.input.batch()) return false;
    type.shape[0] = pictures;
  }
  try {
    return infer_outputs(model, recipe.input.specialisation(pictures)) == expected;
  } catch (const Error&) {
    return false;
  }
}

void override_share(float& setting, std::optional<float> value, std::string_view name) {
  setting = value.value_or(setting);
  require(setting >= 0 && setting <= 1, "{} must be from 0 to 1, not {}", name, setting);
}

}  // namespace

DescribedModel describe_model(const Model& model, const std::string& description_path,
                              const std::string& labels_file) {
  Recipe recipe = recipe_for(model, description_path, labels_file);
  return {recipe.input.specialisation(recipe.input.batch()), std::move(recipe.toml),
          std::move(recipe.assumptions)};
}

struct Detector::State {
  Recipe recipe;
  std::vector<bool> wanted;
  std::shared_ptr<const Executable> executable;
  std::shared_ptr<const Executable> batched;
};

Detector::Detector(const DetectorOptions& options, const std::shared_ptr<Device>& device)
    : state_(std::make_unique<State>()) {
  const Model model(resolve_model(options.model));
  Recipe& recipe = state_->recipe = recipe_for(model, options.description, options.labels_file);
  override_share(recipe.threshold, options.threshold, "threshold");
  override_share(recipe.iou_threshold, options.iou_threshold, "iou-threshold");
  state_->wanted = select_classes(recipe.labels, options.classes);

  const auto compile = [&](int64_t pictures) {
    return model.compile(recipe.input.specialisation(pictures), device, options.compile);
  };
  state_->executable = compile(recipe.input.batch());
  // The decoder reads the outputs unchecked.
  require(state_->executable->output_types() == recipe.output_types,
          "{}: the compiled model's outputs are not of the types that were described", model.path());
  if (options.batch_size <= 1) return;
  if (options.batch_size == recipe.input.batch()) {
    state_->batched = state_->executable;
  } else if (can_batch(model, recipe, options.batch_size)) {
    state_->batched = compile(options.batch_size);
  } else {
    recipe.assumptions.push_back(fmt::format("the model cannot take a batch of {}, so it takes {} at a time",
                                             options.batch_size, recipe.input.batch()));
  }
}

Detector::~Detector() = default;

const std::shared_ptr<const Executable>& Detector::executable() const { return state_->executable; }

const std::shared_ptr<const Executable>& Detector::batched() const { return state_->batched; }

Sampling Detector::plan(const Frame& frame, Rect region) const {
  const PictureInput& input = state_->recipe.input;
  return fit_region(frame, region, input.resize, input.width(), input.height());
}

Detections Detector::decode(Tensors outputs, int index, const Sampling& sampling) const {
  return state_->recipe.decode(outputs, index, sampling, state_->wanted);
}

const std::vector<std::string>& Detector::assumptions() const { return state_->recipe.assumptions; }

}  // namespace sluice
