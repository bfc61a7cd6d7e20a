// Results that an app makes, and its changed copies of others.

#include "core/media/results/validation.hpp"
#include "pipelines/library/bridge.hpp"

namespace sluice::library {
namespace {

Attribute unwrapped(const v1::Attribute& given) {
  require(given.kind <= v1::Attribute::Kind::vector, "this release has no such kind of attribute");
  Attribute attribute{
      given.name,  static_cast<Attribute::Kind>(given.kind), given.text, given.label_id, given.confidence, {},
      given.values};
  for (const auto& [label, id, confidence] : given.runners_up)
    attribute.runners_up.push_back({label, id, confidence});
  return attribute;
}

std::vector<Object> unwrapped(const std::vector<v1::Object>& given) {
  std::vector<Object> objects;
  for (const v1::Object& object : given) objects.push_back(v1::Access::open<Object>(object));
  return objects;
}

std::shared_ptr<const Object> validated(Object object) {
  translate_exceptions([&] { validate(object); }, Cause::bad_input);
  return std::make_shared<const Object>(std::move(object));
}

v1::Object changed(const v1::Object& original, const std::function<void(Object&)>& change) {
  Object object = v1::Access::open<Object>(original);
  translate_exceptions([&] { change(object); }, Cause::bad_input);
  return v1::Access::wrap<v1::Object>(validated(std::move(object)));
}

v1::Results changed(const v1::Results& original, const std::function<void(Report&)>& change) {
  auto report = std::make_shared<Report>(v1::Access::open<Report>(original));
  translate_exceptions([&] { change(*report); }, Cause::bad_input);
  return v1::Access::wrap<v1::Results>(std::move(report));
}

FrameResults& of_a_frame(Report& report) {
  require(!report.window, "these are the results of a window of audio, which cannot be changed");
  return report.results;
}

}  // namespace
}  // namespace sluice::library

namespace sluice::v1 {

using library::changed;
using library::Report;
using library::unwrapped;

Object::Object(const std::string& label, int label_id, float confidence, const Box& box)
    : data_(library::validated({label, label_id, confidence, {box.x, box.y, box.w, box.h}})) {}

Object Object::with_label(const std::string& label, int label_id) const {
  return changed(*this, [&](sluice::Object& object) {
    object.label = label;
    object.label_id = label_id;
  });
}

Object Object::with_track(uint64_t track) const {
  return changed(*this, [&](sluice::Object& object) { object.track = track; });
}

Object Object::with_keypoints(const std::vector<Keypoint>& keypoints) const {
  return changed(*this, [&](sluice::Object& object) {
    object.keypoints.clear();
    for (const auto& [x, y, confidence] : keypoints) object.keypoints.push_back({x, y, confidence});
  });
}

Object Object::with_children(const std::vector<Object>& children) const {
  return changed(*this, [&](sluice::Object& object) { object.children = unwrapped(children); });
}

Object Object::with_attribute(const Attribute& attribute) const {
  return changed(*this, [&](sluice::Object& object) { set_named(object.attributes, unwrapped(attribute)); });
}

Results::Results(int width, int height)
    : Results(library::to_public(Report{{.width = width, .height = height}})) {
  if (width < 1 || height < 1)
    library::throw_public(fmt::format("a picture cannot have {}x{} pixels", width, height),
                          sluice::Cause::bad_input);
}

Results Results::with_objects(const std::vector<Object>& objects) const {
  return changed(*this, [&](Report& report) {
    FrameResults& results = library::of_a_frame(report);
    results.objects = unwrapped(objects);
    const auto is_the_apps = [](const sluice::Object& object) { return object.stage == kNoStage; };
    results.open_ended |= std::ranges::any_of(results.objects, is_the_apps);
  });
}

Results Results::with_attribute(const Attribute& attribute) const {
  return changed(*this, [&](Report& report) {
    set_named(library::of_a_frame(report).attributes, unwrapped(attribute));
    validate(report.results.attributes);
  });
}

Results Results::without_frame() const {
  return changed(*this, [](Report& report) { report.frame.reset(); });
}

}  // namespace sluice::v1
