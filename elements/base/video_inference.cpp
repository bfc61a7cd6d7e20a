#include "elements/base/video_inference.hpp"

#include "core/base/error.hpp"
#include "core/media/results/stages.hpp"
#include "core/media/video/analyser.hpp"
#include "core/program/target.hpp"
#include "elements/base/geometry_watch.hpp"
#include "elements/meta/regions.hpp"
#include "elements/meta/results_meta.hpp"

namespace sluice::gst {
namespace {

struct BufferJob final : FrameJob {
  VideoStream video;                  ///< as it was when the buffer came
  std::optional<VideoBuffer> planes;  ///< empty if the frame is skipped
  bool is_due = false;                ///< by `inference-interval`
};

GQuark planner_key() { return g_quark_from_static_string("sluice-planner"); }

}  // namespace

std::optional<Stage> stage_of(GstElement* element) {
  const auto* planner =
      static_cast<const FramePlanner*>(g_object_get_qdata(G_OBJECT(element), planner_key()));
  return planner != nullptr ? std::optional(planner->stage()) : std::nullopt;
}

Properties VideoInference::properties() {
  Properties all = AsyncElement::properties();
  all.push_back(count_property("inference-interval",
                               "Run on every Nth frame; the others pass, marked as not inferred", 1, G_MAXINT,
                               1));
  all.push_back(text_property("object-class",
                              "Labels or class numbers, separated by commas: run on each such object found "
                              "upstream instead of on the whole frame"));
  all.push_back(count_property("reclassify-interval",
                               "With object-class: run on a tracked object every Nth frame and reuse its "
                               "results in between; 0 runs once for each track",
                               0, G_MAXINT, 1));
  all.push_back(
      text_property("change-tolerance",
                    "For a fixed camera on the CPU, compute only what changed: off, auto, or the relative "
                    "change that each layer ignores, such as 0.05",
                    "off"));
  return all;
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
  constexpr double kLeastAgreement = 0.9;
  constexpr uint64_t kLeastChecks = 4;
  const std::optional<ChangeStatistics> changes = change_statistics();
  if (!changes || changes->checks < kLeastChecks || changes->agreement >= kLeastAgreement ||
      warned_of_changes_.exchange(true))
    return;
  post_warning(
      fmt::format("With change-tolerance={}, only {:.0f}% of the results that were checked agree with dense "
                  "inference. Lower it, or turn it off. The stats property has the current share.",
                  text("change-tolerance"), 100 * changes->agreement));
}

AsyncElement::Loaded VideoInference::load() {
  AnalyserOptions options{.model = text("model"),
                          .reading = {.description = text("description"), .labels_file = text("labels-file")},
                          .compile = {.precision = parse_precision(text("precision"))},
                          .batch_size = static_cast<int>(count("batch-size"))};
  Subjects subjects{.classes = list("object-class"), .interval = count("reclassify-interval")};
  configure(options.reading, subjects);
  const auto [device, watch] = place_model();
  const std::optional<ChangeTolerance> tolerance = ChangeTolerance::parse(text("change-tolerance"));
  if (tolerance && subjects.classes.empty()) options.change_aware = device->traits().change_aware;
  const auto filter = std::make_shared<ObjectFilter>(filter_settings());
  const std::shared_ptr<const Analyser> analyser = filter->load_model(options, device);
  subjects.filter = filter;
  const auto changes =
      analyser->change_aware() ? std::make_shared<ChangeWatch>(analyser, *tolerance) : nullptr;
  if (tolerance && !changes) {
    post_warning(fmt::format("change-tolerance has no effect {}, so every frame is inferred whole.",
                             !subjects.classes.empty() ? "with object-class"
                             : options.change_aware    ? "on a model that takes several pictures a run"
                                                       : "on device " + device->name()));
  }
  if (!device->target().takes_frames)
    post_warning(fmt::format("Device {} does not take pictures, so the CPU runs the model.", device->name()));
  for (const std::string& warning : analyser->warnings()) post_warning(warning);
  announce(*device, analyser->assumptions());
  return {Scheduler::of(*device), analyser->workload(batch_timeout()),
          [this, analyser, subjects, changes, interval = count("inference-interval")] {
            planner_.emplace(analyser, subjects, changes, take_string(gst_element_get_name(element())));
            g_object_set_qdata(G_OBJECT(element()), planner_key(), &*planner_);
            unchecked_classes_ = subjects.classes;
            interval_ = interval;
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
  afresh_ |= type == GST_EVENT_CAPS || type == GST_EVENT_STREAM_START;
  video_.observe(event);
}

bool VideoInference::wants(GstBuffer* /*buffer*/) { return is_due_ = position_++ % interval_ == 0; }

std::unique_ptr<Job> VideoInference::make_job(GstBuffer* buffer, bool run) {
  auto job = std::make_unique<BufferJob>();
  job->video = video_;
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
  planner_->plan(*job, std::move(earlier), run ? &job->planes.emplace(buffer, job->video).frame() : nullptr);
  return job;
}

BufferPtr VideoInference::finish(BufferPtr buffer, std::unique_ptr<Job> job) {
  auto& done = static_cast<BufferJob&>(*job);
  const bool ran = done.planes.has_value();
  if (done.is_due && !ran && drops_under_overload()) return nullptr;
  done.planes.reset();  // its reference would make the buffer look shared
  buffer = writable(std::move(buffer));
  RegionWriter regions(buffer.get());
  FrameJob::Outcome outcome = done.finish(
      [&](std::span<const Object> objects, const Object* parent) { regions.add(objects, parent); });
  const bool relinked = gst_pad_check_reconfigure(source_pad()) != FALSE;
  if (!follows_geometry_.exchange(true) || relinked) follow_geometry(source_pad());
  if (outcome.non_finite) note_non_finite();
  warn_of_disagreement();
  amend(buffer.get(), done.video, outcome, ran);
  set_results(buffer.get(), std::move(outcome.results));
  return buffer;
}

}  // namespace sluice::gst
