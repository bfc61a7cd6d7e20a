#include "elements/base/video_inference.hpp"

#include <algorithm>

#include "elements/base/regions.hpp"

namespace sluice::gst {

Properties VideoInference::properties() {
  Properties all = AsyncElement::properties();
  all.push_back(count_property("inference-interval",
                               "Run on every Nth frame; the others pass, marked as not inferred", 1, G_MAXINT,
                               1));
  all.push_back(text_property("object-class",
                              "Labels or class numbers, separated by commas: run on each such object found "
                              "upstream instead of on the whole frame"));
  return all;
}

AsyncElement::Loaded VideoInference::load() {
  video_ = {};
  position_ = 0;
  interval_ = count("inference-interval");
  object_classes_ = list("object-class");
  return load_model();
}

void VideoInference::observe(GstEvent* event) {
  if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_STOP) position_ = 0;
  video_.observe(event);
}

bool VideoInference::wants(GstBuffer* /*buffer*/) { return position_++ % interval_ == 0; }

size_t VideoInference::buffer_size(GstCaps* caps) const {
  GstVideoInfo info;
  return gst_video_info_from_caps(&info, caps) != FALSE ? info.size : 0;
}

std::unique_ptr<Job> VideoInference::plan(GstBuffer* buffer) {
  std::unique_ptr<FrameJob> job = create_job();
  const Frame& frame = job->mapping_.emplace(buffer, video_, GST_MAP_READ).frame();
  if (const FrameResults* earlier = find_results(buffer)) {
    job->results_ = *earlier;
  } else if (!object_classes_.empty()) {
    job->results_.objects = objects_of_regions(buffer);
  }
  if (object_classes_.empty()) {
    job->subjects_.push_back(nullptr);
    job->add_picture(frame, {0, 0, frame.width, frame.height});
  } else {
    choose_subjects(job->results_.objects, *job, frame);
  }
  return job;
}

void VideoInference::choose_subjects(std::vector<Object>& objects, FrameJob& job, const Frame& frame) const {
  for (Object& object : objects) {
    const Rect region = rounded(object.box);
    const bool shows = std::min(region.x + region.width, frame.width) > std::max(region.x, 0) &&
                       std::min(region.y + region.height, frame.height) > std::max(region.y, 0);
    if (shows && is_among(object, object_classes_)) {
      job.subjects_.push_back(&object);
      job.add_picture(frame, region);
    }
    choose_subjects(object.children, job, frame);
  }
}

BufferPtr VideoInference::finish(BufferPtr buffer, std::unique_ptr<Job> job) {
  if (!job) {
    const FrameResults* earlier = find_results(buffer.get());
    FrameResults results = earlier != nullptr ? *earlier : FrameResults{};
    results.inferred = false;
    buffer = writable(std::move(buffer));
    set_results(buffer.get(), std::move(results));
    return buffer;
  }
  auto& done = static_cast<FrameJob&>(*job);
  done.mapping_.reset();  // its reference would make the buffer look shared
  buffer = writable(std::move(buffer));
  bool finite = true;
  // Backwards, since giving an object more children moves those it has, which may be subjects too.
  for (size_t picture = done.subjects_.size(); picture-- > 0;) {
    finite = done.apply(picture, done.subjects_[picture], done.results_, buffer.get()) && finite;
  }
  if (!finite) note_non_finite();
  set_results(buffer.get(), std::move(done.results_));
  return buffer;
}

}  // namespace sluice::gst
