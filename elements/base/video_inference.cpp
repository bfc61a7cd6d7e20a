#include "elements/base/video_inference.hpp"

#include "core/base/error.hpp"
#include "core/media/results/stages.hpp"
#include "core/media/results/transform.hpp"
#include "core/media/transform/transformer.hpp"
#include "devices/cuda/memory.hpp"
#include "elements/base/geometry_watch.hpp"
#include "elements/base/outage_event.hpp"
#include "elements/meta/regions.hpp"
#include "elements/meta/results_meta.hpp"
#include "elements/pictures/picture_file.hpp"

namespace sluice::gst {
namespace {

struct BufferJob final : FrameJob {
  VideoStream video;                  ///< as it was when the buffer came
  std::optional<VideoBuffer> planes;  ///< empty if the frame is skipped
  bool is_due = false;                ///< by `inference-interval`
  BufferPtr output;                   ///< a transform's
  std::optional<MappedFrame> output_planes;
  float scale = 1;  ///< of the output
};

/// Gives the new buffer, with all that is known of the old one.
BufferPtr transformed(BufferJob& job, GstBuffer* input, FrameResults results) {
  job.output_planes.reset();
  replace_regions(job.output.get(), input, [&](Box box) {
    Stretch{job.scale, job.scale}.apply(box);
    return box;
  });
  set_moved_results(job.output.get(), std::move(results));
  return std::move(job.output);
}

GQuark planner_key() { return g_quark_from_static_string("sluice-planner"); }

}  // namespace

std::optional<Stage> stage_of(GstElement* element) {
  const auto* planner =
      static_cast<const FramePlanner*>(g_object_get_qdata(G_OBJECT(element), planner_key()));
  return planner != nullptr ? std::optional(planner->stage()) : std::nullopt;
}

void VideoInference::get_property(const GParamSpec* spec, GValue* value) const {
  AsyncElement::get_property(spec, value);
  const auto changes = std::string_view(spec->name) == "stats" ? change_statistics() : std::nullopt;
  if (!changes) return;
  gst_structure_set(GST_STRUCTURE(g_value_get_boxed(value)), "change-agreement", G_TYPE_DOUBLE,
                    changes->agreement, "change-work", G_TYPE_DOUBLE, changes->work, "change-tolerance",
                    G_TYPE_DOUBLE, changes->tolerance, "change-checks", G_TYPE_UINT64, changes->checks,
                    nullptr);
}

std::optional<ChangeStatistics> VideoInference::change_statistics() const {
  const std::scoped_lock lock(changes_mutex_);
  return changes_ ? changes_->statistics() : last_changes_;
}

void VideoInference::warn_of_disagreement() {
  const std::optional<ChangeStatistics> changes = change_statistics();
  const auto warning = changes ? disagreement_in(*changes, text("change-tolerance")) : std::nullopt;
  if (warning && !warned_of_changes_.exchange(true))
    post_warning(*warning + " The stats property has the current share.");
}

AsyncElement::Loaded VideoInference::load() {
  const InferenceOptions given = options();
  const auto [device, watch] = place_model();
  const VideoModel model(given, task_, device, read_picture);
  for (const std::string& warning : model.warnings) post_warning(warning);
  announce(*device, model.analyser->assumptions());
  return {Scheduler::of(*device), model.workload,
          [this, model, changes = model.new_watch(), interval = given.inference_interval] {
            planner_.emplace(model.analyser, model.subjects, changes,
                             take_string(gst_element_get_name(element())));
            g_object_set_qdata(G_OBJECT(element()), planner_key(), &*planner_);
            unchecked_classes_ = model.subjects.classes;
            // Only the frames that a clip is made of can end one.
            const uint64_t stride = is_in_place() ? model.analyser->clip().stride : 1;
            interval_ = (interval + stride - 1) / stride * stride;
            on_model(*model.analyser);
            position_ = 0;
            warned_of_changes_ = false;
            const std::scoped_lock lock(changes_mutex_);
            changes_ = changes;
            last_changes_.reset();
          },
          watch};
}

void VideoInference::unload() {
  g_object_set_qdata(G_OBJECT(element()), planner_key(), nullptr);
  planner_.reset();
  video_ = {};
  follows_geometry_ = false;
  const std::scoped_lock lock(changes_mutex_);
  if (changes_) last_changes_ = std::exchange(changes_, nullptr)->statistics();
}

void VideoInference::observe(GstEvent* event) {
  const GstEventType type = GST_EVENT_TYPE(event);
  if (type == GST_EVENT_FLUSH_STOP) position_ = 0;
  if (planner_ && (type == GST_EVENT_FLUSH_STOP || type == GST_EVENT_STREAM_START)) planner_->forget_tracks();
  if (planner_ && type == GST_EVENT_STREAM_START) planner_->forget_size();
  const bool is_break = type == GST_EVENT_STREAM_START || gst_event_has_name(event, kOutageEvent) != FALSE;
  afresh_ |= type == GST_EVENT_CAPS || is_break;
  if (planner_ && type == GST_EVENT_EOS && planner_->window().is_short()) {
    const Clip& clip = planner_->analyser().clip();
    post_warning(fmt::format(
        "There is no result: the stream ended before the {} frames that one clip of the model spans.",
        1 + (clip.frames - 1) * clip.stride));
  }
  if (is_break || type == GST_EVENT_FLUSH_STOP || gst_event_has_name(event, kShedEvent) != FALSE)
    restart_clip();
  video_.observe(event);
}

void VideoInference::restart_clip() {
  if (!planner_ || planner_->analyser().clip().frames * planner_->analyser().clip().stride == 1) return;
  planner_->window().reset();
  position_ = 0;
}

void VideoInference::set_caps(GstCaps* /*incaps*/, GstCaps* outcaps) {
  output_.observe(EventPtr(gst_event_new_caps(outcaps)).get());
}

bool VideoInference::wants(GstBuffer* buffer) {
  std::optional<VideoBuffer> planes;
  const bool ends_clip =
      planner_->window().add([&] { return planes.emplace(buffer, video_).mapped_frame(); });
  return is_due_ = position_++ % interval_ == 0 && ends_clip;
}

std::unique_ptr<Job> VideoInference::make_job(GstBuffer* buffer, bool run) {
  auto job = std::make_unique<BufferJob>();
  if (const Transformer* transformer = planner_->analyser().transformer()) {
    // A frame that there is no time for has no picture to send on.
    if (run) job->output = prepare_output_buffer(buffer);
    if (!job->output) return nullptr;
    const Frame& canvas =
        job->canvas.emplace(job->output_planes.emplace(job->output.get(), output_, GST_MAP_WRITE).frame());
    const Rect part = video_.visible_part(buffer);
    require(canvas.width == part.width * transformer->scale() &&
                canvas.height == part.height * transformer->scale(),
            Cause::bad_input, "a frame is cropped to {}x{}, but its caps say {}x{}", part.width, part.height,
            video_.info().width, video_.info().height);
    job->scale = static_cast<float>(transformer->scale());
  }
  job->video = video_;
  if (GST_BUFFER_PTS_IS_VALID(buffer)) job->seconds = static_cast<double>(buffer->pts) / GST_SECOND;
  job->is_due = is_due_;
  job->afresh = run && std::exchange(afresh_, false);
  FrameResults earlier;
  if (const FrameResults* results = find_results(buffer)) {
    earlier = *results;
  } else if (planner_->runs_on_objects()) {
    earlier.objects = objects_of_regions(buffer);
  } else {
    earlier.open_ended = false;
  }
  require_given(earlier, std::exchange(unchecked_classes_, {}), "object-class");
  const std::shared_ptr<Gallery>& gallery = planner_->subjects().gallery;
  if (gallery && run && !gallery->await(earlier.stages, [this] { return !source_is_flushing(); }))
    return nullptr;
  planner_->plan(*job, std::move(earlier), run ? &job->planes.emplace(buffer, job->video).frame() : nullptr);
  // A decoder waits for the GPU whenever a model has it, and would take a core for each stream meanwhile.
  if (const Frame* placed = job->afresh ? job->planes->in_place() : nullptr)
    cuda::wait_without_spinning(placed->components[0].data);
  return job;
}

BufferPtr VideoInference::finish(BufferPtr buffer, std::unique_ptr<Job> job) {
  if (!job) return nullptr;
  auto& done = static_cast<BufferJob&>(*job);
  const bool ran = done.planes.has_value();
  if (done.is_due && !ran && drops_under_overload()) return nullptr;
  done.planes.reset();  // its reference would make the buffer look shared
  if (!done.output) buffer = writable(std::move(buffer));
  RegionWriter regions(buffer.get());
  FrameJob::Outcome outcome = done.finish(
      [&](std::span<const Object> objects, const Object* parent) { regions.add(objects, parent); });
  const bool relinked = gst_pad_check_reconfigure(source_pad()) != FALSE;
  if (!follows_geometry_.exchange(true) || relinked) follow_geometry(source_pad());
  if (outcome.non_finite) note_non_finite();
  for (const std::string& warning : outcome.warnings) post_warning(warning);
  warn_of_disagreement();
  if (done.output) return transformed(done, buffer.get(), std::move(outcome.results));
  amend(buffer.get(), done.video, outcome, ran);
  set_results(buffer.get(), std::move(outcome.results));
  return buffer;
}

}  // namespace sluice::gst
