#include "core/media/hints.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "core/media/text.hpp"

namespace sluice {
namespace {

using Texts = Description::Texts;

class Metadata {
 public:
  Metadata(const std::vector<MetadataEntry>& entries, const std::string& path)
      : entries_(entries), path_(path) {}

  /// Empty if the key is absent.
  [[nodiscard]] std::string text(std::string_view key) const {
    const auto found = std::find_if(entries_.begin(), entries_.end(),
                                    [&](const MetadataEntry& entry) { return entry.key == key; });
    return found != entries_.end() ? found->value : "";
  }

  [[nodiscard]] std::string origin(std::string_view key) const {
    return fmt::format("the metadata \"{}\" of {}", key, path_);
  }

  /// From "[640, 480]" or "123.6 116.3".
  [[nodiscard]] Description::Numbers numbers(std::string_view key) const {
    Description::Numbers values;
    for (const std::string& word : words(text(key), " ,[]()")) {
      double value = NAN;
      const char* end = std::from_chars(word.data(), word.data() + word.size(), value).ptr;
      require(std::isfinite(value) && end == word.data() + word.size(), "{} is not a list of numbers",
              origin(key));
      values.push_back(value);
    }
    return values;
  }

  static Texts words(std::string_view text, std::string_view separators) {
    Texts found;
    while (!text.empty()) {
      const std::string_view word = text.substr(0, text.find_first_of(separators));
      require(found.size() < kMaxLabels, "the model's metadata has a list of over {} items", kMaxLabels);
      if (!word.empty()) found.emplace_back(word);
      text.remove_prefix(std::min(word.size() + 1, text.size()));
    }
    return found;
  }

 private:
  const std::vector<MetadataEntry>& entries_;
  const std::string& path_;
};

/// Suggests a list of two numbers under two keys. One number is both.
void suggest_pair(const Metadata& metadata, std::string_view source, std::string_view first,
                  std::string_view second, Hints& hints) {
  const Description::Numbers pair = metadata.numbers(source);
  if (pair.empty()) return;
  require(pair.size() <= 2, "{} is not [{}, {}]", metadata.origin(source), first, second);
  hints.settings.suggest(first, pair[0], metadata.origin(source));
  hints.settings.suggest(second, pair.back(), metadata.origin(source));
}

void read_ultralytics(const Metadata& metadata, Hints& hints) {
  suggest_pair(metadata, "imgsz", "input.height", "input.width", hints);
  if (metadata.text("imgsz").empty() || metadata.text("names").empty()) return;
  const std::string task = metadata.text("task");
  const auto suggest = [&](std::string_view key, Description::Value value) {
    hints.settings.suggest(key, std::move(value), metadata.origin("task"));
  };
  if (task == "classify") hints.families = {"yolo-classify"};
  if (task == "semantic") hints.families = {"yolo-semantic"};
  if (task != "detect" && task != "segment" && task != "pose" && task != "obb") return;

  hints.families = {"yolo-end-to-end", "yolov8"};
  suggest("detect.extras", task == "segment" ? "mask"
                           : task == "pose"  ? "keypoints"
                           : task == "obb"   ? "angle"
                                             : "none");
  if (task == "obb") suggest("detect.columns", Texts{"cx", "cy", "w", "h", "score", "class"});
  suggest_pair(metadata, "kpt_shape", "detect.keypoints", "detect.keypoint-values", hints);
  // Older releases name the head only in their summary, as "rtdetr-l" or "rt-detr-l".
  std::string names = metadata.text("head") + " " + metadata.text("description");
  names = names.substr(0, names.find(" model"));
  std::erase(names, '-');
  if (names.find("RTDETR") != std::string::npos || names.find("rtdetr") != std::string::npos) {
    hints.families = {"yolo-rt-detr", "yolo-rt-detr-scores"};
  }
}

/// The settings of OpenVINO's Model API, which starts from BGR pixels of 0 to 255.
void read_model_info(const Metadata& metadata, Hints& hints) {
  const auto full = [](std::string_view key) { return fmt::format("model_info/{}", key); };
  const std::string type = metadata.text(full("model_type"));
  if (type.empty()) return;
  const auto suggest = [&](std::string_view key, std::string_view source, Description::Value value) {
    hints.settings.suggest(key, std::move(value), metadata.origin(full(source)));
  };
  const auto suggest_numbers = [&](std::string_view key, std::string_view source,
                                   std::optional<double> otherwise = {}) {
    const Description::Numbers values = metadata.numbers(full(source));
    if (values.size() > 1) suggest(key, source, values);
    if (values.size() == 1 || (values.empty() && otherwise))
      suggest(key, source, values.empty() ? *otherwise : values[0]);
  };
  const std::string reversed = metadata.text(full("reverse_input_channels"));
  const bool is_rgb =
      equal_ignoring_case(reversed, "true") || equal_ignoring_case(reversed, "yes") || reversed == "1";
  suggest("input.channels", "reverse_input_channels", is_rgb ? "rgb" : "bgr");
  suggest("input.range", "model_type", Description::Numbers{0, 255});
  suggest_numbers("input.mean", "mean_values", 0);
  suggest_numbers("input.std", "scale_values", 1);
  suggest_numbers("input.pad", "pad_value");
  suggest_numbers("detect.threshold", "confidence_threshold");
  suggest_numbers("detect.iou-threshold", "iou_threshold");
  const std::string resize = metadata.text(full("resize_type"));
  if (!resize.empty()) {
    suggest("input.resize", "resize_type",
            resize == "standard"                  ? "stretch"
            : resize == "fit_to_window"           ? "letterbox-top-left"
            : resize == "fit_to_window_letterbox" ? "letterbox"
                                                  : resize);
  }
  if (equal_ignoring_case(metadata.text(full("multilabel")), "true")) {
    suggest("classify.activation", "multilabel", "sigmoid");
  }

  if (equal_ignoring_case(type, "Classification")) hints.families = {"classifier"};
  if (equal_ignoring_case(type, "Segmentation")) hints.families = {"segmenter"};
  // Ultralytics writes "YOLO" for every task, and a resize_type for all but classifiers.
  if (type.starts_with("YOLO") && resize.empty()) hints.families = {"yolo-classify"};
}

}  // namespace

Hints read_hints(const std::vector<MetadataEntry>& entries, const std::string& path) {
  const Metadata metadata(entries, path);
  Hints hints;
  read_ultralytics(metadata, hints);
  read_model_info(metadata, hints);

  hints.labels = [] { return LabelSource::Found{}; };
  const auto offer = [&](std::string_view key, Labels (*parse)(std::string_view)) {
    if (metadata.text(key).empty()) return;
    hints.labels = [parse, text = metadata.text(key), origin = metadata.origin(key)] {
      return LabelSource::Found{in_context(origin, [&] { return parse(text); }), origin};
    };
  };
  offer("character", parse_characters);
  offer("model_info/labels", [](std::string_view text) { return Metadata::words(text, " "); });
  offer("names", [](std::string_view text) { return parse_labels(text, 0); });
  return hints;
}

}  // namespace sluice
