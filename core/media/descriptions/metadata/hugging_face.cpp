// The config.json and preprocessor_config.json of transformers, and the config.json of timm.

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <optional>
#include <span>

#include "core/base/error.hpp"
#include "core/base/parse.hpp"
#include "core/base/text.hpp"
#include "core/import/json_config.hpp"
#include "core/import/model_folder.hpp"
#include "core/import/sidecars.hpp"
#include "core/media/descriptions/families.hpp"
#include "core/media/descriptions/labels/labels.hpp"
#include "core/media/descriptions/metadata/preprocessing.hpp"
#include "core/media/descriptions/metadata/sources.hpp"

namespace sluice {
namespace {

using Numbers = Description::Numbers;

// Values of model_type.
constexpr auto kSoftmaxDetectors = std::to_array<std::string_view>({"detr", "table-transformer", "yolos"});
constexpr auto kSigmoidDetectors =
    std::to_array<std::string_view>({"conditional_detr", "d_fine", "dab-detr", "deformable_detr", "deimv2",
                                     "deta", "lw_detr", "rf_detr", "rt_detr", "rt_detr_v2"});
constexpr auto kWithClassToken =
    std::to_array<std::string_view>({"beit", "clip_vision_model", "data2vec-vision", "deit", "dinov2",
                                     "dinov2_with_registers", "dinov3_vit", "vit", "vit_mae", "vit_msn"});

bool is_among(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::count(names, name) != 0;
}

JsonConfig sidecar(const Signature& signature, std::string_view name) {
  const std::string* text = find_sidecar(signature, name);
  return text != nullptr ? JsonConfig(*text, std::string(name)) : JsonConfig();
}

/// Empty if the config has none.
Labels read_labels(const JsonConfig& config) {
  const std::string_view key = config.has("id2label") ? "id2label" : "label_names";
  if (!config.is_object(key)) return config.texts(key);
  const JsonConfig by_number = config.object(key);
  std::vector<std::pair<size_t, std::string>> entries;
  for (const std::string& name : by_number.keys()) {
    const std::optional<int> number = parse_number<int>(name);
    if (!number || *number < 0 || *number >= kMaxLabels) by_number.refuse(name, "is not a class number");
    entries.emplace_back(*number, by_number.text(name));
  }
  if (entries.empty()) return {};
  Labels labels = numbers_as_labels(std::ranges::max(entries).first + 1);
  for (auto& [number, label] : entries) labels[number] = std::move(label);
  return labels;
}

/// Whether the user's description counts pixels in other units than `range`, so that the folder's mean and
/// deviation cannot be mixed with it.
bool has_other_units(Description given, const Numbers& range) {
  if (given.has("input.range")) return given.numbers("input.range", {}) != range;
  const auto is_large = [&](std::string_view key) {
    return std::ranges::any_of(given.numbers(key, {0}), [&](double value) { return value > 2 * range[1]; });
  };
  return is_large("input.mean") || is_large("input.std");
}

class FolderReader {
 public:
  explicit FolderReader(const HintedModel& model)
      : model_(model),
        config_(sidecar(model.signature, kConfigFile)),
        processor_(sidecar(model.signature, kProcessorFile)
                       .object("image_processor")
                       .over(sidecar(model.signature, kPreprocessorFile))),
        type_(config_.text("model_type")),
        labels_(read_labels(config_)) {}

  Hints read() {
    // Its family knows how it takes a box, and its id2label names points.
    if (type_ == "vitpose") return {.families = {"vitpose"}};
    // The weights of Meta's DETR, given alone.
    if (model_.signature.format == "safetensors" && has_output("pred_boxes") && processor_.empty() &&
        labels_.empty())
      return {.families = {"detr-coco"}};

    // A task without an input to go with it would run on a guess.
    if (const std::optional<Preprocessing> steps = preprocessing()) {
      suggest_input(*steps);
      warn_of_differences(*steps);
      choose_task();
    }
    if (!labels_.empty()) {
      hints_.labels = [labels = labels_, from = origin(kConfigFile)] {
        return LabelSource::Found{labels, from};
      };
    }
    return std::move(hints_);
  }

 private:
  [[nodiscard]] std::string origin(std::string_view file) const {
    return fmt::format("the {} of {}", file, model_.path);
  }
  [[nodiscard]] std::string input_origin() const {
    return origin(processor_.empty() ? kConfigFile : kPreprocessorFile);
  }
  void suggest(std::string_view key, Description::Value value) {
    hints_.settings.suggest(key, std::move(value),
                            key.starts_with("input.") ? input_origin() : origin(kConfigFile));
  }
  [[nodiscard]] bool has_output(std::string_view name) const {
    return std::ranges::count(model_.signature.outputs, name, &Declared::name) != 0;
  }

  [[nodiscard]] std::optional<Preprocessing> preprocessing() const {
    if (processor_.has("data_config")) return timm_preprocessing(processor_.object("data_config"));
    if (config_.has("pretrained_cfg")) return timm_preprocessing(config_.object("pretrained_cfg"));
    if (config_.has("architecture") && config_.has("input_size")) return timm_preprocessing(config_);
    return transformers_preprocessing(processor_, type_);
  }

