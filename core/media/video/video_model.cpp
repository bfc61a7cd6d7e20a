#include "core/media/video/video_model.hpp"

#include "core/base/error.hpp"
#include "core/media/video/object_filter.hpp"
#include "core/program/target.hpp"
#include "core/runtime/device.hpp"

namespace sluice {
namespace {

/// The options that act on findings, and not on how the model is run.
void read_refinements(const InferenceOptions& options, const std::shared_ptr<const Analyser>& analyser,
                      const PictureReader& read_picture, Subjects& subjects) {
  subjects.vote_half_life = analyser->reads_text() ? options.votes : 0;
  subjects.smoothing = options.smoothing.value_or(analyser->smoothing());
  if (options.gallery.empty() && options.remember == 0) return;
  require(!analyser->embedding().empty(), Cause::bad_setting,
          "{} is for a model that gives an embedding, and {} gives none",
          options.gallery.empty() ? "remember" : "gallery", options.model);
  subjects.matching = {options.match_threshold.value_or(analyser->match_threshold()),
                       std::chrono::seconds(options.remember)};
  subjects.gallery = Gallery::of(options.gallery, analyser, subjects.classes, read_picture);
}

}  // namespace

std::optional<Task> parse_task(const std::string& name) {
  if (name.empty()) return std::nullopt;
  for (const Task task : kTasks) {
    if (name == name_of(task)) return task;
  }
  fail(Cause::bad_setting, "task must be one of detect, classify, segment, transform, infer, not \"{}\"",
       name);
}

VideoModel::VideoModel(const InferenceOptions& options, std::optional<Task> task,
                       const std::shared_ptr<Device>& device, const PictureReader& read_picture)
    : subjects{.classes = options.object_class, .interval = options.reclassify_interval} {
  AnalyserOptions wanted{.model = options.model,
                         .reading = {.task = task,
                                     .description = options.description,
                                     .labels_file = options.labels_file,
                                     .input_size = options.input_size,
                                     .threshold = options.threshold,
                                     .iou_threshold = options.iou_threshold,
                                     .top = options.top > 0 ? std::optional<int>(options.top) : std::nullopt,
                                     .classes = options.classes,
                                     .opaque = options.alpha},
                         .batch_size = static_cast<int>(options.batch_size)};
  wanted.compile.start_on_standby = options.batch_size <= 1;
  const auto filter = with_cause(Cause::bad_setting, [&] {
    wanted.compile.precision = parse_precision(options.precision);
    subjects.tiling = Tiling::parse(options.tiles, options.tile_overlap);
    tolerance = ChangeTolerance::parse(options.change_tolerance);
    return std::make_shared<ObjectFilter>(options);
  });
  if (subjects.tiling.columns != 1 || subjects.tiling.rows != 1) {
    require(task.value_or(Task::detect) == Task::detect, Cause::bad_setting,
            "only a detector can run on tiles");
    wanted.reading.task = Task::detect;
  }
  if (tolerance && subjects.classes.empty()) wanted.change_aware = device->traits().change_aware;
  analyser = filter->load_model(wanted, device);
  subjects.filter = filter;
  const bool is_whole = subjects.classes.empty() && subjects.tiling.columns == 1 && subjects.tiling.rows == 1;
  require(is_whole || (!analyser->has_state() && analyser->task() != Task::transform), Cause::bad_setting,
          "{} {}, so it runs on whole frames: not on objects or tiles", options.model,
          analyser->has_state() ? "has state" : "gives video");
  read_refinements(options, analyser, read_picture, subjects);
  workload = analyser->workload(std::chrono::milliseconds(options.batch_timeout));
  workload.threads = static_cast<int>(options.threads);

  if (tolerance && !analyser->change_aware()) {
    warnings.push_back(fmt::format(
        "change-tolerance has no effect {}, so every frame is inferred whole.",
        !subjects.classes.empty() ? "with object-class"
        : wanted.change_aware
            ? "on a model that takes several pictures a run or several sizes, has state, or gives video"
            : "on device " + device->name()));
  }
  if (!device->target().takes_frames)
    warnings.push_back(
        fmt::format("Device {} does not take pictures, so the CPU runs the model.", device->name()));
  warnings.insert(warnings.end(), analyser->warnings().begin(), analyser->warnings().end());
}

std::shared_ptr<ChangeWatch> VideoModel::new_watch() const {
  return analyser->change_aware() ? std::make_shared<ChangeWatch>(analyser, *tolerance) : nullptr;
}

std::optional<std::string> disagreement_in(const ChangeStatistics& changes, std::string_view tolerance) {
  constexpr double kLeastAgreement = 0.9;
  constexpr uint64_t kLeastChecks = 4;
  if (changes.checks < kLeastChecks || changes.agreement >= kLeastAgreement) return std::nullopt;
  return fmt::format(
      "With change-tolerance={}, only {:.0f}% of the results that were checked agree with dense "
      "inference. Lower it, or turn it off.",
      tolerance, 100 * changes.agreement);
}

}  // namespace sluice
