#include "core/graph/ops/detection.hpp"

#include <algorithm>

#include "core/base/cancel.hpp"
#include "core/graph/ops/support.hpp"

namespace sluice::ops {
namespace {

struct Candidate {
  int64_t index;
  int64_t label;
  float score;
  std::array<float, 4> box;  // the low corner, then the high one

  [[nodiscard]] float area() const { return (box[2] - box[0]) * (box[3] - box[1]); }
};

float intersection_over_union(const Candidate& a, const Candidate& b) {
  const float width = std::min(a.box[2], b.box[2]) - std::max(a.box[0], b.box[0]);
  const float height = std::min(a.box[3], b.box[3]) - std::max(a.box[1], b.box[1]);
  return width > 0 && height > 0 ? width * height / (a.area() + b.area() - width * height) : 0;
}

/// Leaves the best `count`, in order; ties keep theirs.
void keep_best(std::vector<Candidate>& candidates, int64_t count) {
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::score);
  if (count >= 0 && count < std::ssize(candidates)) candidates.resize(count);
}

/// Takes the candidates in order, but for those that overlap one already taken.
std::vector<Candidate> suppress(const std::vector<Candidate>& candidates, float overlap, int64_t most) {
  Cancellable::check();
  std::vector<Candidate> kept;
  for (auto next = candidates.begin(); next != candidates.end() && std::ssize(kept) < most; ++next) {
    const auto hides = [&](const Candidate& better) {
      return intersection_over_union(*next, better) > overlap;
    };
    if (std::ranges::none_of(kept, hides)) kept.push_back(*next);
  }
  return kept;
}

std::array<float, 4> ordered_corners(const float* box, bool centred) {
  if (centred) return {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2};
  return {std::min(box[0], box[2]), std::min(box[1], box[3]), std::max(box[0], box[2]),
          std::max(box[1], box[3])};
}

void require_like(const Type& type, Element element, const Shape& shape, std::string_view what) {
  if (type.element != element || !std::ranges::equal(type.shape, shape, may_equal))
    fail("{} must be {} but are {}", what, to_string(Type{element, shape}), to_string(type));
}

}  // namespace

Types NonMaxSuppression::infer(Operands operands) const {
  require_operands(operands, 5);
  const Shape& boxes = operands[0].type.shape;
  require_like(operands[0].type, Element::f32, {kDynamic, kDynamic, 4}, "the boxes");
  require_like(operands[1].type, Element::f32, {boxes[0], kDynamic, boxes[1]}, "the scores");
  for (size_t i = 2; i < 5; ++i)
    require_like(operands[i].type, i == 2 ? Element::i64 : Element::f32, {}, "the limits");
  return {{Element::i64, {kDynamic, 3}}};
}

std::vector<Tensor> NonMaxSuppression::run(Tensors inputs) const {
  const int64_t classes = inputs[1].shape()[1];
  const int64_t count = inputs[1].shape()[2];
  const float* boxes = inputs[0].as<float>().data();
  const float* scores = inputs[1].as<float>().data();
  const float threshold = inputs[4].as<float>()[0];
  Ints rows;
  for (int64_t line = 0; line * count < inputs[1].count(); ++line, scores += count) {
    const int64_t picture = line / classes;
    std::vector<Candidate> candidates;
    for (int64_t i = 0; i < count; ++i) {
      if (scores[i] > threshold)
        candidates.push_back(
            {i, line % classes, scores[i], ordered_corners(boxes + (picture * count + i) * 4, centred)});
    }
    keep_best(candidates, -1);
    for (const Candidate& kept : suppress(candidates, inputs[3].as<float>()[0], inputs[2].as<int64_t>()[0]))
      rows.insert(rows.end(), {picture, kept.label, kept.index});
  }
  return {Tensor::ints(rows).reshaped({std::ssize(rows) / 3, 3})};
}

