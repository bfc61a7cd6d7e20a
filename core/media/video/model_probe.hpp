#pragma once

#include <memory>
#include <vector>

#include "core/media/video/recipe/recipe.hpp"
#include "core/runtime/model.hpp"

namespace sluice {

/// Whether a compiled model's outputs are the described ones. Compiling may settle a size that importing left
/// open.
bool are_as_described(const Types& compiled, const Types& described);

/// A grey picture of stripes, which differs with `number` and lies in `pixels`.
Frame test_card(int number, std::vector<uint8_t>& pixels);

/// The types of a video model's outputs, without compiling it.
Types infer_outputs(const Model& model, const Specialisation& inputs);

/// Compiles and runs a model on one device, while its description is sought. It keeps each executable alive,
/// so that asking again costs nothing. The model must outlive it.
class ModelProbe {
 public:
  ModelProbe(const Model& model, std::shared_ptr<Device> device, CompileOptions options)
      : model_(model), device_(std::move(device)), options_(std::move(options)) {}

  std::shared_ptr<const Executable> compile(const PictureInput& input);
  /// A clip is that picture over and over.
  std::vector<Tensor> run(const PictureInput& input, const Sampling& picture);
  /// Refers to this probe.
  ModelOutline outline();

 private:
  const Model& model_;
  std::shared_ptr<Device> device_;
  CompileOptions options_;
  std::vector<std::shared_ptr<const Executable>> kept_;
};

}  // namespace sluice
