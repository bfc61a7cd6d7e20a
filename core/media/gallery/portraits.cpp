#include "core/media/gallery/portraits.hpp"

#include "core/base/text.hpp"
#include "core/media/results/stages.hpp"

namespace sluice {
namespace {

Findings run(const Analyser& model, const Sampling& picture) {
  const auto request = model.engines_for({&picture, 1})[0].program->instantiate();
  return model.decode(request->run({}, std::vector(model.clip().frames, picture), {}), 0, picture);
}

}  // namespace

Portraits::Portraits(std::shared_ptr<const Analyser> embedder, std::span<const Stage> stages,
                     std::vector<std::string> classes)
    : embedder_(std::move(embedder)), classes_(std::move(classes)) {
  if (classes_.empty()) return;
  for (const Stage& stage : stages) {
    const std::shared_ptr<const Analyser> model = stage.model.lock();
    if (!model) continue;
    if (model->detects() && can_give(stage, classes_)) detector_ = model;
    if (model->task() == Task::classify && can_give(stage, {kLandmarks})) landmarkers_.push_back(model);
  }
  require(detector_ || embedder_->crop().falls_back_to_box, Cause::bad_setting,
          "the gallery's pictures must be aligned as the frames' {} are, so a Sluice detector of those must "
          "come first",
          joined(classes_));
}

Object Portraits::subject_in(const Frame& picture) const {
  const Rect whole{0, 0, picture.width, picture.height};
  std::vector<Object> found;
  // A detector may miss what fills its input, as in a tight crop, so it then sees that with room around it.
  for (const double scale : {1, 2, 4}) {
    const Sampling view = scale == 1 ? detector_->plan(picture, whole)
                                     : fit_around(picture, box_of(whole), scale, Resize::letterbox,
                                                  detector_->width(), detector_->height());
    found = run(*detector_, view).objects;
    // The stream's threshold may be low, so that nothing escapes a blur.
    std::erase_if(
        found, [&](const Object& object) { return !is_among(object, classes_) || object.confidence < 0.5F; });
    if (!found.empty()) break;
  }
  require(!found.empty(), "it shows no {}", joined(classes_, " or "));
  require(found.size() == 1, "it shows {} of the class {}, and must show only one", found.size(),
          joined(classes_, " or "));
  const Crop& crop = embedder_->crop();
  for (const auto& landmarker : landmarkers_) {
    const std::optional<Sampling> view = landmarker->plan_object(picture, found[0]).picture;
    std::vector<Keypoint> points =
        view && !crop.keypoint_counts.empty() ? run(*landmarker, *view).keypoints : std::vector<Keypoint>();
    if (crop.knows(points.size())) found[0].keypoints = std::move(points);
  }
  return found[0];
}

Embedding Portraits::embed(const Frame& picture) const {
  const ObjectView view = detector_
                              ? embedder_->plan_object(picture, subject_in(picture))
                              : ObjectView{embedder_->plan(picture, {0, 0, picture.width, picture.height})};
  if (!view.picture) fail("{}", view.problem);
  const Findings findings = run(*embedder_, *view.picture);
  const Attribute* embedding = find_named(findings.attributes, embedder_->embedding());
  require(embedding != nullptr, "the model gave NaN or infinity for it");
  return embedding->values;
}

}  // namespace sluice
