#include "pipelines/process/writers.hpp"

#include "core/media/records/csv.hpp"
#include "core/media/results/geometry.hpp"
#include "pipelines/process/values.hpp"

namespace sluice::process {
namespace {

using record_json::number;

/// COCO's uncompressed form: the lengths of the runs of background and object, down each column in turn.
Json run_lengths(const Mask& mask, int width, int height) {
  const auto cell = [](int pixel, float start, float length, int cells) {
    const double at = std::floor((pixel + 0.5 - start) * cells / length);
    return at >= 0 && at < cells ? static_cast<int>(at) : -1;
  };
  std::vector<int> rows(height);
  for (int y = 0; y < height; ++y) rows[y] = cell(y, mask.area.y, mask.area.h, mask.rows);
  std::vector<int64_t> runs{0};
  const auto extend = [&](bool inside, int pixels) {
    if (inside != (runs.size() % 2 == 0)) runs.push_back(0);
    runs.back() += pixels;
  };
  for (int x = 0; x < width; ++x) {
    const int column = cell(x, mask.area.x, mask.area.w, mask.columns);
    if (column < 0) extend(false, height);
    for (int y = 0; column >= 0 && y < height; ++y)
      extend(rows[y] >= 0 && (*mask.cells)[static_cast<size_t>(rows[y]) * mask.columns + column] >= 128, 1);
  }
  return {{"size", {height, width}}, {"counts", runs}};
}

std::string cue_time(double seconds, char point) {
  const int64_t time = std::llround(1000 * std::max(seconds, 0.0));
  return fmt::format("{:02}:{:02}:{:02}{}{:03}", time / 3'600'000, time / 60'000 % 60, time / 1000 % 60,
                     point, time % 1000);
}

/// On one line, with nothing that a player would take for a tag or a time.
std::string cue_text(const std::string& text, bool has_entities) {
  std::string plain;
  for (const char c : on_one_line(text)) {
    if (c == '<') {
      plain += has_entities ? "&lt;" : "\u2039";
    } else if (c == '>') {
      plain += has_entities ? "&gt;" : "\u203A";
    } else if (c == '\\' && !has_entities && plain.ends_with('{')) {
      plain += "\u29F5";  // or it would be a tag of SubStation's, which players take in SRT too
    } else if (c == '&' && has_entities) {
      plain += "&amp;";
    } else {
      plain += c;
    }
  }
  return plain;
}

}  // namespace

std::string csv_text(const std::string& text) { return csv_cell(gst::valid_utf8(text)); }

Writers::Writers(const Input& input, bool is_picture, const Chain& chain,
                 const std::set<std::string>& formats, Outputs& outputs)
    : input_(input),
      is_picture_(is_picture),
      chain_(chain),
      outputs_(outputs),
      yolo_(formats.contains("yolo")) {
  const auto open = [&](const char* format, const std::string& file) {
    return formats.contains(format) ? &outputs.open(file) : nullptr;
  };
  csv_ = open("csv", input.name + ".csv");
  coco_ = open("coco", OutputFolder::hidden_name(input.name, kCocoPart));
  if (csv_ != nullptr) {
    *csv_ << "frame,pts,label,confidence,x,y,w,h,track" << (chain.describes_objects() ? ",attributes" : "")
          << (chain.detects_sounds() ? ",end" : "") << (chain.transcribes() ? ",text" : "") << '\n';
  }
  if (is_picture) return;
  // A frame without a file has no objects.
  if (yolo_) outputs.replace_all_in("labels/" + input.name + ".frames");
  mot_ = open("mot", input.name + ".mot.txt");
  srt_ = open("srt", input.name + ".srt");
  vtt_ = open("vtt", input.name + ".vtt");
}

void Writers::add(const Record& record, const FrameResults& results) {
  const std::scoped_lock lock(mutex_);
  tally_.add(record, results);
  if (csv_ != nullptr) write_csv(record, results);
  if (mot_ != nullptr) write_mot(record, results);
  if (yolo_) write_yolo(record, results);
  if (coco_ != nullptr) write_coco(record, results);
}

void Writers::add(const AudioWindow& window) {
  const std::scoped_lock lock(mutex_);
  tally_.add(window);
  std::ranges::copy_if(window.events, std::back_inserter(sounds_),
                       [](const AudioEvent& event) { return event.type != kPartialTranscript; });
}

void Writers::write_csv(const Record& record, const FrameResults& results) {
  const auto row = [&](const std::string& label, float confidence, const std::string& place,
                       const std::string& attributes) {
    *csv_ << fmt::format("{},{},{},{},{}{}{}\n", record.frame, record.pts ? number(*record.pts, 6) : "",
                         csv_text(label), number(confidence, 3), place,
                         chain_.describes_objects() ? "," + csv_text(attributes) : "",
                         chain_.transcribes()      ? ",,"
                         : chain_.detects_sounds() ? ","
                                                   : "");
  };
  for (const Attribute& attribute : results.attributes) {
    if (attribute.kind != Attribute::Kind::vector) row(attribute.text, attribute.confidence, ",,,,", "");
  }
  each_object(results.objects, [&](const Object& object) {
    std::vector<std::string> said;
    for (const Attribute& attribute : object.attributes) {
      if (attribute.kind != Attribute::Kind::vector) said.push_back(attribute.name + "=" + attribute.text);
    }
    const auto& [x, y, w, h] = object.box;
    row(object.label, object.confidence,
        fmt::format("{},{},{},{},{}", number(x, 1), number(y, 1), number(w, 1), number(h, 1),
                    object.track != 0 ? std::to_string(object.track) : ""),
        joined(said, "; "));
  });
}

/// MOTChallenge counts frames and pixels from 1.
void Writers::write_mot(const Record& record, const FrameResults& results) {
  for (const Object& object : results.objects) {
    const auto& [x, y, w, h] = object.box;
    if (object.track != 0)
      *mot_ << fmt::format("{},{},{:.2f},{:.2f},{:.2f},{:.2f},{:.3f},-1,-1,-1\n", record.frame + 1,
                           object.track, x + 1, y + 1, w, h, object.confidence);
  }
}

std::string Writers::picture_name(const Record& record) const {
  return is_picture_ ? input_.name : fmt::format("{}.frames/{:06}", input_.name, record.frame + 1);
}

void Writers::write_yolo(const Record& record, const FrameResults& results) {
  const Box whole = box_of({0, 0, record.width, record.height});
  std::string lines;
  each_object(results.objects, [&](const Object& object) {
    const auto [x, y, w, h] = intersection(object.box, whole);
    if (!object.predicted && w > 0 && h > 0)
      lines += fmt::format("{} {:.6f} {:.6f} {:.6f} {:.6f}\n", chain_.classes().number_of(object),
                           (x + w / 2) / whole.w, (y + h / 2) / whole.h, w / whole.w, h / whole.h);
  });
  if (is_picture_ || !lines.empty()) outputs_.write("labels/" + picture_name(record) + ".txt", lines);
}

void Writers::write_coco(const Record& record, const FrameResults& results) {
  Json image{{"file_name", is_picture_ ? input_.file_name() : picture_name(record) + ".jpg"},
             {"width", record.width},
             {"height", record.height}};
  if (!is_picture_) image["frame"] = record.frame;
  Json annotations = Json::array();
  each_object(results.objects, [&](const Object& object) {
    if (object.predicted) return;
    const auto& [x, y, w, h] = object.box;
    Json& found = annotations.emplace_back(
        Json{{"category_id", chain_.classes().coco_id(object.label, chain_.classes().number_of(object))},
             {"bbox", {rounded_to(x, 100), rounded_to(y, 100), rounded_to(w, 100), rounded_to(h, 100)}},
             {"area", rounded_to(double{w} * h, 100)},
             {"iscrowd", 0},
             {"score", rounded_to(object.confidence, 1e5)},
             {"label", object.label}});
    if (object.track != 0) found["track_id"] = object.track;
    if (object.mask) found["segmentation"] = run_lengths(*object.mask, record.width, record.height);
    for (const Keypoint& point : object.keypoints) {
      constexpr int kVisible = 2;
      for (const double value : {rounded_to(point.x, 100), rounded_to(point.y, 100)})
        found["keypoints"].push_back(value);
      found["keypoints"].push_back(point.confidence >= 0.5F ? kVisible : 1);
    }
    if (!object.keypoints.empty()) found["num_keypoints"] = object.keypoints.size();
  });
  *coco_ << text_of({{"image", std::move(image)}, {"annotations", std::move(annotations)}}) << '\n';
}

Json Writers::finish() {
  const std::scoped_lock lock(mutex_);
  std::ranges::stable_sort(sounds_, {}, &AudioEvent::start);
  if (vtt_ != nullptr) *vtt_ << "WEBVTT\n\n";
  for (int cue = 0; const auto& [label, id, start, end, confidence, said, language, links] : sounds_) {
    if (csv_ != nullptr)
      *csv_ << fmt::format(",{},{},{},,,,,{},{}{}\n", number(start, 6), csv_text(label),
                           number(confidence, 3), chain_.describes_objects() ? "," : "", number(end, 6),
                           chain_.transcribes() ? "," + csv_text(said) : "");
    const std::string text = said.empty() ? "[" + label + "]" : said;
    if (srt_ != nullptr)
      *srt_ << fmt::format("{}\n{} --> {}\n{}\n\n", ++cue, cue_time(start, ','), cue_time(end, ','),
                           cue_text(text, false));
    if (vtt_ != nullptr)
      *vtt_ << fmt::format("{} --> {}\n{}\n\n", cue_time(start, '.'), cue_time(end, '.'),
                           cue_text(text, true));
  }
  if (const std::vector<Panel> panels = tally_.panels(); !panels.empty())
    outputs_.write(input_.name + ".svg", plot(input_.file_name(), panels));
  return tally_.summary();
}

}  // namespace sluice::process