  void suggest_input(const Preprocessing& steps) {
    suggest("input.width", static_cast<double>(steps.width));
    suggest("input.height", static_cast<double>(steps.height));
    suggest("input.channels", steps.is_bgr ? "bgr" : "rgb");
    suggest("input.resize", steps.resize);
    suggest("input.filter", steps.filter);
    suggest("input.crop-share", steps.crop_share);
    suggest("input.crop-rounding", steps.crop_rounding);
    suggest("constants.pixel_mask", "ones");
    if (has_other_units(model_.given, steps.range)) return;
    suggest("input.range", steps.range);
    suggest("input.mean", steps.mean);
    suggest("input.std", steps.deviation);
    if (steps.resize != "letterbox-top-left") return;
    // The padding is 0 after normalising.
    Numbers pad = steps.mean;
    for (double& level : pad)
      level = std::clamp(255 * (level - steps.range[0]) / (steps.range[1] - steps.range[0]), 0.0, 255.0);
    suggest("input.pad", pad);
  }

  void warn_of_differences(Preprocessing steps) {
    const auto picture = std::ranges::find(model_.signature.inputs, 4U,
                                           [](const Declared& input) { return input.type.rank(); });
    if (picture != model_.signature.inputs.end() && is_static(std::span(picture->type.shape).subspan(1))) {
      const Shape& shape = picture->type.shape;
      const size_t height = shape[3] <= 3 ? 1 : 2;
      const bool is_told =
          std::ranges::count(steps.differences, "width", &Preprocessing::Difference::key) != 0;
      if (!is_told && (shape[height] != steps.height || shape[height + 1] != steps.width)) {
        steps.differs(
            fmt::format("it gives {}x{}, and the model's file has another size", steps.width, steps.height),
            "width");
      }
      steps.height = shape[height];
      steps.width = shape[height + 1];
    }
    for (const auto& [text, key] : steps.differences) {
      if (model_.given.has("input." + key)) continue;
      const std::string lines = key == "width"
                                    ? fmt::format("width = {}\nheight = {}", steps.width, steps.height)
                                : key == "range"  ? fmt::format("range = [{}]", fmt::join(steps.range, ", "))
                                : key == "filter" ? fmt::format("filter = \"{}\"", steps.filter)
                                                  : fmt::format("resize = \"{}\"", steps.resize);
      hints_.warnings.push_back(fmt::format(
          "{} may not be fed as its publisher's image processor would feed it: {}. To end this warning, "
          "put these lines in {} and correct them if need be:\n\n[input]\n{}\n",
          model_.path, text, usual_description(model_.path), lines));
    }
  }

  void choose_task() {
    if (model_.signature.outputs.empty()) return;
    const std::string architectures = joined(config_.texts("architectures"));
    const auto is_for = [&](std::string_view task) { return architectures.find(task) != std::string::npos; };
    const Declared& first = model_.signature.outputs[0];
    if (has_output("pred_boxes")) {
      if (is_among(kSoftmaxDetectors, type_)) hints_.families = {"detr"};
      if (is_among(kSigmoidDetectors, type_)) hints_.families = {"rt-detr"};
    } else if (has_output("image_embeds") || has_output("pooler_output") || has_output("last_hidden_state")) {
      suggest_embedder();
    } else if (is_for("ForSemanticSegmentation") || (first.name == "logits" && first.type.rank() == 4)) {
      suggest_segmenter();
    } else if (is_for("ForImageClassification") || first.name == "logits" ||
               config_.number("num_classes", 0) > 0) {
      suggest_classifier();
    }
  }

  void suggest_classifier() {
    hints_.families = {"classifier"};
    suggest("classify.name", name_of_model(model_.path));
    const std::string problem = config_.text("problem_type");
    if (problem == "regression") return suggest("classify.decoder", "values");
    if (problem == "multi_label_classification" || labels_.size() == 1)
      suggest("classify.activation", "sigmoid");
    if (has_output("logits")) suggest("classify.activation", "softmax");
    // One value is read as the second of two classes.
    if (labels_.size() == 1) labels_.insert(labels_.begin(), "not " + labels_[0]);
    suggest("classify.top", 5.0);
  }

  void suggest_segmenter() {
    constexpr auto kNoClass =
        std::to_array<std::string_view>({"background", "unlabeled", "unlabelled", "void"});
    hints_.families = {"segmenter"};
    suggest("segment.name", name_of_model(model_.path));
    suggest("segment.values", "logits");
    suggest("segment.layout", "nchw");
    const auto is_first = [&](std::string_view name) { return equal_ignoring_case(labels_[0], name); };
    if (labels_.size() > 2 && std::ranges::none_of(kNoClass, is_first)) suggest("segment.background", -1.0);
    if (labels_.size() == 1) labels_.insert(labels_.begin(), "background");
  }

  void suggest_embedder() {
    hints_.families = {"embedder"};
    labels_.clear();
    // A pooler after a class token is that token again, or a layer that the checkpoint may never have
    // trained.
    const bool takes_token = is_among(kWithClassToken, type_) && has_output("last_hidden_state");
    if (has_output("image_embeds")) return suggest("classify.output", "image_embeds");
    if (has_output("pooler_output") && !takes_token) return suggest("classify.output", "pooler_output");
    suggest("classify.output", "last_hidden_state");
    suggest("classify.pooling", takes_token ? "first" : "mean");
  }

  const HintedModel& model_;
  JsonConfig config_;
  JsonConfig processor_;
  std::string type_;
  Labels labels_;
  Hints hints_;
};

}  // namespace

Hints hugging_face_hints(const HintedModel& model) {
  return with_cause(Cause::bad_model,
                    [&] { return in_context(model.path, [&] { return FolderReader(model).read(); }); });
}

}  // namespace sluice
