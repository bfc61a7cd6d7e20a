#include <algorithm>

#include "core/base/parse.hpp"
#include "core/base/text.hpp"
#include "core/media/descriptions/metadata/sources.hpp"

namespace sluice {
namespace {

/// `model_info` cannot hold a space, so COCO's labels have underscores there. Others may have had their own.
Labels model_info_labels(std::string_view text) {
  Labels labels = split(text, " ");
  if (labels.size() == 80 && labels[9] == "traffic_light") {
    for (std::string& label : labels) std::ranges::replace(label, '_', ' ');
  }
  return labels;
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
    if (!values.empty()) suggest(key, source, Description::number_or_list(values));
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

Hints model_info_hints(const HintedModel& model) {
  Hints hints{.labels = model.metadata().labels("model_info/labels", model_info_labels)};
  read_model_info(model.metadata(), hints);
  return hints;
}

}  // namespace sluice
