#pragma once

// What models found. Positions are in the frame's pixels, and times in seconds. Results, objects and events
// never change and are cheap to copy; each keeps what it refers to alive, so they may go to any thread.

#include <optional>

#include "sluice/base.hpp"

namespace sluice::v1 {

struct Box {
  float x = 0;
  float y = 0;
  float w = 0;
  float h = 0;
};

/// A `w` by `h` rectangle, turned clockwise about its centre.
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

struct Score {
  std::string label;
  int label_id = 0;
  float confidence = 0;
};

/// What one head of a model says of an object or a frame.
struct Attribute {
  enum class Kind : uint8_t { label, text, vector };

  std::string name;
  Kind kind = Kind::label;
  std::string text;               ///< the label, or the text that was read
  int label_id = 0;               ///< of a label
  float confidence = 0;           ///< of a label or text
  std::vector<Score> runners_up;  ///< of a label, best first
  std::vector<float> values;      ///< of a vector
};

/// A grid stretched over `area`.
struct Mask {
  std::string name;  ///< of a class mask or a map
  Box area;
  Tensor cells;                     ///< [rows, columns], of u8 except in a map
  std::vector<std::string> labels;  ///< of a class mask, by class number; may be short
};

/// Of a zone or line, since the stream began.
struct Count {
  std::string name;
  uint64_t in = 0;
  uint64_t out = 0;
  uint64_t inside = 0;  ///< tracks in a zone now
};

class Object {
 public:
  /// For what the app has found itself. It throws on a position that is not finite or beyond a million, and
  /// on a confidence outside 0 to 1, as do the functions that give a changed copy.
  SLUICE_API Object(const std::string& label, int label_id, float confidence, const Box& box);
  Object(const Object&) = default;
  Object& operator=(const Object&) = default;

  [[nodiscard]] SLUICE_API std::string label() const;
  [[nodiscard]] SLUICE_API int label_id() const;
  [[nodiscard]] SLUICE_API float confidence() const;
  /// Of a rotated object, its bounds.
  [[nodiscard]] SLUICE_API Box box() const;
  [[nodiscard]] SLUICE_API std::optional<RotatedBox> rotated() const;
  /// From 1; 0 if it has none.
  [[nodiscard]] SLUICE_API uint64_t track() const;
  /// Carried here by the tracker, not seen in this frame.
  [[nodiscard]] SLUICE_API bool predicted() const;
  [[nodiscard]] SLUICE_API std::vector<Keypoint> keypoints() const;
  /// The depth of each keypoint, if it has one: in the same unit as x, growing away from the camera.
  [[nodiscard]] SLUICE_API std::vector<std::optional<float>> keypoints_z() const;
  /// A cell of 128 or more is part of the object.
  [[nodiscard]] SLUICE_API std::optional<Mask> mask() const;

  [[nodiscard]] SLUICE_API std::vector<Object> children() const;
  [[nodiscard]] SLUICE_API std::vector<Attribute> attributes() const;
  /// Each cell is a class number.
  [[nodiscard]] SLUICE_API std::vector<Mask> class_masks() const;
  [[nodiscard]] SLUICE_API std::vector<Tensor> tensors() const;

  [[nodiscard]] SLUICE_API Object with_label(const std::string& label, int label_id) const;
  [[nodiscard]] SLUICE_API Object with_track(uint64_t track) const;
  [[nodiscard]] SLUICE_API Object with_keypoints(const std::vector<Keypoint>& keypoints) const;
  [[nodiscard]] SLUICE_API Object with_children(const std::vector<Object>& children) const;
  /// In place of any of the same name.
  [[nodiscard]] SLUICE_API Object with_attribute(const Attribute& attribute) const;

 private:
  friend Access;
  Object() = default;
  std::shared_ptr<const void> data_;
};

/// A track at a zone or line, or a sound that has ended. What does not apply is empty or 0.
class Event {
 public:
  Event(const Event&) = default;
  Event& operator=(const Event&) = default;

