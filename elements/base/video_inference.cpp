#include "elements/base/video_inference.hpp"

#include "core/base/error.hpp"
#include "core/media/analyser.hpp"
#include "core/runtime/device_list.hpp"
#include "devices/registry.hpp"
#include "elements/base/regions.hpp"
#include "elements/meta/results_meta.hpp"

namespace sluice::gst {
namespace {

struct BufferJob final : FrameJob {
  VideoStream video;                   ///< as it was when the buffer came
  std::optional<MappedFrame> mapping;  ///< empty if the frame is skipped
};

}  // namespace

GParamSpec* share_property(const char* name, const char* blurb) {
  return number_property(name, blurb, -1, 1, -1);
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
  return all;
}

std::optional<float> VideoInference::share_of(const char* name) const {
  const double value = number(name);
  if (value == -1) return std::nullopt;
  require(value >= 0, "{} is {}: it must be from 0 to 1, or -1 for the model's own", name, value);
  return static_cast<float>(value);
}

AsyncElement::Loaded VideoInference::load() {
  AnalyserOptions options{.model = text("model"),
                          .reading = {.description = text("description"), .labels_file = text("labels-file")},
                          .compile = {.precision = parse_precision(text("precision"))},
                          .batch_size = static_cast<int>(count("batch-size"))};
  Subjects subjects{.classes = list("object-class"), .interval = count("reclassify-interval")};
  configure(options.reading, subjects);
  require(!options.model.empty(),
          "no model: set the model property to a model file or a name from `sluice models list`");
  const std::shared_ptr<Device> device = open_device(text("device"));
  const std::shared_ptr<void> watch = watch_device(device, [this](const DeviceEvent& event) {
    event.up ? post_info(event.text) : post_warning(event.text);
  });
  const auto analyser = std::make_shared<const Analyser>(options, device);

  std::string report = fmt::format("{} runs on {}.", options.model, device->name());
  for (const std::string& assumption : analyser->assumptions()) report += "\n" + assumption;
  post_info(report);
  return {Scheduler::of(*device), workload_of(analyser->executable(), analyser->batched(), batch_timeout()),
          [this, analyser, subjects, watch, interval = count("inference-interval")] {
            planner_.emplace(analyser, subjects);
            watch_ = watch;
            interval_ = interval;
            position_ = 0;
          }};
}

void VideoInference::unload() {
  planner_.reset();
  watch_.reset();
  video_ = {};
}

void VideoInference::observe(GstEvent* event) {
  const GstEventType type = GST_EVENT_TYPE(event);
  if (type == GST_EVENT_FLUSH_STOP) position_ = 0;
  if (planner_ && (type == GST_EVENT_FLUSH_STOP || type == GST_EVENT_STREAM_START)) planner_->forget_tracks();
  video_.observe(event);
}

bool VideoInference::wants(GstBuffer* /*buffer*/) { return position_++ % interval_ == 0; }

size_t VideoInference::buffer_size(GstCaps* caps) const {
  GstVideoInfo info;
  return gst_video_info_from_caps(&info, caps) != FALSE ? info.size : 0;
}

std::unique_ptr<Job> VideoInference::make_job(GstBuffer* buffer, bool run) {
  auto job = std::make_unique<BufferJob>();
  job->video = video_;
  FrameResults earlier;
  if (const FrameResults* results = find_results(buffer)) {
    earlier = *results;
  } else if (planner_->runs_on_objects()) {
    earlier.objects = objects_of_regions(buffer);
  }
  planner_->plan(*job, std::move(earlier),
                 run ? &job->mapping.emplace(buffer, video_, GST_MAP_READ).frame() : nullptr);
  return job;
}

BufferPtr VideoInference::finish(BufferPtr buffer, std::unique_ptr<Job> job) {
  auto& done = static_cast<BufferJob&>(*job);
  const bool ran = done.mapping.has_value();
  done.mapping.reset();  // its reference would make the buffer look shared
  buffer = writable(std::move(buffer));
  FrameJob::Outcome outcome = done.finish([&](std::span<const Object> objects, const Object* parent) {
    add_regions(buffer.get(), objects, parent);
  });
  if (outcome.non_finite) note_non_finite();
  amend(buffer.get(), done.video, outcome, ran);
  set_results(buffer.get(), std::move(outcome.results));
  return buffer;
}

}  // namespace sluice::gst
