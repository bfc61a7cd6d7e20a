#include "pipelines/library/bridge.hpp"

namespace sluice::v1 {
namespace {

using library::Report;

struct EventData {
  ZoneEvent zone;
  AudioEvent sound;
};

const sluice::Object& object_in(const Object* handle) { return Access::open<sluice::Object>(*handle); }
const EventData& event_in(const Event* handle) { return Access::open<EventData>(*handle); }
const Report& report_in(const Results* handle) { return Access::open<Report>(*handle); }

template <class T>
auto all_public(const std::vector<T>& list);

Box to_public(const sluice::Box& box) { return {box.x, box.y, box.w, box.h}; }

Keypoint to_public(const sluice::Keypoint& point) { return {point.x, point.y, point.confidence}; }

Score to_public(const Guess& guess) { return {guess.label, guess.label_id, guess.confidence}; }

Count to_public(const ZoneCount& count) { return {count.name, count.in, count.out, count.inside}; }

Mask to_public(const sluice::Mask& mask) {
  return {.area = to_public(mask.area),
          .cells = {Element::u8, {mask.rows, mask.columns}, mask.cells->data(), mask.cells}};
}

Mask to_public(const ClassMask& classes) {
  Mask mask = to_public(classes.mask);
  mask.name = classes.name;
  if (classes.labels) mask.labels = *classes.labels;
  return mask;
}

Mask to_public(const DenseMap& map) {
  Mask mask{
      map.name, to_public(map.area), {Element::f32, {map.rows, map.columns}, map.values->data(), map.values}};
  if (map.channels > 1) mask.cells.shape.push_back(map.channels);
  return mask;
}

Tensor to_public(const RawTensor& raw) {
  Tensor tensor{{}, raw.shape, raw.data->data(), raw.data, raw.name};
  while (to_string(tensor.element) != raw.type)
    tensor.element = Element(static_cast<int>(tensor.element) + 1);
  return tensor;
}

Attribute to_public(const sluice::Attribute& attribute);

template <class T>
auto all_public(const std::vector<T>& list) {
  std::vector<decltype(to_public(list.front()))> converted;
  for (const T& item : list) converted.push_back(to_public(item));
  return converted;
}

Attribute to_public(const sluice::Attribute& attribute) {
  return {attribute.name,       static_cast<Attribute::Kind>(attribute.kind),
          attribute.text,       attribute.label_id,
          attribute.confidence, all_public(attribute.runners_up),
          attribute.values};
}

std::vector<Object> views_of(const std::vector<sluice::Object>& objects,
                             const std::shared_ptr<const void>& owner) {
  std::vector<Object> views;
  for (const sluice::Object& object : objects) views.push_back(Access::wrap<Object>({owner, &object}));
  return views;
}

}  // namespace

std::string Object::label() const { return object_in(this).label; }
int Object::label_id() const { return object_in(this).label_id; }
float Object::confidence() const { return object_in(this).confidence; }
Box Object::box() const { return to_public(object_in(this).box); }
uint64_t Object::track() const { return object_in(this).track; }
bool Object::predicted() const { return object_in(this).predicted; }
std::vector<Keypoint> Object::keypoints() const { return all_public(object_in(this).keypoints); }
std::vector<Object> Object::children() const { return views_of(object_in(this).children, data_); }
std::vector<Attribute> Object::attributes() const { return all_public(object_in(this).attributes); }
std::vector<Mask> Object::class_masks() const { return all_public(object_in(this).class_masks); }
std::vector<Tensor> Object::tensors() const { return all_public(object_in(this).tensors); }

std::vector<std::optional<float>> Object::keypoints_z() const {
  std::vector<std::optional<float>> depths;
  for (const sluice::Keypoint& point : object_in(this).keypoints) depths.push_back(point.z);
  return depths;
}

std::optional<RotatedBox> Object::rotated() const {
  const auto& box = object_in(this).rotated;
  if (!box) return std::nullopt;
  return RotatedBox{box->centre_x, box->centre_y, box->w, box->h, box->degrees};
}

std::optional<Mask> Object::mask() const {
  const auto& own = object_in(this).mask;
  if (!own) return std::nullopt;
  return to_public(*own);
}

std::string Event::type() const { return event_in(this).zone.type; }
std::string Event::zone() const { return event_in(this).zone.zone; }
uint64_t Event::track() const { return event_in(this).zone.track; }
std::string Event::label() const { return event_in(this).zone.label; }
std::string Event::direction() const { return event_in(this).zone.direction; }
double Event::seconds() const { return event_in(this).zone.seconds.value_or(0); }
double Event::ago() const { return event_in(this).zone.ago; }
std::string Event::reason() const { return event_in(this).zone.reason; }
uint64_t Event::count() const { return event_in(this).zone.count.value_or(0); }
double Event::start() const { return event_in(this).sound.start; }
double Event::end() const { return event_in(this).sound.end; }
float Event::confidence() const { return event_in(this).sound.confidence; }
std::string Event::text() const { return event_in(this).sound.text; }
std::string Event::language() const { return event_in(this).sound.language; }

std::string Results::stream() const { return report_in(this).record.stream; }
uint64_t Results::number() const { return report_in(this).record.frame; }
std::optional<double> Results::seconds() const { return report_in(this).record.pts; }
int Results::width() const { return report_in(this).record.width; }
int Results::height() const { return report_in(this).record.height; }
bool Results::inferred() const { return report_in(this).results.inferred; }
bool Results::tracked() const { return report_in(this).results.tracks != nullptr; }
bool Results::non_finite() const { return report_in(this).non_finite; }
std::vector<Object> Results::objects() const { return views_of(report_in(this).results.objects, data_); }
std::vector<Attribute> Results::attributes() const { return all_public(report_in(this).results.attributes); }
std::vector<Mask> Results::class_masks() const { return all_public(report_in(this).results.class_masks); }
std::vector<Mask> Results::maps() const { return all_public(report_in(this).results.maps); }
std::vector<Count> Results::counts() const { return all_public(report_in(this).results.counts); }
std::optional<Frame> Results::frame() const { return report_in(this).frame; }
std::optional<Tensor> Results::samples() const { return report_in(this).samples; }

std::vector<Tensor> Results::tensors() const {
  const Report& report = report_in(this);
  return all_public(report.window ? report.window->tensors : report.results.tensors);
}

std::vector<Event> Results::events() const {
  const Report& report = report_in(this);
  std::vector<Event> all;
  const auto add = [&](EventData event) {
    all.push_back(Access::wrap<Event>(std::make_shared<const EventData>(std::move(event))));
  };
  for (const ZoneEvent& event : report.results.events) add({event});
  if (report.window) {
    for (const AudioEvent& sound : report.window->events) add({{sound.type}, sound});
  }
  return all;
}

std::vector<Score> Results::scores() const {
  const auto& window = report_in(this).window;
  return window ? all_public(window->scores) : std::vector<Score>();
}

std::string Results::json() const {
  const Report& report = report_in(this);
  return report.window ? to_json_line(report.record, *report.window)
                       : to_json_line(report.record, report.results);
}

}  // namespace sluice::v1
