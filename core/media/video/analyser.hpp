#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/frame/frame.hpp"
#include "core/media/results/findings.hpp"
#include "core/media/video/recipe/recipe.hpp"
#include "core/runtime/executable.hpp"
#include "core/runtime/scheduler.hpp"

namespace sluice {

class LineWidths;
class Model;

struct AnalyserOptions {
  std::string model;  ///< a file, or a name from the catalogue
  Reading reading;
  CompileOptions compile;
  int batch_size = 1;                    ///< 0 for the device's own sizes, as the load asks for them
  std::shared_ptr<Device> change_aware;  ///< if set, the model is compiled for this device too
};

/// A model with its description: everything between a frame and its results but the running. Its const
/// members are thread-safe.
class Analyser {
 public:
  /// Loads, describes and compiles the model, or fails.
  Analyser(const AnalyserOptions& options, const std::shared_ptr<Device>& device);

  /// Takes `frame_capacity()` frames a run, usually 1, and no other input.
  [[nodiscard]] const std::shared_ptr<const Executable>& executable() const { return executable_; }

  /// What a stream runs.
  [[nodiscard]] Workload workload(std::chrono::nanoseconds batch_timeout) const;
  /// `executable`, unless the picture is a line of text that needs a wider input.
  [[nodiscard]] Engine engine_for(const Sampling& picture) const;

  /// For the device `change_aware`; null if there is none, or if the model takes several frames a run or
  /// pictures of several widths.
  [[nodiscard]] const std::shared_ptr<const Executable>& change_aware() const { return change_aware_; }

  [[nodiscard]] Task task() const { return recipe_.task; }
  /// The description in force, as a file that gives the same.
  [[nodiscard]] const std::string& description() const { return recipe_.toml; }
  [[nodiscard]] bool detects() const { return recipe_.task == Task::detect; }
  /// The classes of the objects and masks that it can find; null if they are not known.
  [[nodiscard]] SharedList<ClassName> classes() const;
  /// The least confidence of the objects that it finds.
  [[nodiscard]] float threshold() const { return recipe_.heads.front()->least_confidence(); }
  /// The size of the model's input.
  [[nodiscard]] int width() const { return recipe_.input.width(); }
  [[nodiscard]] int height() const { return recipe_.input.height(); }
  /// Whether its findings include an alpha mask.
  [[nodiscard]] bool makes_alpha() const { return makes_alpha_; }

  /// How to show the model a region of a frame. The region is clipped to the frame and may end up empty.
  [[nodiscard]] Sampling plan(const Frame& frame, Rect region) const;
  /// The same for an earlier stage's object, with as much around it as the description asks for.
  [[nodiscard]] Sampling plan_object(const Frame& frame, const Box& box) const;
  /// For a picture whose outputs only `decode` will read. The first are computed whole, since they are
  /// checked.
  [[nodiscard]] float least_score() const;
  /// What the model says of picture `index` of a run. Does not read the frame's pixels.
  [[nodiscard]] Findings decode(Tensors outputs, int index, const Sampling& sampling) const;

  /// The same with a change-aware executable, but with weak detections too.
  [[nodiscard]] Findings survey(Tensors outputs, const Sampling& sampling) const;
  /// What `decode` would give, from a survey of the same outputs.
  [[nodiscard]] Findings sift(Findings surveyed) const;

  /// Sentences that say where the description came from and what was assumed.
  [[nodiscard]] const std::vector<std::string>& assumptions() const { return recipe_.assumptions; }
  /// Why its results may be wrong. Each must reach the user as a warning.
  [[nodiscard]] const std::vector<std::string>& warnings() const { return recipe_.warnings; }

 private:
  [[nodiscard]] bool reads_wider_lines(const Model& model) const;

  Recipe recipe_;
  bool makes_alpha_;
  std::shared_ptr<const Executable> executable_;
  std::shared_ptr<const Executable> batched_;  ///< null if `batch_size` is 1 or the model cannot batch
  std::shared_ptr<BatchLadder> ladder_;
  std::shared_ptr<const Executable> change_aware_;
  std::optional<Recipe> survey_;             ///< of a detector
  std::shared_ptr<LineWidths> line_widths_;  ///< of a text reader whose width is open
};

}  // namespace sluice
