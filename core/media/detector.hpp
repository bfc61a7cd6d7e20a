#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/media/frame.hpp"
#include "core/media/results.hpp"
#include "core/runtime/executable.hpp"

namespace sluice {

struct DetectorOptions {
  std::string model;        ///< a file, or a name from the catalogue
  std::string description;  ///< a TOML file; empty to find one
  std::string labels_file;
  CompileOptions compile;
  int batch_size = 1;
  std::optional<float> threshold;
  std::optional<float> iou_threshold;
  std::vector<std::string> classes;  ///< labels or numbers to keep; empty keeps all
};

struct Detections {
  std::vector<Object> objects;  ///< by falling confidence
  bool non_finite = false;      ///< the model gave NaN or infinity; what that touched was dropped
};

/// A detection model with its description: everything between a frame and its objects but the running.
/// Its const members are thread-safe.
class Detector {
 public:
  /// Loads, describes and compiles the model, or fails: nothing is left to go wrong at the first frame.
  Detector(const DetectorOptions& options, const std::shared_ptr<Device>& device);
  ~Detector();

  /// Takes `frame_capacity()` frames a run, usually 1, and no other input.
  [[nodiscard]] const std::shared_ptr<const Executable>& executable() const;
  /// Takes `batch_size` frames a run; null if that is 1 or the model cannot batch, so callers loop.
  [[nodiscard]] const std::shared_ptr<const Executable>& batched() const;

  /// How to show the model a region of a frame. The region is clipped to the frame and may end up empty.
  [[nodiscard]] Sampling plan(const Frame& frame, Rect region) const;
  /// The objects of picture `index` of a run. Does not read the frame's pixels.
  [[nodiscard]] Detections decode(Tensors outputs, int index, const Sampling& sampling) const;

  /// Sentences that say where the description came from and what was assumed.
  [[nodiscard]] const std::vector<std::string>& assumptions() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sluice
