#include "core/media/records/record.hpp"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <ctime>
#include <nlohmann/json.hpp>

#include "core/media/results/class_mask.hpp"

namespace sluice {
namespace {

std::string quote(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// With at most `decimals` decimals, and at least one.
std::string number(double value, int decimals) {
  if (!std::isfinite(value)) return "null";
  std::string text = fmt::format("{:.{}f}", value, decimals);
  while (text.ends_with('0') && !text.ends_with(".0")) text.pop_back();
  return text == "-0.0" ? "0.0" : text;
}

double to_tenths(double pixels) { return std::round(pixels * 10) / 10; }

std::string timestamp(std::chrono::system_clock::time_point time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  const std::time_t whole = std::chrono::system_clock::to_time_t(seconds);
  std::tm parts{};
  gmtime_r(&whole, &parts);
  std::array<char, 32> text{};
  const size_t length = std::strftime(text.data(), text.size(), "%FT%T", &parts);
  return fmt::format("{}.{:03}Z", std::string_view(text.data(), length),
                     std::chrono::floor<std::chrono::milliseconds>(time - seconds).count());
}

/// What `show` gives for each item, separated by commas.
template <class List, class Show>
std::string listed(const List& list, Show show) {
  std::string text;
  for (const auto& item : list) {
    if (!text.empty()) text += ',';
    text += show(item);
  }
  return text;
}

std::string base64(const std::vector<std::byte>& bytes) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t start = 0; start < bytes.size(); start += 3) {
    const size_t count = std::min<size_t>(bytes.size() - start, 3);
    unsigned word = 0;
    for (size_t i = 0; i < count; ++i) word |= std::to_integer<unsigned>(bytes[start + i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= count ? kDigits[(word >> (18 - 6 * i)) & 63U] : '=';
  }
  return text;
}

std::string box_keys(const Box& box) {
  // Edges are rounded, not sizes, so that a box that ends at the frame's edge still does.
  const double x = to_tenths(box.x);
  const double y = to_tenths(box.y);
  return fmt::format(R"("x":{},"y":{},"w":{},"h":{})", number(x, 1), number(y, 1),
                     number(to_tenths(box.x + box.w) - x, 1), number(to_tenths(box.y + box.h) - y, 1));
}

std::string label_keys(const std::string& label, int id, float confidence) {
  return fmt::format(R"("label":{},"label_id":{},"confidence":{})", quote(label), id, number(confidence, 3));
}

/// The cells as pairs of a value and how many times it repeats. `shift` drops low bits of each first.
std::string mask_keys(const Mask& mask, int shift) {
  std::string runs;
  for (auto start = mask.cells->begin(); start != mask.cells->end();) {
    const int value = *start >> shift;
    const auto end =
        std::find_if(start, mask.cells->end(), [&](uint8_t cell) { return cell >> shift != value; });
    runs += fmt::format("{}{},{}", runs.empty() ? "" : ",", value, end - start);
    start = end;
  }
  return fmt::format(R"({},"columns":{},"rows":{},"runs":[{}])", box_keys(mask.area), mask.columns, mask.rows,
                     runs);
}

std::string class_mask_entry(const ClassMask& classes) {
  const std::string present = listed(classes_in(classes), [](const MaskClass& one) {
    return fmt::format(R"({{"label":{},"label_id":{},"share":{}}})", quote(one.label), one.label_id,
                       number(one.share, 4));
  });
  return fmt::format(R"({}:{{"classes":[{}],{}}})", quote(classes.name), present, mask_keys(classes.mask, 0));
}

std::string tensor_entry(const RawTensor& tensor) {
  return fmt::format(R"({}:{{"type":{},"shape":[{}],"data":"{}"}})", quote(tensor.name), quote(tensor.type),
                     listed(tensor.shape, [](int64_t size) { return std::to_string(size); }),
                     base64(*tensor.data));
}

std::string attribute_entry(const Attribute& attribute) {
  std::string keys;
  switch (attribute.kind) {
    case Attribute::Kind::label:
      keys = label_keys(attribute.text, attribute.label_id, attribute.confidence);
      if (attribute.runners_up.empty()) break;
      keys += fmt::format(R"(,"runners_up":[{}])", listed(attribute.runners_up, [](const Guess& guess) {
                            return "{" + label_keys(guess.label, guess.label_id, guess.confidence) + "}";
                          }));
      break;
    case Attribute::Kind::text:
      keys =
          fmt::format(R"("text":{},"confidence":{})", quote(attribute.text), number(attribute.confidence, 3));
      break;
    case Attribute::Kind::vector:
      keys = fmt::format(R"("values":[{}])", listed(attribute.values, [](float value) {
                           return std::isfinite(value) ? fmt::format("{:.6g}", value) : "null";
                         }));
      break;
  }
  return fmt::format("{}:{{{}}}", quote(attribute.name), keys);
}

/// `,"key":{...}` with an entry for each item, or nothing if there is none.
template <class List, class Show>
std::string optional_table(std::string_view key, const List& list, Show entry) {
  return list.empty() ? "" : fmt::format(R"(,"{}":{{{}}})", key, listed(list, entry));
}

/// `,"key":[...]`, or nothing if the list is empty.
template <class List, class Show>
std::string optional_list(std::string_view key, const List& list, Show item) {
  return list.empty() ? "" : fmt::format(R"(,"{}":[{}])", key, listed(list, item));
}

std::string detection_json(const Detection& own) {
  return "{" + label_keys(own.label, own.label_id, own.confidence) + "," + box_keys(own.box) + "}";
}

std::string keypoint_json(const Keypoint& point) {
  return fmt::format(R"({{"x":{},"y":{},"confidence":{}}})", number(point.x, 1), number(point.y, 1),
                     number(point.confidence, 3));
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
  text += optional_table("masks", object.class_masks, class_mask_entry);
  text += optional_table("tensors", object.tensors, tensor_entry);
  return text + fmt::format(R"(,"attributes":{{{}}},"keypoints":[{}],"children":[{}]}})",
                            listed(object.attributes, attribute_entry),
                            listed(object.keypoints, keypoint_json),
                            objects_json(object.children, with_stages));
}

std::string objects_json(const std::vector<Object>& objects, bool with_stages) {
  return listed(objects, [&](const Object& object) { return object_json(object, with_stages); });
}

std::string event_json(const ZoneEvent& event) {
  std::string text = fmt::format(R"({{"type":{},"zone":{},"track":{},"label":{})", quote(event.type),
                                 quote(event.zone), event.track, quote(event.label));
  if (!event.direction.empty()) text += R"(,"direction":)" + quote(event.direction);
  if (event.seconds) text += R"(,"seconds":)" + number(*event.seconds, 3);
  if (event.ago > 0) text += R"(,"ago":)" + number(event.ago, 3);
  if (!event.reason.empty()) text += R"(,"reason":)" + quote(event.reason);
  if (event.count) text += fmt::format(R"(,"count":{})", *event.count);
  return text + "}";
}

std::string count_entry(const ZoneCount& count) {
  return fmt::format(R"({}:{{"in":{},"out":{}{}}})", quote(count.name), count.in, count.out,
                     count.line ? "" : fmt::format(R"(,"inside":{})", count.inside));
}

std::string audio_event_json(const AudioEvent& event) {
  return fmt::format(R"({{"type":{},"start":{},"end":{},"confidence":{}}})", quote(event.type),
                     number(event.start, 6), number(event.end, 6), number(event.confidence, 3));
}

std::string line_start(const Record& record) {
  return fmt::format(R"({{"version":1,"stream":{},"frame":{},"pts":{},"utc":"{}",)", quote(record.stream),
                     record.frame, record.pts ? number(*record.pts, 6) : "null", timestamp(record.utc)) +
         (record.captured ? fmt::format(R"("captured":"{}",)", timestamp(*record.captured)) : "");
}

}  // namespace

std::string to_json_line(const Record& record, const AudioWindow& window) {
  const auto score = [](const Guess& guess) {
    return quote(guess.label) + ":" + number(guess.confidence, 6);
  };
  return line_start(record) + fmt::format(R"("duration":{},"scores":{{{}}},"active":[{}],"events":[{}]}}{})",
                                          number(window.end - window.start, 6), listed(window.scores, score),
                                          listed(window.active, quote),
                                          listed(window.events, audio_event_json), "\n");
}

std::string to_json_line(const Record& record, const FrameResults& results) {
  std::string line = line_start(record) + fmt::format(R"("width":{},"height":{},"inferred":{},)",
                                                      record.width, record.height, results.inferred);
  // With one stage, `inferred` says it all.
  const bool with_stages = results.stages.size() > 1;
  line += fmt::format(R"("objects":[{}],"events":[{}])", objects_json(results.objects, with_stages),
                      listed(results.events, event_json));
  if (with_stages) line += optional_list("stages", results.stages, stage_json);
  line += optional_table("attributes", results.attributes, attribute_entry);
  line += optional_table("masks", results.class_masks, class_mask_entry);
  line += optional_table("tensors", results.tensors, tensor_entry);
  line += optional_table("counts", results.counts, count_entry);
  line += optional_list("closed", results.closed, event_json);
  return line + "}\n";
}

}  // namespace sluice
