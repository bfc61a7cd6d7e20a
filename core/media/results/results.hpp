#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/base/text.hpp"

// Positions are in the stored pixels of the frame's visible picture. Results are copied for each element
// that adds to them, so whatever is large is shared and never changed in place.

namespace sluice {

template <class T>
using SharedList = std::shared_ptr<const std::vector<T>>;

template <class T>
SharedList<T> share(std::vector<T> list) {
  return std::make_shared<const std::vector<T>>(std::move(list));
}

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
};

/// The stage of what an application or another vendor's element added.
inline constexpr int kNoStage = -1;

struct Box {
  float x = 0;
  float y = 0;
  float w = 0;
  float h = 0;
};

/// A `w` by `h` rectangle, turned clockwise on the screen about its centre.
struct RotatedBox {
  float centre_x = 0;
  float centre_y = 0;
  float w = 0;
  float h = 0;
  float degrees = 0;
};

struct Keypoint {
  float x = 0;
  float y = 0;
  float confidence = 1;
};

/// A grid of any fineness, stretched over `area`. It lies as the frame is stored, not as it is shown.
struct Mask {
  Box area;
  int columns = 0;
  int rows = 0;
  SharedList<uint8_t> cells;  ///< row by row
};

/// Each cell is a class number.
struct ClassMask {
  std::string name;
  Mask mask;
  SharedList<std::string> labels;  ///< by class number; may be null or short
  int background = 0;              ///< the class that is not drawn, or -1
  int stage = kNoStage;
};

struct Guess {
  std::string label;
  int label_id = 0;
  float confidence = 0;
};

/// What one head of a model says about an object or a frame.
struct Attribute {
  enum class Kind : uint8_t { label, text, vector };

  std::string name;  ///< unique among its owner's: see set_named
  Kind kind = Kind::label;
  std::string text;               ///< the label, or the text that was read
  int label_id = 0;               ///< of a label
  float confidence = 0;           ///< of a label or text
  std::vector<Guess> runners_up;  ///< of a label, best first
  std::vector<float> values;      ///< of a vector
};

/// The tracker compares objects by the vector attribute of this name.
inline constexpr const char* kEmbedding = "embedding";

/// A model's output as it came.
struct RawTensor {
  std::string name;
  std::string type;  ///< as `sluice inspect` names it: "f32", "i64"...
  std::vector<int64_t> shape;
  SharedList<std::byte> data;  ///< row-major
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
  std::vector<Attribute> attributes;
  std::vector<ClassMask> class_masks;
  std::vector<RawTensor> tensors;
  int stage = kNoStage;  ///< which of the frame's stages made it
  /// The detector's own boxes and classes, if the tracker merged several or voted for another label.
  std::vector<Detection> detections;
  /// On the frame in which it gets its track: where it was seen before, oldest first.
  std::vector<Detection> earlier;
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
  std::vector<Attribute> attributes;
  std::vector<ClassMask> class_masks;
  std::vector<RawTensor> tensors;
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

/// Null if the list has nothing of that name.
template <class Named>
const Named* find_named(const std::vector<Named>& list, std::string_view name) {
  const auto found =
      std::find_if(list.begin(), list.end(), [&](const Named& one) { return one.name == name; });
  return found != list.end() ? &*found : nullptr;
}

/// Adds `item`, in place of any of the same name.
template <class Named>
void set_named(std::vector<Named>& list, Named item) {
  std::erase_if(list, [&](const Named& one) { return one.name == item.name; });
  list.push_back(std::move(item));
}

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
