#include "core/media/records/record.hpp"

#include <fmt/chrono.h>

namespace sluice {
namespace {

using namespace record_json;

/// `,"key":{...}` with an entry for each item, or nothing if there is none.
template <class List, class Show>
std::string optional_table(std::string_view key, const List& list, Show entry) {
  return list.empty() ? "" : fmt::format(R"(,"{}":{{{}}})", key, listed(list, entry));
}

template <class Kind>
std::string named_entry(const Kind& item) {
  return quote(item.name) + ":" + item.to_json();
}

/// A table for each kind of result that an object or a frame has any of, but for the one with the key
/// `except`.
std::string kind_tables(const auto& owner, std::string_view except = {}) {
  std::string text;
  const auto add = [&]<class Kind>(const std::vector<Kind>& list) {
    if (Kind::kRecordKey != except) text += optional_table(Kind::kRecordKey, list, named_entry<Kind>);
  };
  for_each_kind(add, owner);
  return text;
}

std::string detection_json(const Detection& own) {
  return "{" + label_keys(own.label, own.label_id, own.confidence) + "," + box_keys(own.box) + "}";
}

std::string keypoint_json(const Keypoint& point) {
  return fmt::format(R"({{"x":{},"y":{}{},"confidence":{}}})", number(point.x, 1), number(point.y, 1),
                     point.z ? R"(,"z":)" + number(*point.z, 1) : "", number(point.confidence, 3));
}

std::string stage_json(const Stage& stage) {
  return fmt::format(R"({{"name":{},"ran":{}}})", quote(stage.name), stage.ran);
}

std::string objects_json(const std::vector<Object>& objects, bool with_stages);

std::string object_json(const Object& object, bool with_stages) {
  std::string text =
      "{" + label_keys(object.label, object.label_id, object.confidence) + "," + box_keys(object.box);
  if (with_stages && object.stage != kNoStage) text += fmt::format(R"(,"stage":{})", object.stage);
  if (object.track != 0) text += fmt::format(R"(,"track":{})", object.track);
  if (object.predicted) text += R"(,"predicted":true)";
  if (const std::optional<RotatedBox>& box = object.rotated) {
    text +=
        fmt::format(R"(,"rotated":{{"cx":{},"cy":{},"w":{},"h":{},"degrees":{}}})", number(box->centre_x, 1),
                    number(box->centre_y, 1), number(box->w, 1), number(box->h, 1), number(box->degrees, 2));
  }
  if (object.mask) text += fmt::format(R"(,"mask":{{{}}})", mask_keys(*object.mask, 7));
  text += optional_list("detections", object.detections, detection_json);
  text += kind_tables(object, Attribute::kRecordKey);
  return text + fmt::format(R"(,"attributes":{{{}}},"keypoints":[{}],"children":[{}]}})",
                            listed(object.attributes, named_entry<Attribute>),
                            listed(object.keypoints, keypoint_json),
                            objects_json(object.children, with_stages));
}

std::string objects_json(const std::vector<Object>& objects, bool with_stages) {
  return listed(objects, [&](const Object& object) { return object_json(object, with_stages); });
}

std::string link_keys(const EventLinks& links) {
  const auto key = [](const char* name, const std::string& value) {
    return value.empty() ? "" : fmt::format(R"(,"{}":{})", name, quote(value));
  };
  return key("id", links.id) + key("snapshot", links.snapshot) + key("clip", links.clip);
}

std::string event_json(const ZoneEvent& event) {
  std::string text = fmt::format(R"({{"type":{},"zone":{},"track":{},"label":{})", quote(event.type),
                                 quote(event.zone), event.track, quote(event.label));
  if (!event.direction.empty()) text += R"(,"direction":)" + quote(event.direction);
  if (event.seconds) text += R"(,"seconds":)" + number(*event.seconds, 3);
  if (event.ago > 0) text += R"(,"ago":)" + number(event.ago, 3);
  if (!event.reason.empty()) text += R"(,"reason":)" + quote(event.reason);
  if (event.count) text += fmt::format(R"(,"count":{})", *event.count);
  return text + link_keys(event.links) + "}";
}

std::string count_entry(const ZoneCount& count) {
  return fmt::format(R"({}:{{"in":{},"out":{}{}}})", quote(count.name), count.in, count.out,
                     count.line ? "" : fmt::format(R"(,"inside":{})", count.inside));
}

std::string audio_event_json(const AudioEvent& event) {
  std::string text = fmt::format(R"({{"type":{},"start":{},"end":{})", quote(event.type),
                                 number(event.start, 6), number(event.end, 6));
  if (!event.text.empty()) text += R"(,"text":)" + quote(event.text);
  if (!event.language.empty()) text += R"(,"language":)" + quote(event.language);
  return text + fmt::format(R"(,"confidence":{}{}}})", number(event.confidence, 3), link_keys(event.links));
}

std::string line_start(const Record& record) {
  return fmt::format(R"({{"version":1,"stream":{},"frame":{},"pts":{},"utc":"{}",)", quote(record.stream),
                     record.frame, record.pts ? number(*record.pts, 6) : "null", utc_text(record.utc)) +
         (record.captured ? fmt::format(R"("captured":"{}",)", utc_text(*record.captured)) : "");
}

}  // namespace

std::string utc_text(std::chrono::system_clock::time_point time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(std::chrono::system_clock::to_time_t(seconds)),
                     std::chrono::floor<std::chrono::milliseconds>(time - seconds).count());
}

std::string to_json_line(const Record& record, const AudioWindow& window) {
  const auto score = [](const Guess& guess) {
    return quote(guess.label) + ":" + number(guess.confidence, 6);
  };
  return line_start(record) +
         fmt::format(R"("duration":{},"scores":{{{}}},"active":[{}],"events":[{}]{}}}{})",
                     number(window.end - window.start, 6), listed(window.scores, score),
                     listed(window.active, quote), listed(window.events, audio_event_json),
                     optional_table(RawTensor::kRecordKey, window.tensors, named_entry<RawTensor>), "\n");
}

std::string to_json_line(const Record& record, const FrameResults& results) {
  std::string line = line_start(record) + fmt::format(R"("width":{},"height":{},"inferred":{},)",
                                                      record.width, record.height, results.inferred);
  // With one stage, `inferred` says it all.
  const bool with_stages = results.stages.size() > 1;
  line += fmt::format(R"("objects":[{}],"events":[{}])", objects_json(results.objects, with_stages),
                      listed(results.events, event_json));
  if (with_stages) line += optional_list("stages", results.stages, stage_json);
  line += kind_tables(results);
  line += optional_table("counts", results.counts, count_entry);
  line += optional_list("closed", results.closed, event_json);
  return line + "}\n";
}

}  // namespace sluice
