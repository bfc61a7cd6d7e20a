#pragma once

#include <deque>
#include <mutex>

#include "core/media/video/recipe/recipe.hpp"
#include "core/runtime/job.hpp"
#include "core/runtime/model.hpp"

namespace sluice {

/// A model that runs at whatever size its picture's target has, or at the next of some rungs. A size is
/// compiled when it is first needed, and only the last few keep their memory. Thread-safe.
class ModelSizes final : public LoadedProgram, public std::enable_shared_from_this<ModelSizes> {
 public:
  /// The one for this executable, which `model` gave for `recipe` and `options`.
  static std::shared_ptr<const ModelSizes> of(const std::shared_ptr<const Executable>& described,
                                              const Model& model, const Recipe& recipe,
                                              const CompileOptions& options);

  ModelSizes(std::shared_ptr<const Executable> described, const Model& model, const Recipe& recipe,
             CompileOptions options);

  /// Nothing if the model cannot run at that size.
  [[nodiscard]] std::optional<Types> outputs_at(int width, int height) const;
  /// For a recipe with a `largest_side`: the region at about its own size, with padding to the right and
  /// below.
  [[nodiscard]] Sampling fit(const Frame& frame, Rect region) const;

  [[nodiscard]] Engine engine() const { return {shared_from_this()}; }
  [[nodiscard]] std::unique_ptr<ProgramInstance> instantiate() const override;

 private:
  using Size = std::pair<int, int>;
  class Instance;

  [[nodiscard]] int rung_for(int side) const;
  [[nodiscard]] std::pair<PictureInput, Types> prepare(Size size) const;
  [[nodiscard]] std::shared_ptr<const Executable> compile(Size size) const;

  std::shared_ptr<const Executable> described_;
  Model model_;
  Description settings_;
  CompileOptions options_;
  int largest_side_;
  mutable std::mutex mutex_;
  mutable std::deque<std::pair<Size, std::shared_ptr<const Executable>>> recent_;
};

}  // namespace sluice
