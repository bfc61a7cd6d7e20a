#pragma once

#include <memory>

#include "core/media/video/recipe/picture_input.hpp"
#include "core/runtime/model.hpp"
#include "core/runtime/scheduler.hpp"

namespace sluice {

/// Runs a text reader of open width on lines of any length. A line runs at the described width, doubled until
/// the line fits, so its result depends on nothing but itself. Each width is compiled when a line first needs
/// it. Thread-safe.
class LineWidths : public std::enable_shared_from_this<LineWidths> {
 public:
  /// The one for this executable, which `model` gave for `input` and `options`.
  static std::shared_ptr<LineWidths> of(const std::shared_ptr<const Executable>& narrowest,
                                        const Model& model, const PictureInput& input,
                                        const CompileOptions& options);

  LineWidths(std::shared_ptr<const Executable> narrowest, const Model& model, PictureInput input,
             CompileOptions options);
  ~LineWidths();

  /// A longer line is squeezed to this.
  [[nodiscard]] int widest() const;

  /// Runs `executable`, of the described width, unless a line is wider. Then each line runs alone, and the
  /// run gives all outputs of the first line, then all of the second, and so on.
  [[nodiscard]] Engine engine(const std::shared_ptr<const Executable>& executable);

 private:
  struct Width;
  class Runner;

  /// For the described width, doubled so many times.
  std::shared_ptr<const Executable> program(size_t doublings);

  Model model_;
  PictureInput input_;
  CompileOptions options_;
  std::shared_ptr<Device> device_;
  std::vector<Width> widths_;
};

}  // namespace sluice
