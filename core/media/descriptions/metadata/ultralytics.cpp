#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/media/descriptions/labels/yaml.hpp"
#include "core/media/descriptions/metadata/sources.hpp"

namespace sluice {
namespace {

using Texts = Description::Texts;

constexpr int64_t kListRows = 300;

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

/// For an OpenVINO export that has lost its YAML file. What an object has beyond its box and its classes'
/// scores shows the task.
void infer_ultralytics_task(const Metadata& metadata, const Signature& signature, Hints& hints) {
  const Type& output = signature.outputs.at(0).type;
  const bool is_classifier = metadata.text("model_info/resize_type").empty();
  if (is_classifier || output.rank() == 4 || !is_float(output.element)) {
    hints.families = {is_classifier ? "yolo-classify" : "yolo-semantic"};
    return;
  }
  const Shape shape = output.rank() == 3 ? output.shape : Shape(3, kDynamic);
  const int64_t classes = std::ssize(metadata.words("model_info/labels"));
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

/// TFLite exports give boxes and keypoints as fractions, so that they quantise well. Only the lists of the
/// newer, channels-first ones are in pixels.
void suggest_tflite_units(const Signature& signature, const std::string& origin, Hints& hints) {
  const auto is_list = [](const Declared& output) {
    return output.type.rank() == 3 && output.type.shape[1] == kListRows && output.type.shape[2] < kListRows;
  };
  const auto is_channels_first = [](const Declared& input) {
    return input.type.rank() == 4 && input.type.shape[1] <= 3;
  };
  if (std::ranges::any_of(signature.outputs, is_list) &&
      std::ranges::any_of(signature.inputs, is_channels_first))
    return;
  hints.settings.suggest("detect.box-units", "fraction", origin);
  hints.settings.suggest("detect.keypoint-units", "fraction", origin);
}

/// Reads the file that Ultralytics saves beside an export, or appends to a TFLite one: YAML, JSON or a Python
/// dictionary. False if there is none of this model's.
bool read_ultralytics_file(const HintedModel& model, Hints& hints) {
  const Metadata own = model.metadata();
  const auto file = std::ranges::find_if(own.entries, [](const MetadataEntry& entry) {
    return entry.key.ends_with(".yaml") || ((entry.key == "metadata.json" || entry.key == "temp_meta.txt") &&
                                            entry.value.find("imgsz") != std::string::npos);
  });
  if (file == own.entries.end()) return false;

  const std::string& text = file->value;
  const std::string path = fmt::format("{}: {}", model.path, file->key);
  const Labels names = in_context(path, [&] { return parse_labels(text, {}); });
  Labels spaceless = names;
  for (std::string& name : spaceless) std::ranges::replace(name, ' ', '_');
  const Labels inside = own.words("model_info/labels");
  if (!inside.empty() && inside != spaceless) {
    hints.warnings.push_back(fmt::format(
        "{} is not read, since its names are not those in the model. To use them, give it as labels-file.",
        path));
    return false;
  }
  std::vector<MetadataEntry> entries = in_context(path, [&] { return parse_yaml_settings(text); });
  entries.push_back({"names", joined(names)});
  read_ultralytics({entries, path}, hints);
  if (model.signature.format == "tflite") suggest_tflite_units(model.signature, path, hints);
  hints.labels = [names, path] { return LabelSource::Found{names, path}; };
  return true;
}

}  // namespace

// Ultralytics writes the same `model_info` for every task and head, but leaves out a classifier's
// resize_type.
bool is_from_ultralytics(const Metadata& metadata) {
  const std::string type = metadata.text("model_info/model_type");
  const std::string resize = metadata.text("model_info/resize_type");
  return (type == "YOLO" || type == "YOLOv8") && (resize.empty() || resize == "fit_to_window_letterbox");
}

Hints ultralytics_hints(const HintedModel& model) {
  const Metadata metadata = model.metadata();
  Hints hints{.labels =
                  metadata.labels("names", [](std::string_view text) { return parse_labels(text, {}); })};
  read_ultralytics(metadata, hints);
  const bool has_file = read_ultralytics_file(model, hints);
  if (is_from_ultralytics(metadata) && (!has_file || hints.families.empty()) &&
      !model.signature.outputs.empty())
    infer_ultralytics_task(metadata, model.signature, hints);
  return hints;
}

}  // namespace sluice
