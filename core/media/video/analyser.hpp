#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/frame/frame.hpp"
#include "core/media/results/findings.hpp"
#include "core/media/video/object_crop.hpp"
#include "core/media/video/recipe/recipe.hpp"
#include "core/runtime/executable.hpp"
#include "core/runtime/scheduler.hpp"

namespace sluice {

class LineWidths;
class Model;
class ModelSizes;
class Transformer;

struct AnalyserOptions {
  std::string model;  ///< a file, or a name from the catalogue
  Reading reading;
  CompileOptions compile;
  int batch_size = 1;                    ///< 0 for the device's own sizes, as the load asks for them
  std::shared_ptr<Device> change_aware;  ///< if set, the model is compiled for this device too
  bool keeps_size = false;  ///< every picture is planned for `executable`, whatever size the model could take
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
  /// For each of one job's pictures: `executable`, unless it needs an input of another size.
  [[nodiscard]] std::vector<Engine> engines_for(std::span<const Sampling> pictures) const;

  /// For the device `change_aware`; null if there is none, or if the model takes several frames a run, has
  /// state, gives video, or takes pictures of several sizes.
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
  [[nodiscard]] const Crop& crop() const { return recipe_.input.crop; }
  [[nodiscard]] const Clip& clip() const { return recipe_.input.clip; }
  [[nodiscard]] bool has_state() const { return !recipe_.input.state.empty(); }
  [[nodiscard]] bool is_temporal() const { return recipe_.input.is_temporal(); }
  [[nodiscard]] bool finds_lines() const { return recipe_.heads.front()->finds_lines(); }
  [[nodiscard]] bool reads_text() const { return std::ranges::any_of(recipe_.heads, &Head::takes_any_width); }
  /// The name of the first embedding that it gives; empty if there is none.
  [[nodiscard]] std::string embedding() const;
  /// The description's, for those that the user does not set.
  [[nodiscard]] float smoothing() const { return recipe_.smoothing; }
  [[nodiscard]] float match_threshold() const { return recipe_.match_threshold; }
  /// The same for analysers whose results are the same, on whatever device.
  [[nodiscard]] const std::string& digest() const { return digest_; }
  /// Null unless its task is to transform.
  [[nodiscard]] const Transformer* transformer() const { return transformer_.get(); }
  /// Whether its findings include an alpha mask.
  [[nodiscard]] bool makes_alpha() const { return makes_alpha_; }

  /// How to show the model a region of a frame. The region is clipped to the frame and may end up empty.
  [[nodiscard]] Sampling plan(const Frame& frame, Rect region) const;
  /// The same for an earlier stage's object, cropped as the description says. It gives a picture or a
  /// problem.
  [[nodiscard]] ObjectView plan_object(const Frame& frame, const Object& object) const;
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
  /// For a warning that frames give rise to: true only the first time.
  [[nodiscard]] bool is_news(const std::string& warning) const;

 private:
  [[nodiscard]] bool reads_wider_lines(const Model& model) const;
  void follow_sizes(const Model& model, const CompileOptions& options);

  Recipe recipe_;
  bool makes_alpha_;
  std::string digest_;
  std::shared_ptr<const Executable> executable_;
  std::shared_ptr<const Executable> batched_;  ///< null if `batch_size` is 1 or the model cannot batch
  std::shared_ptr<BatchLadder> ladder_;
  std::shared_ptr<const Executable> change_aware_;
  std::optional<Recipe> survey_;             ///< of a detector
  std::shared_ptr<LineWidths> line_widths_;  ///< of a text reader whose width is open
  std::shared_ptr<const ModelSizes> sizes_;  ///< of a detector whose size follows the picture's
  std::shared_ptr<const Transformer> transformer_;
  mutable std::mutex told_mutex_;
  mutable std::set<std::string> told_;
};

}  // namespace sluice
