#pragma once

#include "core/media/video/recipe/picture_input.hpp"
#include "core/runtime/batch_ladder.hpp"
#include "core/runtime/model.hpp"

namespace sluice {

/// The batches that are worth running on the device, or on the first of a list.
const std::vector<int>& batch_sizes_of(const std::shared_ptr<Device>& device);

/// Compiles a model for pictures to take more of them at once. What a file declares is no guide: many fix a
/// batch of 1 and take any, and many leave it open and then hard-code 1 in a reshape. So the model is tried.
struct Batches {
  Model model;
  PictureInput input;
  Types outputs;  ///< of `single`, as described
  CompileOptions options;
  std::shared_ptr<const Executable> single;

  /// Null if the model cannot take that many.
  [[nodiscard]] std::shared_ptr<const Executable> compile(int size,
                                                          const std::shared_ptr<Device>& device) const;
  /// The same for a ladder, which leaves out what would take too much of a GPU's memory.
  [[nodiscard]] std::optional<Engine> rung(int size) const;
  /// The one that all users of `single` share. Null if its device gains nothing by batches.
  [[nodiscard]] std::shared_ptr<BatchLadder> ladder() const;
};

}  // namespace sluice