  /// "zone-enter", "zone-leave", "zone-dwell", "zone-crowded", "line-cross", "transcript",
  /// "partial-transcript", or a sound's label.
  [[nodiscard]] SLUICE_API std::string type() const;
  [[nodiscard]] SLUICE_API std::string zone() const;
  [[nodiscard]] SLUICE_API uint64_t track() const;
  /// The tracked object's.
  [[nodiscard]] SLUICE_API std::string label() const;
  /// Of a crossing: "in" or "out".
  [[nodiscard]] SLUICE_API std::string direction() const;
  /// Spent in the zone.
  [[nodiscard]] SLUICE_API double seconds() const;
  /// Seconds from when it happened to the frame that reports it.
  [[nodiscard]] SLUICE_API double ago() const;
  /// Why a visit ended, if the object was not seen to leave.
  [[nodiscard]] SLUICE_API std::string reason() const;
  /// Of the objects in a crowded zone.
  [[nodiscard]] SLUICE_API uint64_t count() const;

  /// Of a sound or a transcript.
  [[nodiscard]] SLUICE_API double start() const;
  [[nodiscard]] SLUICE_API double end() const;
  [[nodiscard]] SLUICE_API float confidence() const;
  /// Of a transcript: what was said, and in which language if the model tells that, such as "en".
  [[nodiscard]] SLUICE_API std::string text() const;
  [[nodiscard]] SLUICE_API std::string language() const;

 private:
  friend Access;
  Event() = default;
  std::shared_ptr<const void> data_;
};

/// Of one frame, or of one window of audio. They hold pixels only where `frame` says so.
class Results {
 public:
  /// Of a picture in which nothing has been found yet.
  SLUICE_API Results(int width, int height);
  Results(const Results&) = default;
  Results& operator=(const Results&) = default;

  /// In a pipeline: sluicesrc's name for the stream, or else the appsink's.
  [[nodiscard]] SLUICE_API std::string stream() const;
  /// Counts from 0 in its stream, or in the runs of its Analyser.
  [[nodiscard]] SLUICE_API uint64_t number() const;
  /// The frame's time, or the window's start.
  [[nodiscard]] SLUICE_API std::optional<double> seconds() const;
  [[nodiscard]] SLUICE_API int width() const;
  [[nodiscard]] SLUICE_API int height() const;
  /// False if an element skipped the frame.
  [[nodiscard]] SLUICE_API bool inferred() const;
  /// Whether a tracker has seen the frame.
  [[nodiscard]] SLUICE_API bool tracked() const;
  /// An Analyser's model gave NaN or infinity, and what that touched was dropped. A pipeline warns instead.
  [[nodiscard]] SLUICE_API bool non_finite() const;

  [[nodiscard]] SLUICE_API std::vector<Object> objects() const;
  [[nodiscard]] SLUICE_API std::vector<Attribute> attributes() const;
  /// Each cell is a class number.
  [[nodiscard]] SLUICE_API std::vector<Mask> class_masks() const;
  [[nodiscard]] SLUICE_API std::vector<Tensor> tensors() const;
  /// Of f32: "depth", "inverse-depth", or "flow", whose cells are [rows, columns, 2] pixels right and down.
  [[nodiscard]] SLUICE_API std::vector<Mask> maps() const;
  [[nodiscard]] SLUICE_API std::vector<Event> events() const;
  [[nodiscard]] SLUICE_API std::vector<Count> counts() const;

  /// Of a window, in the order of the model's classes.
  [[nodiscard]] SLUICE_API std::vector<Score> scores() const;
  /// Of audio that no detector has seen, such as a filter's output: f32 or i16 [count, channels].
  [[nodiscard]] SLUICE_API std::optional<Tensor> samples() const;

  /// After `Pipeline::keep_frames`: the frame as it was there, with whatever had been drawn on it.
  /// From an Analyser that transforms: the new picture.
  [[nodiscard]] SLUICE_API std::optional<Frame> frame() const;

  /// A copy with these objects in place of its own: that is how to add, change or remove some.
  [[nodiscard]] SLUICE_API Results with_objects(const std::vector<Object>& objects) const;
  /// In place of any of the same name.
  [[nodiscard]] SLUICE_API Results with_attribute(const Attribute& attribute) const;
  [[nodiscard]] SLUICE_API Results without_frame() const;

  /// The line that sluicepublish writes, with its newline.
  [[nodiscard]] SLUICE_API std::string json() const;

 private:
  friend Access;
  Results() = default;
  std::shared_ptr<const void> data_;
};

}  // namespace sluice::v1
