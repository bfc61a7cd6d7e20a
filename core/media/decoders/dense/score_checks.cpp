// Most rows hold no object. So under a sigmoid most logits are negative, and under a softmax the background
// leads.

#include <algorithm>

#include "core/media/decoders/dense/checks.hpp"

namespace sluice::dense {
namespace {

using Activation = Scoring::Activation;
using Background = Scoring::Background;
using Row = RowSample::Row;
using ValuesOf = std::function<std::span<const float>(const Row&)>;

bool are_logits(const RowSample& sample, const ValuesOf& values) {
  return sample.over(0.25, [&](const Row& row) { return !std::ranges::all_of(values(row), is_probability); });
}

/// As logits, these would give every row a half or more.
bool are_probabilities(const RowSample& sample, const ValuesOf& values) {
  const auto is_within = [](float value) { return value >= 0 && value <= 1; };
  return sample.all([&](const Row& row) { return std::ranges::all_of(values(row), is_within); }) &&
         !sample.all([&](const Row& row) { return std::ranges::all_of(values(row), is_whole); });
}

/// Whether the first or the last score beats the others, and a half, in nearly every row.
bool leads(const Evidence& evidence, Background end) {
  const Activation activation = evidence.head.scoring.activation;
  const float least = activation == Activation::none      ? 0.5F
                      : activation == Activation::sigmoid ? 0
                                                          : -INFINITY;
  return evidence.sample.over(0.9, [&](const Row& row) {
    const std::span<const float> scores = evidence.scores(row);
    const float value = end == Background::first ? scores.front() : scores.back();
    return scores.size() > 1 && value > least &&
           std::ranges::count_if(scores, [&](float other) { return other >= value; }) == 1;
  });
}

}  // namespace

void check_activations(const Evidence& evidence) {
  const Scoring& scoring = evidence.head.scoring;
  const auto classes = [&](const Row& row) { return evidence.class_scores(row); };
  if (scoring.activation == Activation::none && are_logits(evidence.sample, classes)) {
    std::vector<std::string> remedies{remedy("activation", "sigmoid")};
    if (scoring.background != Background::none) {
      remedies = {"# If the classes and the background compete, as in RetinaFace and Caffe's SSD:\n" +
                      remedy("activation", "softmax"),
                  "# If each class stands alone, as in TensorFlow's SSD:\n" + remedies[0]};
    }
    throw Contradiction("its scores are logits", std::move(remedies));
  }
  if (scoring.activation != Activation::none &&
      are_probabilities(evidence.sample, [&](const Row& row) { return evidence.scores(row); }))
    throw Contradiction("its scores are already from 0 to 1", {remedy("activation", "none")});

  if (!scoring.has_objectness) return;
  const auto objectness = [](const Row& row) { return std::span(row.values).subspan(4, 1); };
  if (!scoring.objectness_is_logit && are_logits(evidence.sample, objectness))
    throw Contradiction("its objectness is a logit", {remedy("objectness-activation", "sigmoid")});
  if (scoring.objectness_is_logit && are_probabilities(evidence.sample, objectness))
    throw Contradiction("its objectness is already from 0 to 1", {remedy("objectness-activation", "none")});
}

void check_background(const Evidence& evidence) {
  // With an objectness, the class of an empty row means nothing.
  if (evidence.head.scoring.has_objectness) return;
  for (const auto& [end, name] : {std::pair{Background::first, "first"}, {Background::last, "last"}}) {
    if (evidence.head.scoring.background != end && leads(evidence, end))
      throw Contradiction(fmt::format("its {} score leads nearly everywhere, so it is no class", name),
                          {remedy("background", name)});
  }
}

void check_query_scores(const Evidence& evidence) {
  const Activation activation = evidence.head.scoring.activation;
  const Background background = evidence.head.scoring.background;
  const RowSample& sample = evidence.sample;
  const size_t columns = evidence.head.fields.width(Field::scores);
  const auto last = [&](const Row& row) { return evidence.scores(row).back(); };
  const auto best_other = [&](const Row& row) {
    return std::ranges::max(evidence.scores(row).first(std::max<size_t>(columns - 1, 1)));
  };
  if (columns > 2 && background == Background::none && activation != Activation::softmax &&
      sample.over(0.75, [&](const Row& row) { return last(row) > std::max(best_other(row), 1.05F); })) {
    throw Contradiction(
        "its scores are logits whose last class is \"no object\"",
        {"# As the whole file, for a DETR with the outputs logits and pred_boxes:\nfamily = \"detr\"",
         "# For any other:\n[detect]\nactivation = \"softmax\"\nbackground = \"last\""});
  }
  const auto is_negative = [&](const Row& row) { return std::max(best_other(row), last(row)) < -0.05F; };
  if (activation == Activation::none && sample.over(0.5, is_negative))
    throw Contradiction("its scores are logits", {remedy("activation", "sigmoid")});
  if (activation == Activation::softmax && background == Background::last &&
      sample.over(0.75, [&](const Row& row) { return is_negative(row) && last(row) < best_other(row); })) {
    throw Contradiction("its last class is not \"no object\", so each class has a sigmoid",
                        {"# As the whole file, for an RT-DETR or D-FINE with the outputs logits and "
                         "pred_boxes:\nfamily = \"rt-detr\"",
                         "# For any other, such as Deformable DETR:\n[detect]\nactivation = "
                         "\"sigmoid\"\nbackground = \"none\"\nthreshold = 0.5"});
  }
}

}  // namespace sluice::dense
