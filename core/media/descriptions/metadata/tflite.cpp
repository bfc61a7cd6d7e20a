#include <algorithm>

#include "core/media/descriptions/metadata/tflite_port.hpp"

// The metadata that TensorFlow's and MediaPipe's tools embed in a TFLite file.

namespace sluice {
namespace {

using Numbers = Description::Numbers;
using Ports = std::vector<TflitePort>;

/// False if the metadata leaves the pixels' values open.
bool describe_picture(const TflitePort& input, const Description& given, Hints& hints) {
  const auto suggest = [&](std::string_view key, std::string_view name, Description::Value value) {
    hints.settings.suggest(key, std::move(value), input.origin(name));
  };
  const Declared& port = input.declared();
  if (input.text("colour-space") == "RGB") suggest("input.channels", "colour-space", "rgb");
  const Numbers size = input.numbers("size");
  if (size.size() == 2 && port.type.rank() == 4 && !is_static(std::span(port.type.shape).subspan(1))) {
    suggest("input.width", "size", size[0]);
    suggest("input.height", "size", size[1]);
  }
  // The three keys make one formula, so the user's are not mixed with these.
  if (given.has("input.range") || given.has("input.mean") || given.has("input.std")) return true;
  if (port.type.element == Element::u8) {
    // Those tools feed such an input the picture's bytes, whatever its `mean` and `std` say.
    suggest("input.mean", "content", 0.0);
    suggest("input.std", "content", 1.0);
  } else if (input.numbers("mean").empty() || input.numbers("std").empty()) {
    return false;
  }
  input.suggest_numbers("mean", "input.mean", hints);
  input.suggest_numbers("std", "input.std", hints);
  suggest("input.range", "content", Numbers{0, 255});
  return true;
}

/// A model that takes one channel's samples hears a window as long as its input.
void describe_audio(const TflitePort& input, Hints& hints) {
  const Shape& shape = input.declared().type.shape;
  if (input.numbers("channels") != Numbers{1} || shape.empty()) return;
  input.suggest_numbers("sample-rate", "audio.rate", hints);
  if (shape.back() > 1 && (shape.size() == 1 || (shape.size() == 2 && shape[0] <= 1)))
    hints.settings.suggest("audio.window", static_cast<double>(shape.back()), input.origin("content"));
}

bool gives_probabilities(const TflitePort& output) {
  return output.text("made-by") == "SOFTMAX" || output.text("made-by") == "LOGISTIC";
}

bool is_class_scores(const TflitePort& output) {
  const auto is_long = [](int64_t size) { return size > 1; };
  return std::ranges::count_if(output.declared().type.shape, is_long) <= 1 &&
         (output.labels(false) || output.text("name") == "probability");
}

/// Whether the user has chosen which outputs are read.
bool names_heads(const Description& given) {
  return std::ranges::any_of(given.tables(), [&](const std::string& table) {
    return given.has(table + ".decoder") || given.has(table + ".output");
  });
}

void describe_classifier(const Ports& outputs, Hints& hints) {
  for (const TflitePort& output : outputs) {
    std::string table = "classify";
    if (outputs.size() > 1) {
      std::string name = output.text("name");
      const auto is_called_so = [&](const TflitePort& other) { return other.text("name") == name; };
      if (name.empty() || std::ranges::count_if(outputs, is_called_so) > 1) name = output.declared().name;
      std::ranges::replace(name, '.', '_');
      table += "." + name;
      hints.settings.suggest(table + ".output", output.declared().name, output.origin("name"));
      if (const auto read = output.labels(true)) {
        const LabelSource::Found found = read();
        hints.settings.suggest(table + ".labels", found.labels, found.origin);
      }
    }
    // Rounded probabilities, or those of classes that exclude no other, do not show themselves by their sum.
    if (gives_probabilities(output))
      hints.settings.suggest(table + ".activation", "none", output.origin("made-by"));
    output.suggest_numbers("threshold", table + ".threshold", hints);
  }
}

bool describe_segmenter(const Metadata& metadata, const TflitePort& output, Hints& hints) {
  constexpr std::string_view kActivation = "tflite/segmenter/activation";
  const std::string activation = metadata.text(kActivation);
  // Without labels, a picture that a model gives may be no mask.
  if (activation.empty() && (output.text("content") != "image" || !output.labels(false))) return false;
  if (output.declared().type.rank() == 4)
    hints.settings.suggest("segment.layout", "nhwc", output.origin("content"));
  if (activation == "SIGMOID" || activation == "SOFTMAX") {
    hints.settings.suggest("segment.values", "logits", metadata.origin(kActivation));
  } else if (gives_probabilities(output)) {
    hints.settings.suggest("segment.values", "probabilities", output.origin("made-by"));
  }
  return true;
}

/// Gives the shipped description that the settings complete; empty if the outputs' meaning is not stated.
std::string describe_outputs(const HintedModel& model, const Ports& outputs, Hints& hints) {
  if (!model.given.has("detect.decoder") && describe_tflite_detector(model, outputs, hints))
    return "detector";
  if (outputs.size() == 1 && describe_segmenter(model.metadata(), outputs[0], hints)) return "segmenter";
  if (!std::ranges::all_of(outputs, is_class_scores)) return "";
  if (outputs.size() == 1 || !names_heads(model.given)) describe_classifier(outputs, hints);
  return "classifier";
}

}  // namespace

Hints tflite_hints(const HintedModel& model) {
  Hints hints;
  if (model.signature.format != "tflite") return hints;
  const Ports inputs = TflitePort::all(model, "input");
  const Ports outputs = TflitePort::all(model, "output");
  if (const std::string key = "tflite/variable-tensors"; !model.metadata().text(key).empty())
    hints.settings.suggest("state.sequences", "continue", model.metadata().origin(key));

  const std::string content = inputs.size() == 1 ? inputs[0].text("content") : "";
  std::string family;
  if (content == "audio") {
    describe_audio(inputs[0], hints);
  } else {
    family = describe_outputs(model, outputs, hints);
    if (content == "image" && describe_picture(inputs[0], model.given, hints) && !family.empty())
      hints.families = {family};
  }

  // Labels are the model's only if no other output has its own.
  const auto has_labels = [](const TflitePort& output) { return output.labels(false) != nullptr; };
  if (std::ranges::count_if(outputs, has_labels) == 1) {
    hints.labels =
        std::ranges::find_if(outputs, has_labels)->labels(family == "segmenter" || family == "classifier");
  }
  if (std::ranges::any_of(outputs,
                          [](const TflitePort& output) { return !output.text("calibrated").empty(); })) {
    hints.warnings.push_back(fmt::format(
        "{} has a table that calibrates its scores, which Sluice does not apply. Its confidences are the "
        "model's own, and differ from those of TensorFlow's Task Library.",
        model.path));
  }
  return hints;
}

}  // namespace sluice
