#include "core/media/descriptions/hints.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>

#include "core/base/file.hpp"
#include "core/base/text.hpp"
#include "core/media/descriptions/labels/yaml.hpp"

namespace sluice {
namespace {

using Texts = Description::Texts;

class Metadata {
 public:
  Metadata(const std::vector<MetadataEntry>& entries, const std::string& path)
      : entries_(entries), path_(path) {}

  /// Empty if the key is absent.
  [[nodiscard]] std::string text(std::string_view key) const {
    const auto found = std::ranges::find(entries_, key, &MetadataEntry::key);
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

/// Ultralytics writes the same `model_info` for every task and head, but leaves out a classifier's
/// resize_type.
bool is_from_ultralytics(const Metadata& metadata) {
  const std::string type = metadata.text("model_info/model_type");
  const std::string resize = metadata.text("model_info/resize_type");
  return (type == "YOLO" || type == "YOLOv8") && (resize.empty() || resize == "fit_to_window_letterbox");
}

/// For an OpenVINO export that has lost its YAML file. What an object has beyond its box and its classes'
/// scores shows the task.
void infer_ultralytics_task(const Metadata& metadata, const Signature& signature, Hints& hints) {
  constexpr int64_t kListRows = 300;
  const Type& output = signature.outputs.at(0).type;
  const bool is_classifier = metadata.text("model_info/resize_type").empty();
  if (is_classifier || output.rank() == 4 || !is_float(output.element)) {
    hints.families = {is_classifier ? "yolo-classify" : "yolo-semantic"};
    return;
  }
  const Shape shape = output.rank() == 3 ? output.shape : Shape(3, kDynamic);
  const int64_t classes = std::ssize(Metadata::words(metadata.text("model_info/labels"), " "));
  const bool is_by_row = shape[1] == kListRows && shape[1] != 4 + classes;
  if (is_by_row && shape[2] == 4 + classes && classes != 2 && signature.outputs.size() == 1) {
    hints.families = {"yolo-rt-detr-scores"};
    return;
  }
  hints.families = {"yolo-end-to-end", "yolov8"};
  if (is_by_row || shape[1] == kDynamic) {
    hints.families = {"yolo-end-to-end", "yolo-rt-detr", is_by_row ? "yolo-rt-detr-scores" : "yolov8"};
    hints.needs_values = true;
  }
  const int64_t extra = is_by_row ? shape[2] - 6 : shape[1] - 4 - classes;
  if (extra < 1 || classes == 0 || signature.outputs.size() > 1 || (!is_by_row && shape[2] == 6)) return;
  const auto suggest = [&](std::string_view key, Description::Value value) {
    hints.settings.suggest(key, std::move(value), metadata.origin("model_info/labels"));
  };
  suggest("detect.extras", extra == 1 ? "angle" : "keypoints");
  if (extra == 1) return suggest("detect.columns", Texts{"cx", "cy", "w", "h", "score", "class"});
  const int64_t each = extra % 3 == 0 ? 3 : 2;
  const int64_t points = extra / each;
  suggest("detect.keypoint-values", static_cast<double>(each));
  suggest("detect.keypoints", static_cast<double>(points));
}

/// `model_info` cannot hold a space, so COCO's labels have underscores there. Others may have had their own.
Labels model_info_labels(std::string_view text) {
  Labels labels = Metadata::words(text, " ");
  if (labels.size() == 80 && labels[9] == "traffic_light") {
    for (std::string& label : labels) std::ranges::replace(label, '_', ' ');
  }
  return labels;
}

/// Reads the YAML file that Ultralytics saves with an OpenVINO model. False if there is none of this model's.
bool read_ultralytics_file(const Metadata& own, const std::filesystem::path& model, Hints& hints) {
  constexpr uint64_t kMaxBytes = 16 << 20;
  std::error_code error;
  const bool is_in_export =
      std::filesystem::absolute(model, error).parent_path().string().ends_with("_openvino_model");
  if (!is_from_ultralytics(own) && !is_in_export) return false;
  std::string path = model.parent_path() / "metadata.yaml";
  if (!std::filesystem::exists(path, error)) path = std::filesystem::path(model).replace_extension(".yaml");
  if (!std::filesystem::exists(path, error)) return false;

  const std::string text = read_file(path, kMaxBytes);
  const Labels names = in_context(path, [&] { return parse_labels(text, {}); });
  Labels spaceless = names;
  for (std::string& name : spaceless) std::ranges::replace(name, ' ', '_');
  const Labels inside = Metadata::words(own.text("model_info/labels"), " ");
  if (!inside.empty() && inside != spaceless) {
    hints.warnings.push_back(fmt::format(
        "{} is not read, since its names are not those in the model. To use them, give it as labels-file.",
        path));
    return false;
  }
  std::vector<MetadataEntry> entries = in_context(path, [&] { return parse_yaml_settings(text); });
  entries.push_back({"names", joined(names)});
  read_ultralytics(Metadata(entries, path), hints);
  hints.labels = [names, path] { return LabelSource::Found{names, path}; };
  return true;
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
                                   const Description::Numbers& otherwise = {}) {
    Description::Numbers values = metadata.numbers(full(source));
    if (values.empty()) values = otherwise;
    if (!values.empty()) suggest(key, source, values.size() == 1 ? Description::Value(values[0]) : values);
  };
  const std::string reversed = metadata.text(full("reverse_input_channels"));
  const bool is_rgb =
      equal_ignoring_case(reversed, "true") || equal_ignoring_case(reversed, "yes") || reversed == "1";
  suggest("input.channels", "reverse_input_channels", is_rgb ? "rgb" : "bgr");
  suggest("input.range", "model_type", Description::Numbers{0, 255});
  suggest_numbers("input.mean", "mean_values", {0.0});
  suggest_numbers("input.std", "scale_values", {1.0});
  suggest_numbers("input.pad", "pad_value");
  suggest_numbers("detect.threshold", "confidence_threshold");
  // Its letterbox and its suppression are wrong for RT-DETR and the heads that need none: the family knows
  // better.
  if (is_from_ultralytics(metadata)) return;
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
}

}  // namespace

Hints read_hints(const Signature& signature, const std::string& path) {
  const Metadata metadata(signature.metadata, path);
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
  offer("model_info/labels", model_info_labels);
  offer("names", [](std::string_view text) { return parse_labels(text, {}); });

  const bool has_file = read_ultralytics_file(metadata, path, hints);
  if (is_from_ultralytics(metadata) && (!has_file || hints.families.empty()) && !signature.outputs.empty())
    infer_ultralytics_task(metadata, signature, hints);
  return hints;
}

}  // namespace sluice
