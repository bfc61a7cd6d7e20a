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

bool overlap_exceeds(const Edges& a, const Edges& b, float iou) {
  const double shared = area({std::max(a.left, b.left), std::max(a.top, b.top), std::min(a.right, b.right),
                              std::min(a.bottom, b.bottom)});
  return shared > iou * (area(a) + area(b) - shared);
}

}  // namespace

void Candidates::add(Candidate candidate) {
  auto& [left, top, right, bottom] = candidate.edges;
  if (!check(left) || !check(top) || !check(right) || !check(bottom)) return;
  if (!(*wanted_)[static_cast<size_t>(candidate.class_id)]) return;
  if (right < left) std::swap(left, right);
  if (bottom < top) std::swap(top, bottom);
  found_.push_back(candidate);
  if (found_.size() == 2 * kLimit) keep_best();
}

void Candidates::keep_best() {
  if (found_.size() <= kLimit) return;
  std::nth_element(found_.begin(), found_.begin() + kLimit, found_.end(), is_better);
  found_.resize(kLimit);
}

std::vector<Candidate> Candidates::suppress(float iou_threshold) {
  keep_best();
  std::sort(found_.begin(), found_.end(), is_better);
  if (iou_threshold >= 1) return found_;
  std::vector<Candidate> kept;
  for (const Candidate& candidate : found_) {
    const auto hides = [&](const Candidate& better) {
      return better.class_id == candidate.class_id &&
             overlap_exceeds(better.edges, candidate.edges, iou_threshold);
    };
    if (std::none_of(kept.begin(), kept.end(), hides)) kept.push_back(candidate);
  }
  return kept;
}

}  // namespace sluice
