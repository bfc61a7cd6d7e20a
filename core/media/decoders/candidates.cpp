#include "core/media/decoders/candidates.hpp"

#include <algorithm>
#include <tuple>

namespace sluice {
namespace {

/// A total order, so that ties fall the same way everywhere.
bool is_better(const Candidate& a, const Candidate& b) {
  return std::tie(b.score, a.row, a.class_id) < std::tie(a.score, b.row, b.class_id);
}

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

}  // namespace

void Candidates::add(Candidate candidate) {
  auto& [left, top, right, bottom] = candidate.edges;
  if (!check(left) || !check(top) || !check(right) || !check(bottom) || !check(candidate.radians)) return;
  const auto id = static_cast<size_t>(candidate.class_id);
  if (!wanted_->empty() && (id >= wanted_->size() || !(*wanted_)[id])) return;
  if (right < left) std::swap(left, right);
  if (bottom < top) std::swap(top, bottom);
  found_.push_back(candidate);
  if (found_.size() == 2 * kLimit) keep_best();
}

void Candidates::add(Candidate candidate, std::vector<Keypoint> keypoints) {
  const auto is_finite = [&](const Keypoint& point) {
    return check(point.x) && check(point.y) && check(point.confidence);
  };
  if (!std::ranges::all_of(keypoints, is_finite)) keypoints.clear();
  candidate.row = std::ssize(keypoints_);
  keypoints_.push_back(std::move(keypoints));
  add(candidate);
}

void Candidates::thin_below(float bound) {
  constexpr size_t kMostFaint = 256;
  keep_best(kMostFaint +
            std::ranges::count_if(found_, [&](const Candidate& one) { return one.score >= bound; }));
}

void Candidates::keep_best(size_t count) {
  if (found_.size() <= count) return;
  std::nth_element(found_.begin(), found_.begin() + static_cast<ptrdiff_t>(count), found_.end(), is_better);
  found_.resize(count);
}

std::vector<Candidate> Candidates::nms(float iou_threshold) {
  keep_best();
  std::sort(found_.begin(), found_.end(), is_better);
  if (iou_threshold >= 1) return found_;
  std::vector<Candidate> kept;
  for (const Candidate& candidate : found_) {
    const auto suppresses = [&](const Candidate& better) {
      return better.class_id == candidate.class_id &&
             iou_exceeds(better.edges, candidate.edges, iou_threshold);
    };
    if (std::none_of(kept.begin(), kept.end(), suppresses)) kept.push_back(candidate);
  }
  return kept;
}

std::vector<Candidate> Candidates::rotated_nms(float iou_threshold) {
  const std::vector<Candidate> sorted = nms(1);
  // ProbIoU is 1 - sqrt(1 - exp(-distance)).
  const double least_distance = iou_threshold >= 1 ? -1 : -std::log1p(-std::pow(1.0 - iou_threshold, 2));
  std::vector<Gaussian> gaussians;
  std::vector<Candidate> kept;
  for (const Candidate& candidate : sorted) {
    const Gaussian gaussian = Gaussian::of(candidate);
    bool suppressed = false;
    for (size_t better = 0; better < gaussians.size() && !suppressed; ++better) {
      suppressed = sorted[better].class_id == candidate.class_id &&
                   bhattacharyya_distance(gaussians[better], gaussian) < least_distance;
    }
    gaussians.push_back(gaussian);
    if (!suppressed) kept.push_back(candidate);
  }
  return kept;
}

}  // namespace sluice