Types SelectDetections::infer(Operands operands) const {
  require_operands(operands, 2);
  const Type& scores = operands[1].type;
  require_like(scores, Element::f32, Shape(3, kDynamic), "the scores");
  require(scores.is_static() && rows >= 0 && rows <= kMaxExtent, "the number of detections must be known");
  const bool shared = operands[0].type.rank() == 4 && operands[0].type.shape[2] == 1;
  require_like(operands[0].type, Element::f32,
               {scores.shape[0], scores.shape[1], shared ? 1 : scores.shape[2], 4}, "the boxes");
  return {{Element::f32, {scores.shape[0] * rows, 7}}};
}

void SelectDetections::evaluate(Tensors inputs, Tensors outputs) const {
  const int64_t count = inputs[1].shape()[1];
  const int64_t classes = inputs[1].shape()[2];
  const int64_t sets = inputs[0].shape()[2];
  const float* boxes = inputs[0].as<float>().data();
  const float* scores = inputs[1].as<float>().data();
  std::span<float> rest = outputs[0].as<float>();
  std::ranges::fill(rest, 0.0F);
  for (int64_t picture = 0; picture * count * classes < inputs[1].count(); ++picture) {
    std::vector<Candidate> kept;
    for (int64_t label = 0; label < classes; ++label) {
      std::vector<Candidate> found;
      for (int64_t i = picture * count; label != background && i < (picture + 1) * count; ++i) {
        const float* box = boxes + (i * sets + label % sets) * 4;
        const float score = scores[i * classes + label];
        if (score > threshold) found.push_back({i, label, score, {box[0], box[1], box[2], box[3]}});
      }
      keep_best(found, candidates);
      for (const Candidate& candidate : suppress(found, overlap, rows)) kept.push_back(candidate);
    }
    keep_best(kept, rows);
    std::ranges::stable_sort(kept, {}, &Candidate::label);
    for (const Candidate& candidate : kept) {
      rest[0] = static_cast<float>(picture);
      rest[1] = static_cast<float>(candidate.label);
      rest[2] = candidate.score;
      std::ranges::transform(candidate.box, &rest[3],
                             [&](float at) { return clip ? std::clamp(at, 0.0F, 1.0F) : at; });
      rest = rest.subspan(7);
    }
  }
  if (!rest.empty()) rest[0] = -1;
}

Types RankDetections::infer(Operands operands) const {
  require_operands(operands, 2);
  const Type& scores = operands[1].type;
  require_like(scores, Element::f32, Shape(3, kDynamic), "the scores");
  require(scores.is_static() && rows >= 1 && rows <= kMaxExtent, "the number of detections must be known");
  require_like(operands[0].type, Element::f32, {scores.shape[0], scores.shape[1], 4}, "the boxes");
  return {{Element::i64, {scores.shape[0], rows}}};
}

void RankDetections::evaluate(Tensors inputs, Tensors outputs) const {
  const int64_t count = inputs[1].shape()[1];
  const int64_t classes = inputs[1].shape()[2];
  std::ranges::fill(outputs[0].as<int64_t>(), -1);
  for (int64_t picture = 0; picture * count * classes < inputs[1].count(); ++picture) {
    const float* boxes = inputs[0].as<float>().data() + picture * count * 4;
    const float* scores = inputs[1].as<float>().data() + picture * count * classes;
    std::vector<Candidate> kept;
    for (int64_t label = 0; label < classes; ++label) {
      // Once the rows are full, a box below the last of them can neither enter nor hide one that does.
      const float least = std::ssize(kept) == rows ? kept.back().score : least_score;
      std::vector<Candidate> found;
      for (int64_t i = 0; i < count; ++i) {
        const float* box = boxes + i * 4;
        const float score = scores[i * classes + label];
        if (score >= least) found.push_back({i, label, score, {box[0], box[1], box[2], box[3]}});
      }
      keep_best(found, -1);
      for (const Candidate& candidate : suppress(found, overlap, std::min(rows, rows_per_class)))
        kept.push_back(candidate);
      keep_best(kept, rows);
    }
    std::ranges::transform(kept, outputs[0].as<int64_t>().begin() + picture * rows,
                           [&](const Candidate& one) { return one.index * classes + one.label; });
  }
}

}  // namespace sluice::ops
