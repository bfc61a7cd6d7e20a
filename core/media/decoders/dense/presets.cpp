#include "core/media/decoders/dense/presets.hpp"

#include <array>

#include "core/media/decoders/dense/checks.hpp"
#include "core/media/decoders/extras.hpp"

namespace sluice {
namespace {

using Keys = std::vector<std::string_view>;
using Texts = Description::Texts;

/// Reads those of a preset's keys that `dense` lacks, and gives `fields` and `outputs` in their place.
using ReadOutputs = std::pair<Texts, Texts> (*)(Description& description, const DecoderInputs& model);

/// `choices` are lines of [detect]. Where they set one of `keys`, that is its default.
DecoderKind preset(std::string_view name, const Keys& keys, ReadOutputs read_outputs,
                   std::string_view choices, dense::Checks checks) {
  const auto make = [=](Description& description, const DecoderInputs& model) {
    const std::string origin = fmt::format("the decoder \"{}\"", name);
    Description own = description.only("detect", keys);
    auto [fields, outputs] = read_outputs(own, model);
    own.suggest("detect.fields", std::move(fields), origin);
    own.suggest("detect.outputs", std::move(outputs), origin);
    own.suggest(Description::parse(fmt::format("[detect]\n{}", choices), origin));
    dense::Choices head = dense::Choices::read(own, model);
    description.adopt(own, "detect", keys);
    return dense::make_decoder(std::move(head), checks);
  };
  return {name, keys, make};
}

/// Claims the outputs that "detect.unread" allows, and throws Misfit if any others are left.
void explain_all_outputs(Description& description, const DecoderInputs& model) {
  if (description.has("detect.unread")) {
    for (const std::string& name : description.texts("detect.unread")) {
      for (const size_t output : model.named(name)) model.claimed.push_back(output);
    }
  }
  std::vector<Declared> left;
  for (size_t output = 0; output < model.outputs.size(); ++output) {
    if (!model.is_claimed(output)) left.push_back(model.outputs[output]);
  }
  if (!left.empty())
    throw Misfit(fmt::format("it does not explain {}, which is in neither detect.fields nor detect.unread",
                             to_string(left)));
}

}  // namespace

DecoderKind dense_decoder() {
  const Keys keys{"fields",
                  "outputs",
                  "unread",
                  "layout",
                  "anchor-order",
                  "strides",
                  "origin",
                  "cell-spacing",
                  "anchors",
                  "anchors-per-cell",
                  "anchor-sizes",
                  "anchor-units",
                  "anchor-clip",
                  "anchor-scale",
                  "anchor-ratios",
                  "octave-steps",
                  "anchor-boxes",
                  "box-coding",
                  "box-format",
                  "box-units",
                  "variances",
                  "bins",
                  "centre-scale",
                  "box-activation",
                  "activation",
                  "background",
                  "objectness-activation",
                  "score-powers",
                  "multi-label",
                  "peaks",
                  "keypoints",
                  "keypoint-fields",
                  "keypoint-values",
                  "z-scale",
                  "keypoint-origin",
                  "keypoint-units",
                  "keypoint-scale",
                  "keypoint-shift",
                  "prototypes",
                  "angle-coding"};
  const auto make = [keys](Description& description, const DecoderInputs& model) {
    dense::Choices head = dense::Choices::read(description, model);
    explain_all_outputs(description, model);
    for (const std::string_view name : keys) {
      const std::string key = fmt::format("detect.{}", name);
      if (description.states(key) && !description.was_read(key))
        description.refuse(key, "has no effect with these fields, anchors and box-coding");
    }
    return dense::make_decoder(std::move(head), dense::kAllChecks);
  };
  return {"dense", keys, make};
}

DecoderKind boxes_decoder() {
  const auto outputs = [](Description& description, const DecoderInputs& /*model*/) {
    return std::pair(Texts{"box", "scores"}, Texts{description.text("detect.boxes", "boxes"),
                                                   description.text("detect.scores", "scores")});
  };
  constexpr std::string_view kChoices = R"(
    layout = "by-row"
    box-units = "fraction")";
  return preset("boxes", {"boxes", "scores", "box-format", "box-units", "activation", "background"}, outputs,
                kChoices, dense::kBoxesChecks);
}

DecoderKind nanodet_decoder() {
  const auto outputs = [](Description& /*description*/, const DecoderInputs& model) {
    if (model.outputs.size() == 1) return std::pair(Texts{"scores box"}, Texts{"#1"});
    return std::pair(Texts{"scores", "box"}, Texts{"cls_pred_stride_{stride}", "dis_pred_stride_{stride}"});
  };
  constexpr std::string_view kChoices = R"(
    layout = "by-row"
    origin = "centre"
    box-coding = "distances"
    bins = 8)";
  return preset("nanodet", {"strides", "bins", "origin"}, outputs, kChoices, dense::kProbabilityChecks);
}

DecoderKind yolo_decoder() {
  const auto outputs = [](Description& description, const DecoderInputs& model) {
    constexpr std::array kExtras{"", " keypoints", " mask", " angle"};
    const Extras extras = read_extras(description, model);
    const bool has_objectness = description.flag("detect.objectness", "none", "first");
    return std::pair(Texts{fmt::format("box {}scores{}", has_objectness ? "objectness " : "",
                                       kExtras.at(static_cast<size_t>(extras)))},
                     Texts{description.text("detect.output", usual_output(model, extras))});
  };
  constexpr std::string_view kChoices = R"(
    layout = "by-column"
    box-format = "cxcywh"
    keypoint-values = 3
    keypoint-units = "pixels")";
  return preset("yolo",
                {"output", "layout", "objectness", "box-format", "box-units", "extras", "keypoints",
                 "keypoint-values", "keypoint-units", "prototypes"},
                outputs, kChoices, dense::kYoloChecks);
}

DecoderKind yolox_decoder() {
  const auto outputs = [](Description& description, const DecoderInputs& model) {
    return std::pair(Texts{"box objectness scores"},
                     Texts{description.text("detect.output", model.outputs.at(0).name)});
  };
  constexpr std::string_view kChoices = R"(
    layout = "by-row"
    origin = "corner"
    box-coding = "offsets")";
  return preset("yolox", {"output", "strides"}, outputs, kChoices, dense::kYoloxChecks);
}

DecoderKind yunet_decoder() {
  const auto outputs = [](Description& /*description*/, const DecoderInputs& /*model*/) {
    return std::pair(Texts{"scores", "objectness", "box", "keypoints"},
                     Texts{"cls_{stride}", "obj_{stride}", "bbox_{stride}", "kps_{stride}"});
  };
  constexpr std::string_view kChoices = R"(
    layout = "by-row"
    origin = "corner"
    box-coding = "offsets"
    keypoints = 5)";
  return preset("yunet", {"strides"}, outputs, kChoices, dense::kProbabilityChecks);
}

}  // namespace sluice
