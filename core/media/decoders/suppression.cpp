#include "core/media/decoders/suppression.hpp"

#include <algorithm>
#include <cmath>

namespace sluice {
namespace {

double area(const Edges& edges) {
  return std::max(double{edges.right} - edges.left, 0.0) * std::max(double{edges.bottom} - edges.top, 0.0);
}

bool iou_exceeds(const Edges& a, const Edges& b, float iou) {
  if (std::min(a.right, b.right) <= std::max(a.left, b.left)) return false;
  const double shared = area({std::max(a.left, b.left), std::max(a.top, b.top), std::min(a.right, b.right),
                              std::min(a.bottom, b.bottom)});
  return shared > iou * (area(a) + area(b) - shared);
}

/// The mean and covariance of points spread evenly over a rotated box.
struct Gaussian {
  double x;
  double y;
  double xx;
  double yy;
  double xy;

  static Gaussian of(const Candidate& candidate) {
    const auto& [left, top, right, bottom] = candidate.edges;
    const double along = std::pow(double{right} - left, 2) / 12;
    const double across = std::pow(double{bottom} - top, 2) / 12;
    const double cosine = std::cos(double{candidate.radians});
    const double sine = std::sin(double{candidate.radians});
    return {(double{left} + right) / 2, (double{top} + bottom) / 2,
            along * cosine * cosine + across * sine * sine, along * sine * sine + across * cosine * cosine,
            (along - across) * cosine * sine};
  }

  [[nodiscard]] double determinant() const { return std::max(xx * yy - xy * xy, 1e-12); }
};

double bhattacharyya_distance(const Gaussian& a, const Gaussian& b) {
  const Gaussian mixed{a.x - b.x, a.y - b.y, (a.xx + b.xx) / 2, (a.yy + b.yy) / 2, (a.xy + b.xy) / 2};
  const double apart =
      mixed.yy * mixed.x * mixed.x + mixed.xx * mixed.y * mixed.y - 2 * mixed.xy * mixed.x * mixed.y;
  return apart / mixed.determinant() / 8 +
         std::log(mixed.determinant() / std::sqrt(a.determinant() * b.determinant())) / 2;
}

/// Keeps weighted means up to date as items are added one by one.
class RunningMean {
 public:
  explicit RunningMean(float first_weight) : total_(first_weight) {}

  void add(float weight) {
    total_ += weight;
    share_ = total_ > 0 ? weight / total_ : 0;
  }
  /// For a value of the item that was added last.
  void mix(float& mean, float value) const { mean = std::lerp(mean, value, share_); }

 private:
  float total_;
  float share_ = 0;
};

}  // namespace

Suppression::Suppression(Description& description, float iou_threshold, bool rotated)
    : kind_(description.choice("detect.suppression", {"greedy", "weighted", "none"}, Kind::greedy)),
      across_classes_(description.flag("detect.suppression-scope", "class", "all")),
      rotated_(rotated),
      iou_threshold_(iou_threshold) {
  if (rotated && kind_ == Kind::weighted)
    description.refuse("detect.suppression", R"(must be "greedy" or "none" for rotated boxes)");
  if (iou_threshold >= 1) kind_ = Kind::none;
}

std::vector<Cluster> Suppression::apply(std::span<const Candidate> ranked) const {
  if (rotated_ && kind_ != Kind::none) return apply_rotated(ranked);
  std::vector<Cluster> kept;
  for (const Candidate& candidate : ranked) {
    const auto suppresses = [&](const Cluster& cluster) {
      return compete(cluster.best, candidate) &&
             iou_exceeds(cluster.best.edges, candidate.edges, iou_threshold_);
    };
    const auto better = kind_ == Kind::none ? kept.end() : std::ranges::find_if(kept, suppresses);
    if (better == kept.end()) {
      kept.push_back({candidate});
    } else if (kind_ == Kind::weighted) {
      better->others.push_back(candidate);
    }
  }
  return kept;
}

/// By the rule that such models are trained and scored with: ProbIoU, which compares boxes as Gaussians, and
/// Fast NMS, in which a suppressed box still suppresses worse ones.
std::vector<Cluster> Suppression::apply_rotated(std::span<const Candidate> ranked) const {
  // ProbIoU is 1 - sqrt(1 - exp(-distance)).
  const double least_distance = -std::log1p(-std::pow(1.0 - iou_threshold_, 2));
  std::vector<Gaussian> gaussians;
  std::vector<Cluster> kept;
  for (const Candidate& candidate : ranked) {
    const Gaussian gaussian = Gaussian::of(candidate);
    bool suppressed = false;
    for (size_t better = 0; better < gaussians.size() && !suppressed; ++better) {
      suppressed = compete(ranked[better], candidate) &&
                   bhattacharyya_distance(gaussians[better], gaussian) < least_distance;
    }
    gaussians.push_back(gaussian);
    if (!suppressed) kept.push_back({candidate});
  }
  return kept;
}

Edges Cluster::edges() const {
  Edges mean = best.edges;
  RunningMean weights(best.score);
  for (const Candidate& other : others) {
    weights.add(other.score);
    for (float Edges::*side : {&Edges::left, &Edges::top, &Edges::right, &Edges::bottom})
      weights.mix(mean.*side, other.edges.*side);
  }
  return mean;
}

std::vector<Keypoint> Cluster::keypoints(const KeypointsOf& keypoints_of) const {
  std::vector<Keypoint> mean = keypoints_of(best);
  RunningMean weights(best.score);
  for (const Candidate& other : others) {
    const std::vector<Keypoint> points = keypoints_of(other);
    if (points.size() != mean.size()) continue;
    weights.add(other.score);
    for (size_t i = 0; i < mean.size(); ++i) {
      weights.mix(mean[i].x, points[i].x);
      weights.mix(mean[i].y, points[i].y);
      weights.mix(mean[i].confidence, points[i].confidence);
      if (mean[i].z && points[i].z) weights.mix(*mean[i].z, *points[i].z);
    }
  }
  return mean;
}

}  // namespace sluice
