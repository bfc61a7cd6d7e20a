#include "core/media/video/trial/plausibility.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

namespace sluice {
namespace {

/// Adds up results, each with its confidence and with how well the moved views repeat it.
class Evidence {
 public:
  template <class Repeats>
  void add(double confidence, const Views<Findings>& views, const Repeats& repeats) {
    const double steadiness = (repeats(views.moved[0]) + repeats(views.moved[1])) / 2;
    support_ += std::pow(confidence * steadiness, 2);
    claims_ += confidence;
  }

  void add_false_alarm(double confidence) { false_alarm_ = std::max(false_alarm_, confidence); }

  [[nodiscard]] double score() const { return support_ / claims_ * (1 - 0.9 * false_alarm_); }

 private:
  double support_ = 0;
  double claims_ = 0.5;  // so that two good results count for more than one
  double false_alarm_ = 0;
};

/// Among thousands of boxes, any box would find its like.
std::span<const Object> best_objects(const Findings& findings) {
  constexpr size_t kMost = 20;
  return std::span(findings.objects).first(std::min(findings.objects.size(), kMost));
}

/// 1 if each point has one of the others in its place. Mirroring swaps left and right, so any will do.
double nearness(const std::vector<Keypoint>& points, const std::vector<Keypoint>& others, const Box& around) {
  const double tolerance = 0.05 * std::hypot(around.w, around.h);
  double sum = 0;
  for (const Keypoint& point : points) {
    double least = INFINITY;
    for (const Keypoint& other : others)
      least = std::min<double>(least, std::hypot(point.x - other.x, point.y - other.y));
    sum += std::exp(-std::pow(least / tolerance, 2));
  }
  return sum / static_cast<double>(points.size());
}

void judge_objects(const Views<Findings>& views, const Box& picture, Evidence& evidence) {
  for (const Object& object : best_objects(views.plain)) {
    // A box that is far too large is clipped to the picture in every view.
    const double telling = iou(object.box, picture) > 0.98 ? 0.5 : 1;
    evidence.add(object.confidence, views, [&](const Findings& moved) {
      double best = 0;
      for (const Object& other : best_objects(moved)) {
        if (other.label_id != object.label_id) continue;
        const double points =
            object.keypoints.empty() ? 1 : nearness(object.keypoints, other.keypoints, object.box);
        best = std::max(best, iou(object.box, other.box) * (1 + points) / 2);
      }
      return best * telling;
    });
  }
  if (!views.blank.objects.empty()) evidence.add_false_alarm(views.blank.objects[0].confidence);
}

void judge_labels(const Views<Findings>& views, Evidence& evidence) {
  for (const Attribute& label : views.plain.attributes) {
    if (label.kind == Attribute::Kind::vector) continue;
    evidence.add(label.confidence, views, [&](const Findings& moved) {
      const Attribute* other = find_named(moved.attributes, label.name);
      return other != nullptr && other->text == label.text ? 1.0 : 0.5;
    });
    // One of few classes may well mean "nothing".
    const bool has_many_classes = std::ssize(label.runners_up) + 1 >= kLabelsJudged;
    const Attribute* blank = find_named(views.blank.attributes, label.name);
    if (blank != nullptr && (has_many_classes || blank->text == label.text))
      evidence.add_false_alarm(blank->confidence);
  }
}

std::optional<int> class_at(const Mask& mask, float x, float y) {
  const auto column =
      static_cast<int>(std::floor((x - mask.area.x) / mask.area.w * static_cast<float>(mask.columns)));
  const auto row =
      static_cast<int>(std::floor((y - mask.area.y) / mask.area.h * static_cast<float>(mask.rows)));
  if (column < 0 || column >= mask.columns || row < 0 || row >= mask.rows) return std::nullopt;
  return (*mask.cells)[static_cast<size_t>(row) * mask.columns + column];
}

/// Of the points of a grid at which either has a class other than the background, the share where they agree.
double foreground_iou(const ClassMask& one, const ClassMask& other) {
  constexpr int kSteps = 64;
  const Box& area = one.mask.area;
  int both = 0;
  int either = 0;
  for (int row = 0; row < kSteps; ++row) {
    for (int column = 0; column < kSteps; ++column) {
      const float x = area.x + area.w * (static_cast<float>(column) + 0.5F) / kSteps;
      const float y = area.y + area.h * (static_cast<float>(row) + 0.5F) / kSteps;
      const std::optional<int> a = class_at(one.mask, x, y);
      const std::optional<int> b = class_at(other.mask, x, y);
      if (!a || !b || (a == one.background && b == one.background)) continue;
      ++either;
      both += a == b ? 1 : 0;
    }
  }
  return either > 0 ? 1.0 * both / either : 0;
}

void judge_masks(const Views<Findings>& views, Evidence& evidence) {
  for (const ClassMask& mask : views.plain.class_masks) {
    // A mask of one class is the same in every view.
    if (mask.present().size() < 2) continue;
    evidence.add(1, views, [&](const Findings& moved) {
      const ClassMask* other = find_named(moved.class_masks, mask.name);
      return other != nullptr ? foreground_iou(mask, *other) : 0;
    });
  }
}

void judge_keypoints(const Views<Findings>& views, const Box& picture, Evidence& evidence) {
  const std::vector<Keypoint>& points = views.plain.keypoints;
  if (points.empty()) return;
  double confidence = 0;
  for (const Keypoint& point : points) confidence += point.confidence / static_cast<double>(points.size());
  evidence.add(confidence, views,
               [&](const Findings& moved) { return nearness(points, moved.keypoints, picture); });
}

}  // namespace

Views<Sampling> views_of(const Frame& picture, const PictureInput& input) {
  const Sampling plain = input.fit(picture, {0, 0, picture.width, picture.height});
  Sampling mirrored = plain;
  mirrored.frame.orientation = Orientation::mirror;
  // By different shares across and down, so that x for y shows.
  Sampling shrunk = plain;
  const Rect& target = plain.target;
  shrunk.target = {target.x + target.width / 5, target.y + target.height / 20,
                   std::max(target.width * 4 / 5, 1), std::max(target.height * 4 / 5, 1)};
  const Sampling blank{picture, {0, 0, 1, 1}, {0, 0, input.width(), input.height()}};
  return {plain, {mirrored, shrunk}, blank};
}

double plausibility(const Views<Findings>& findings, const Frame& picture) {
  const Box whole = box_of({0, 0, picture.width, picture.height});
  Evidence evidence;
  judge_objects(findings, whole, evidence);
  judge_labels(findings, evidence);
  judge_masks(findings, evidence);
  judge_keypoints(findings, whole, evidence);
  return evidence.score();
}

}  // namespace sluice
