#pragma once

#include <memory>

#include "core/media/video/recipe/picture_input.hpp"
#include "core/runtime/job.hpp"
#include "core/runtime/model.hpp"

namespace sluice {

/// Runs a text reader of open width on lines of any length. A line runs at the described width, doubled until
/// the line fits, so its result depends on nothing but itself. Each width is compiled when a line first needs
/// it. Thread-safe.
class LineWidths {
 public:
  /// The one for this executable, which `model` gave for `input` and `options`.
  static std::shared_ptr<LineWidths> of(const std::shared_ptr<const Executable>& narrowest,
                                        const Model& model, const PictureInput& input,
                                        const CompileOptions& options);

  LineWidths(const std::shared_ptr<const Executable>& narrowest, const Model& model,
             const PictureInput& input, const CompileOptions& options);

  /// A longer line is squeezed to this.
  [[nodiscard]] int widest() const;

  [[nodiscard]] const Engine& engine_for(const Sampling& line) const;

 private:
  int narrowest_;
  std::vector<Engine> engines_;  ///< each is twice as wide as the last
};

}  // namespace sluice
