// Results and what changes them. Plain structs cross as tuples.

#include "pipelines/library/python/native/glue.hpp"

namespace sluice::python {
namespace {

using Four = std::array<float, 4>;

py::object value_of(const std::string& bytes) { return text(bytes); }
py::object value_of(const Box& box) { return py::make_tuple(box.x, box.y, box.w, box.h); }
py::object value_of(const RotatedBox& box) {
  return py::make_tuple(box.centre_x, box.centre_y, box.w, box.h, box.degrees);
}
py::object value_of(const Keypoint& point) { return py::make_tuple(point.x, point.y, point.confidence); }
py::object value_of(const Score& score) {
  return py::make_tuple(text(score.label), score.label_id, score.confidence);
}
py::object value_of(const Count& count) {
  return py::make_tuple(text(count.name), count.in, count.out, count.inside);
}
py::object value_of(const Event& event) {
  return py::make_tuple(text(event.type()), text(event.zone()), event.track(), text(event.label()),
                        event.direction(), event.seconds(), event.ago(), event.reason(), event.count(),
                        event.start(), event.end(), event.confidence(), text(event.text()), event.language());
}
py::object value_of(const Mask& mask);
py::object value_of(const Attribute& attribute);

template <class Item>
py::object value_of(const std::vector<Item>& items) {
  py::list all;
  for (const Item& item : items) all.append(value_of(item));
  return all;
}

template <class Item>
py::object value_of(const std::optional<Item>& item) {
  return item ? value_of(*item) : py::none();
}

py::object value_of(const Mask& mask) {
  return py::make_tuple(text(mask.name), value_of(mask.area), mask.cells, value_of(mask.labels));
}

py::object value_of(const Attribute& attribute) {
  return py::make_tuple(text(attribute.name), text(attribute.text), attribute.label_id, attribute.confidence,
                        value_of(attribute.runners_up), attribute.values);
}

template <class Owner, class Value>
auto converted(Value (Owner::*getter)() const) {
  return [getter](const Owner& owner) { return value_of((owner.*getter)()); };
}

template <class Owner>
Owner with_attribute(const Owner& owner, std::string name, int kind, std::string words, int label_id,
                     float confidence, std::vector<float> values) {
  return owner.with_attribute({std::move(name),
                               static_cast<Attribute::Kind>(kind),
                               std::move(words),
                               label_id,
                               confidence,
                               {},
                               std::move(values)});
}

Object with_keypoints(const Object& object, const std::vector<std::array<float, 3>>& rows) {
  std::vector<Keypoint> keypoints;
  for (const auto& [x, y, confidence] : rows) keypoints.push_back({x, y, confidence});
  return object.with_keypoints(keypoints);
}

void bind_object(py::module_& module) {
  bind<Object>(module, "Object")
      .def(py::init([](const std::string& label, int label_id, float confidence, const Four& box) {
        return Object(label, label_id, confidence, {box[0], box[1], box[2], box[3]});
      }))
      .def("label", converted(&Object::label))
      .def("label_id", &Object::label_id)
      .def("confidence", &Object::confidence)
      .def("box", converted(&Object::box))
      .def("rotated", converted(&Object::rotated))
      .def("track", &Object::track)
      .def("predicted", &Object::predicted)
      .def("keypoints", converted(&Object::keypoints))
      .def("keypoints_z", &Object::keypoints_z)
      .def("mask", converted(&Object::mask))
      .def("children", &Object::children)
      .def("attributes", converted(&Object::attributes))
      .def("class_masks", converted(&Object::class_masks))
      .def("tensors", &Object::tensors)
      .def("with_label", &Object::with_label)
      .def("with_track", &Object::with_track)
      .def("with_keypoints", &with_keypoints)
      .def("with_children", &Object::with_children)
      .def("with_attribute", &with_attribute<Object>);
}

void bind_tracking(py::module_& module) {
  bind<Tracker>(module, "Tracker")
      .def(py::init<const Options&>())
      .def("update",
           [](Tracker& tracker, const Results& results, double seconds, const std::optional<Frame>& frame) {
             return unlocked([&] { return tracker.update(results, seconds, frame); });
           });
  bind<Zones>(module, "Zones")
      .def(py::init<const Options&>())
      .def("update", [](Zones& zones, const Results& results,
                        double seconds) { return unlocked([&] { return zones.update(results, seconds); }); })
      .def("close", [](Zones& zones) { return value_of(zones.close()); });
}

}  // namespace

void bind_results(py::module_& module) {
  bind_object(module);
  bind<Results>(module, "Results")
      .def(py::init<int, int>())
      .def("stream", converted(&Results::stream))
      .def("number", &Results::number)
      .def("seconds", &Results::seconds)
      .def("width", &Results::width)
      .def("height", &Results::height)
      .def("inferred", &Results::inferred)
      .def("tracked", &Results::tracked)
      .def("non_finite", &Results::non_finite)
      .def("objects", &Results::objects)
      .def("attributes", converted(&Results::attributes))
      .def("class_masks", converted(&Results::class_masks))
      .def("tensors", &Results::tensors)
      .def("maps", converted(&Results::maps))
      .def("events", converted(&Results::events))
      .def("counts", converted(&Results::counts))
      .def("scores", converted(&Results::scores))
      .def("samples", &Results::samples)
      .def("frame", &Results::frame)
      .def("json", &Results::json)
      .def("with_objects", &Results::with_objects)
      .def("with_attribute", &with_attribute<Results>)
      .def("without_frame", &Results::without_frame)
      .def("draw", [](const Results& results, const Frame& frame, const Options& options) {
        return unlocked([&] { return draw(frame, results, options); });
      });
  bind_tracking(module);
}

}  // namespace sluice::python
