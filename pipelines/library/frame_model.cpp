#include "pipelines/library/frame_model.hpp"

#include "core/media/results/stages.hpp"
#include "core/media/transform/transformer.hpp"
#include "devices/registry.hpp"
#include "sluice/picture.hpp"

namespace sluice::library {
namespace {

struct PictureJob final : FrameJob {
  std::shared_ptr<const void> owner;
  Record record;
  std::optional<Image> output;  ///< of a transform
};

Image read_gallery_picture(const std::string& path) {
  return Image::of(v1::Access::open<Picture>(v1::read_picture(path)).frame);
}

void tell(const std::string& warning) { fmt::print(stderr, "sluice: {}\n", warning); }

v1::Results results_of(Job& finished) {
  auto& done = static_cast<PictureJob&>(finished);
  FrameJob::Outcome outcome = done.finish([](std::span<const Object>, const Object*) {});
  std::ranges::for_each(outcome.warnings, tell);
  Report report{
      .record = done.record, .results = std::move(outcome.results), .non_finite = outcome.non_finite};
  if (done.output) {
    report.frame = to_public(*done.output);
    report.record.width = done.output->width;
    report.record.height = done.output->height;
  }
  return to_public(std::move(report));
}

}  // namespace

FrameModel::FrameModel(const InferenceOptions& options)
    : device_(open_device(options.device)),
      model_(options, parse_task(options.task), device_, read_gallery_picture),
      tolerance_(options.change_tolerance) {
  std::ranges::for_each(model_.warnings, tell);
}

void FrameModel::reset() {
  for (Video* video : {&awaited_, &queued_}) {
    const std::scoped_lock lock(video->mutex);
    video->last = {};
  }
}

FrameResults FrameModel::checked(const Frame& frame, const Report* earlier) const {
  const std::vector<std::string>& classes = model_.subjects.classes;
  require(earlier != nullptr || classes.empty(), Cause::bad_input,
          "with object-class, a run needs the results that hold those objects");
  if (earlier == nullptr) return {.open_ended = false};
  require(earlier->record.width == frame.width && earlier->record.height == frame.height, Cause::bad_input,
          "the results are of a picture of {}x{}, and this one is {}x{}", earlier->record.width,
          earlier->record.height, frame.width, frame.height);
  require_given(earlier->results, classes, "object-class");
  return earlier->results;
}

Call<v1::Results> FrameModel::call(const v1::Frame& frame, const Report* earlier, Video& video) {
  const auto warning = video.watch ? disagreement_in(video.watch->statistics(), tolerance_) : std::nullopt;
  if (warning && !warned_.exchange(true)) tell(*warning);
  const auto& picture = v1::Access::open<Picture>(frame);
  FrameResults known = checked(picture.frame, earlier);
  if (model_.subjects.gallery) model_.subjects.gallery->await(known.stages, [] { return true; });
  const Rect size{0, 0, picture.frame.width, picture.frame.height};
  auto job = std::make_unique<PictureJob>();
  job->owner = picture.owner;
  job->record = earlier != nullptr ? earlier->record
                                   : Record{.frame = runs_++, .width = size.width, .height = size.height};

  std::unique_lock lock(video.mutex);
  if (std::exchange(video.last, size) != size) {
    video.planner.window().reset();
    video.afresh = true;
  }
  // Calls come in any order, and from any camera.
  video.planner.forget_size();
  video.planner.forget_tracks();
  const bool runs = video.planner.window().add([&] { return picture.frame; });
  video.planner.plan(*job, std::move(known), runs ? &picture.frame : nullptr);
  job->afresh = runs && std::exchange(video.afresh, false);
  lock.unlock();
  if (const Transformer* transformer = analyser().transformer()) {
    Image& output = job->output.emplace(
        Image::blank(size.width * transformer->scale(), size.height * transformer->scale()));
    output.orientation = picture.frame.orientation;
    job->canvas = output.frame();
  }
  return {runner_, std::move(job), results_of};
}

}  // namespace sluice::library
