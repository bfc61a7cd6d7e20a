#include "core/media/decoders/candidates.hpp"

#include <algorithm>
#include <tuple>

namespace sluice {
namespace {

/// A total order, so that ties fall the same way everywhere.
bool is_better(const Candidate& a, const Candidate& b) {
  return std::tie(b.score, a.row, a.class_id) < std::tie(a.score, b.row, b.class_id);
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

bool Candidates::check(std::span<const Keypoint> points) {
  return std::ranges::all_of(points, [&](const Keypoint& point) {
    return check(point.x) && check(point.y) && check(point.confidence) && check(point.z.value_or(0));
  });
}

void Candidates::add(Candidate candidate, std::vector<Keypoint> keypoints) {
  if (!check(keypoints)) keypoints.clear();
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

std::vector<Candidate> Candidates::ranked() {
  keep_best();
  std::sort(found_.begin(), found_.end(), is_better);
  return found_;
}

}  // namespace sluice
