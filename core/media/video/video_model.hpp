#pragma once

#include "core/media/changes/change_watch.hpp"
#include "core/media/gallery/gallery.hpp"
#include "core/media/options/inference_options.hpp"
#include "core/media/video/analyser.hpp"
#include "core/media/video/frame_planner.hpp"

namespace sluice {

/// From the option `task`, which may be empty.
std::optional<Task> parse_task(const std::string& name);

/// A model for pictures, loaded as the options say. The elements and the C++ API both start from this.
struct VideoModel {
  /// Without a task, it does whichever the model is for. The reader is for a gallery.
  VideoModel(const InferenceOptions& options, std::optional<Task> task, const std::shared_ptr<Device>& device,
             const PictureReader& read_picture = {});

  /// For one stream's FramePlanner. Null unless inference is change-aware.
  [[nodiscard]] std::shared_ptr<ChangeWatch> new_watch() const;

  std::shared_ptr<const Analyser> analyser;
  Subjects subjects;
  Workload workload;
  std::optional<ChangeTolerance> tolerance;
  std::vector<std::string> warnings;  ///< each must reach the user
};

/// A warning, once too few checks have agreed with dense inference. `tolerance` is as the user wrote it.
std::optional<std::string> disagreement_in(const ChangeStatistics& changes, std::string_view tolerance);

}  // namespace sluice
