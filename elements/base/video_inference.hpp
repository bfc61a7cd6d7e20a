#pragma once

#include <optional>
#include <string>
#include <vector>

#include "elements/base/async_element.hpp"
#include "elements/base/video.hpp"
#include "elements/meta/results_meta.hpp"

namespace sluice::gst {

/// A job with one picture for the whole frame, or one for each object chosen by `object-class`.
class FrameJob : public Job {
 public:
  /// Adds the picture that shows the model `region`, which may be empty or reach outside the frame.
  virtual void add_picture(const Frame& frame, Rect region) = 0;
  /// Adds what was decoded for one picture to `results` and the writable `buffer`. `subject` is the
  /// object of `results` that the picture shows, or null for the frame. False if NaN or infinity came up.
  virtual bool apply(size_t picture, Object* subject, FrameResults& results, GstBuffer* buffer) = 0;

 private:
  friend class VideoInference;
  std::optional<MappedFrame> mapping_;
  FrameResults results_;
  std::vector<Object*> subjects_;  ///< for each picture; a parent comes before its children
};

/// The base of video inference elements: chooses frames and regions, and attaches the results.
class VideoInference : public AsyncElement {
 public:
  using AsyncElement::AsyncElement;

  /// Those of every video inference element.
  static Properties properties();

 protected:
  /// Reads the element's own properties and loads the model.
  virtual Loaded load_model() = 0;
  virtual std::unique_ptr<FrameJob> create_job() = 0;

 private:
  Loaded load() final;
  void observe(GstEvent* event) final;
  bool wants(GstBuffer* buffer) final;
  std::unique_ptr<Job> plan(GstBuffer* buffer) final;
  [[nodiscard]] size_t buffer_size(GstCaps* caps) const final;
  BufferPtr finish(BufferPtr buffer, std::unique_ptr<Job> job) final;

  void choose_subjects(std::vector<Object>& objects, FrameJob& job, const Frame& frame) const;

  VideoStream video_;
  std::vector<std::string> object_classes_;
  uint64_t interval_ = 1;
  uint64_t position_ = 0;  ///< frames since the start or the last flush
};

}  // namespace sluice::gst
