#pragma once

#include <optional>

#include "core/base/text.hpp"
#include "core/media/results/kinds/kinds.hpp"

// Positions are in the stored pixels of the frame's visible picture. Results are copied for each element
// that adds to them, so whatever is large is shared and never changed in place.

namespace sluice {

class Analyser;

/// A class that a model can give.
struct ClassName {
  std::string label;
  int id = 0;
};

/// An inference element that a frame has passed.
struct Stage {
  std::string name;               ///< the element's
  bool ran = true;                ///< false if it skipped the frame, or did not look at all that it is for
  SharedList<ClassName> classes;  ///< of the objects and masks that it can add; null if they are not known
  std::weak_ptr<const Analyser> model;  ///< with which a later stage can treat its own pictures alike
};

/// A box as a detector gave it.
struct Detection {
  std::string label;
  int label_id = 0;
  float confidence = 0;
  Box box;
  int stage = kNoStage;
  double ago = 0;  ///< seconds before this frame
};

struct Object {
  std::string label;
  int label_id = 0;
  float confidence = 0;
  Box box;  ///< always along the axes: of a rotated object, its bounds
  std::vector<Keypoint> keypoints;
  std::vector<Object> children;
  uint64_t track = 0;      ///< from 1; 0 if it has none
  bool predicted = false;  ///< carried here by the tracker, not seen in this frame
  std::optional<RotatedBox> rotated;
  std::optional<Mask> mask;  ///< a cell of 128 or more is part of the object
  SLUICE_RESULT_KINDS(SLUICE_RESULT_FIELD)
  int stage = kNoStage;  ///< which of the frame's stages made it
  /// The detector's own boxes and classes, if the tracker merged several or voted for another label.
  std::vector<Detection> detections;
  /// On the frame in which it gets its track: where it was seen before, oldest first.
  std::vector<Detection> earlier;
};

/// What `sluice run` adds to an event. Each is empty if there is none.
struct EventLinks {
  std::string id;        ///< in the site's history
  std::string snapshot;  ///< addresses in the site's API
  std::string clip;
};

struct ZoneEvent {
  std::string type;  ///< "zone-enter", "zone-leave", "zone-dwell" or "line-cross"
  std::string zone;  ///< the name of the zone or line
  uint64_t track = 0;
  std::string label;
  std::string direction;          ///< of a crossing: "in" or "out"
  std::optional<double> seconds;  ///< spent in the zone
  double ago = 0;                 ///< seconds from when it happened to the frame that reports it
  std::string reason;             ///< why a visit ended, if the object was not seen to leave
  std::optional<uint64_t> count;  ///< of the objects in a zone
  EventLinks links;
};

/// A zone or a line, with its counts since the stream began.
struct ZoneCount {
  std::string name;
  bool line = false;
  std::vector<Keypoint> points;
  uint64_t in = 0;      ///< entries, or crossings inwards
  uint64_t out = 0;     ///< exits, or crossings outwards
  uint64_t inside = 0;  ///< tracks in a zone now
};

struct TrackReport;

struct FrameResults {
  std::vector<Object> objects;
  bool inferred = true;  ///< no inference element has skipped the frame
  SLUICE_RESULT_KINDS(SLUICE_RESULT_FIELD)
  std::vector<ZoneEvent> events;
  std::vector<ZoneCount> counts;
  /// From change-aware inference: each cell is the share of the work that was done there, out of 255.
  std::vector<Mask> recomputed;
  /// In pipeline order, so every frame of a stream has a stage at the same index.
  std::vector<Stage> stages;
  /// Whether something other than the stages may add objects, of any class.
  bool open_ended = true;
  /// What the tracker knows of its tracks, those out of sight too. Null if there was no tracker.
  std::shared_ptr<const TrackReport> tracks;
  /// The visits that were still open when the stream ended. `counts` is from before they were closed.
  std::vector<ZoneEvent> closed;
  /// How many times models have enlarged the frame, and to what width.
  int enlargement = 1;
  int enlarged_width = 0;

  /// The pixels of a frame that wide to each of the user's, which are the source's. A frame that something
  /// else has scaled since is a source of its own.
  [[nodiscard]] int enlargement_at(int width) const { return width == enlarged_width ? enlargement : 1; }

  /// Gives the new stage's index.
  int add_stage(Stage stage) {
    inferred = inferred && stage.ran;
    stages.push_back(std::move(stage));
    return static_cast<int>(stages.size()) - 1;
  }

  /// Whether that stage looked at this frame, so that what it did not give is not there.
  [[nodiscard]] bool ran(int stage) const {
    if (stages.empty()) return inferred;
    return stage < 0 || stage >= std::ssize(stages) || stages[static_cast<size_t>(stage)].ran;
  }
};

/// Whether a user's list of labels and class numbers names the class, in any letter case.
inline bool is_among(std::string_view label, int id, const std::vector<std::string>& classes) {
  return std::any_of(classes.begin(), classes.end(), [&](const std::string& name) {
    return equal_ignoring_case(name, label) || name == std::to_string(id);
  });
}

inline bool is_among(const Object& object, const std::vector<std::string>& classes) {
  return is_among(object.label, object.label_id, classes);
}

}  // namespace sluice
