#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/media/options/inference_options.hpp"
#include "core/media/video/analyser.hpp"

namespace sluice {

/// Which of a detector's objects are kept, by class-thresholds, min-size, max-size and ignore.
class ObjectFilter {
 public:
  /// Fails on a setting that cannot be read.
  explicit ObjectFilter(const InferenceOptions& settings);

  /// Loads the model, with a threshold low enough for every class. Call it once, before `apply`.
  std::shared_ptr<const Analyser> load_model(AnalyserOptions options, const std::shared_ptr<Device>& device);

  /// Drops what is not to be kept. Polygons in pixels are taken to be for a picture of the size `first`.
  /// Each pixel of the options stands for `enlargement` of those, and of the frame's.
  void apply(std::vector<Object>& objects, const Frame& frame, const Rect& first, int enlargement) const;

 private:
  struct ClassThreshold {
    std::vector<std::string> name;  ///< one, as a list for `is_among`
    float threshold = 0;
  };

  /// Of the upright picture. A side under 1 is a share of the picture's.
  struct Size {
    float width = 0;
    float height = 0;
  };

  [[nodiscard]] float threshold_for(const Object& object) const;
  [[nodiscard]] bool fits(const Box& box, const Frame& frame, int enlargement) const;
  [[nodiscard]] bool ignores(const Box& box, const Frame& frame, const Rect& first) const;

  std::vector<ClassThreshold> thresholds_;
  float threshold_ = 0;
  std::optional<Size> least_;
  std::optional<Size> most_;
  std::vector<std::vector<Keypoint>> ignored_;
};

}  // namespace sluice
