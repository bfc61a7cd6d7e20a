#include "elements/drawing/redactor.hpp"

#include "core/media/results/geometry.hpp"
#include "core/media/results/stages.hpp"
#include "core/media/results/transform.hpp"
#include "elements/drawing/reference_frame.hpp"

namespace sluice::drawing {
namespace {

void append(Areas& areas, const Areas& more, const Stretch& stretch = {}) {
  for (const Box& box : more.boxes) stretch.apply(areas.boxes.emplace_back(box));
  for (const Areas::Cells& cells : more.masks) stretch.apply(areas.masks.emplace_back(cells).mask);
}

}  // namespace

void Redactor::Plan::carry_out(const Pen& pen) const {
  for (const Areas::Cells& cells : hidden.masks) pen.blur(cells);
  for (const Box& box : hidden.boxes) pen.blur(box);
  if (kept) pen.blur_around(*kept);
}

Redactor::Redactor(Options options)
    : options_(std::move(options)), classes_(options_.blur), never_seen_(options_.blur) {
  classes_.insert(classes_.end(), options_.keep.begin(), options_.keep.end());
}

Redactor::Plan Redactor::plan(const FrameResults& results, const Frame& frame) {
  std::map<int, Found> found;
  find(results.objects, results.class_masks, found);
  const Box whole = box_of({0, 0, frame.width, frame.height});
  const auto picture = options_.blur_changes ? std::make_shared<const ReferenceFrame>(frame) : nullptr;
  Areas hidden;
  Areas kept;
  for (const int stage : stages_that_matter(results)) {
    const auto last = memories_.find(stage);
    if (results.ran(stage)) {
      memories_[stage] = {found[stage], whole, picture};
    } else if (last == memories_.end()) {
      hidden.boxes.push_back(whole);
    } else {
      const Memory& memory = last->second;
      append(hidden, memory.found.hidden, Stretch::between(memory.whole, whole));
      append(kept, memory.found.kept, Stretch::between(memory.whole, whole));
      if (picture) append(hidden, {picture->changes_since(*memory.picture)});
    }
  }
  for (const auto& [stage, now] : found) {
    append(hidden, now.hidden);
    append(kept, now.kept);
  }
  return {std::move(hidden), options_.keep.empty() ? std::nullopt : std::optional(std::move(kept))};
}

std::vector<int> Redactor::stages_that_matter(const FrameResults& results) const {
  if (results.stages.empty()) return {kNoStage};
  std::vector<int> stages;
  for (int index = 0; index < std::ssize(results.stages); ++index) {
    if (can_give(results.stages[static_cast<size_t>(index)], classes_)) stages.push_back(index);
  }
  return stages;
}

void Redactor::find(const std::vector<Object>& objects, const std::vector<ClassMask>& masks,
                    std::map<int, Found>& found) {
  for (const ClassMask& classes : masks) {
    for (const MaskClass& one : classes.present()) {
      if (hides(one.label, one.label_id))
        found[classes.stage].hidden.masks.push_back({classes.mask, one.label_id});
      if (is_among(one.label, one.label_id, options_.keep))
        found[classes.stage].kept.masks.push_back({classes.mask, one.label_id});
    }
  }
  for (const Object& object : objects) {
    if (hides(object.label, object.label_id)) found[object.stage].hidden.boxes.push_back(object.box);
    for (const Detection& own : object.detections) {
      if (hides(own.label, own.label_id)) found[own.stage].hidden.boxes.push_back(own.box);
    }
    if (is_among(object, options_.keep)) {
      Areas& kept = found[object.stage].kept;
      object.mask ? kept.masks.push_back({*object.mask}) : kept.boxes.push_back(object.box);
    }
    find(object.children, object.class_masks, found);
  }
}

bool Redactor::hides(std::string_view label, int id) {
  std::erase_if(never_seen_, [&](const std::string& name) { return is_among(label, id, {name}); });
  return is_among(label, id, options_.blur);
}

}  // namespace sluice::drawing
