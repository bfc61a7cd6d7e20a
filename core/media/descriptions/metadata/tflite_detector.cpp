#include <algorithm>

#include "core/base/parse.hpp"
#include "core/media/descriptions/metadata/tflite_port.hpp"

// A TFLite detector either lists its objects in four outputs, or gives a row for each of MediaPipe's anchors
// in two.

namespace sluice {
namespace {

using Numbers = Description::Numbers;
using Texts = Description::Texts;
using Ports = std::vector<TflitePort>;

constexpr double kMaxSkipped = 1024;

bool is_post_processed(const TflitePort& output) {
  return output.text("made-by") == "TFLite_Detection_PostProcess";
}

/// The outputs in the order of `roles`, which are the metadata's names for them. TensorFlow's and MediaPipe's
/// libraries take outputs with other names to be in that order already.
Ports in_order_of(const Texts& roles, const Ports& outputs) {
  Ports ordered;
  for (const std::string& role : roles) {
    const auto found =
        std::ranges::find_if(outputs, [&](const TflitePort& port) { return port.text("name") == role; });
    if (found == outputs.end()) return outputs;
    ordered.push_back(*found);
  }
  return ordered;
}

bool describe_list(const Ports& outputs, Hints& hints) {
  Ports ports = in_order_of({"location", "category", "score", "number of detections"}, outputs);
  // The graph knows better than the metadata, which is often written for another order of the outputs.
  const bool is_from_graph = std::ranges::all_of(outputs, is_post_processed);
  if (is_from_graph)
    std::ranges::stable_sort(ports, {}, [](const TflitePort& port) { return port.text("result"); });
  const TflitePort& boxes = ports[0];
  Texts columns = split(is_from_graph ? "y1 x1 y2 x2" : boxes.text("box-columns"), " ");
  if (columns.empty()) return false;
  columns.insert(columns.end(), {"class", "score"});

  const std::string origin = boxes.origin(is_from_graph ? "made-by" : "box-columns");
  const auto suggest = [&](std::string_view key, Description::Value value) {
    hints.settings.suggest(key, std::move(value), origin);
  };
  suggest("detect.decoder", "list");
  suggest("detect.outputs", Texts{boxes.position(), ports[1].position(), ports[2].position()});
  suggest("detect.count", ports[3].position());
  suggest("detect.columns", columns);
  suggest("detect.box-units", is_from_graph ? "fraction" : boxes.text("box-units"));
  suggest("detect.iou-threshold", 1.0);
  suggest("detect.first-class", 0.0);
  return true;
}

/// `row` is the number of values for an anchor, where its keypoints start, their number, and each one's
/// values.
std::string box_fields(const Numbers& row, const std::string& origin) {
  const bool has_points = row[2] > 0;
  const double before = has_points ? row[1] - 4 : 0;
  const double after = row[0] - 4 - before - (has_points ? row[2] * row[3] : 0);
  require(before >= 0 && after >= 0 && before + after <= kMaxSkipped && (!has_points || row[3] >= 2),
          "{} puts {} keypoints of {} values at {} in a row of {}, after a box of 4", origin, row[2], row[3],
          row[1], row[0]);
  std::string fields = "box";
  for (int i = 0; i < static_cast<int>(before); ++i) fields += " skip";
  if (has_points) fields += " keypoints";
  for (int i = 0; i < static_cast<int>(after); ++i) fields += " skip";
  return fields;
}

void describe_anchored(const Metadata& metadata, const Ports& outputs, Hints& hints) {
  const auto key = [](std::string_view name) { return fmt::format("tflite/detector/{}", name); };
  const auto suggest = [&](std::string_view setting, std::string_view name, Description::Value value) {
    hints.settings.suggest(setting, std::move(value), metadata.origin(key(name)));
  };
  const Ports ports = in_order_of({"location", "score"}, outputs);
  const Numbers row = metadata.numbers(key("row"));
  const Numbers scales = metadata.numbers(key("scales"));
  require(scales[0] > 0 && scales[2] > 0 && scales[0] == scales[1] && scales[2] == scales[3],
          "{} is \"{}\", but the scales must be above 0, and the same for x and y",
          metadata.origin(key("scales")), metadata.text(key("scales")));
  suggest("detect.decoder", "anchors", "dense");
  suggest("detect.outputs", "anchors", Texts{ports[0].position(), ports[1].position()});
  suggest("detect.fields", "row", Texts{box_fields(row, metadata.origin(key("row"))), "scores"});
  suggest("detect.layout", "row", "by-row");
  suggest("detect.anchors", "anchors", "listed");
  suggest("detect.anchor-boxes", "anchors", metadata.numbers(key("anchors")));
  suggest("detect.box-coding", "exponential-sizes",
          metadata.text(key("exponential-sizes")) == "true" ? "offsets" : "linear");
  suggest("detect.box-format", "row", "cycxhw");
  suggest("detect.variances", "scales", Numbers{1 / scales[0], 1 / scales[2]});
  suggest("detect.activation", "sigmoid-scores",
          metadata.text(key("sigmoid-scores")) == "true" ? "sigmoid" : "none");
  // As MediaPipe's object detector suppresses.
  suggest("detect.iou-threshold", "anchors", 0.3);
  suggest("detect.suppression-scope", "anchors", "all");
  if (row[2] <= 0) return;
  Texts point(static_cast<size_t>(std::min(row[3], kMaxSkipped)), "skip");
  point[0] = "y";
  point[1] = "x";
  suggest("detect.keypoints", "row", row[2]);
  suggest("detect.keypoint-fields", "row", point);
}

}  // namespace

bool describe_tflite_detector(const HintedModel& model, const std::vector<TflitePort>& outputs,
                              Hints& hints) {
  if (outputs.size() == 2 && !model.metadata().text("tflite/detector/row").empty()) {
    describe_anchored(model.metadata(), outputs, hints);
  } else if (outputs.size() != 4 || !describe_list(outputs, hints)) {
    return false;
  }
  for (const TflitePort& output : outputs) output.suggest_numbers("threshold", "detect.threshold", hints);
  return true;
}

}  // namespace sluice
