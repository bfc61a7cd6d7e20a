#include "core/media/gallery/identities.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace sluice {
namespace {

/// Class numbers: 0 is nobody, the known follow in the order of their names, and strangers from here.
constexpr int kFirstStrangerId = 1'000'000;
constexpr size_t kMostViews = 8;
/// A track's first views are often of someone half in the picture, who would become a second stranger.
constexpr int kViewsBeforeNaming = 5;

float best_cosine(const Embedding& embedding, const std::vector<Embedding>& views) {
  float best = 0;
  for (const Embedding& view : views)
    best = std::max(best, std::transform_reduce(view.begin(), view.end(), embedding.begin(), 0.0F));
  return std::min(best, 1.0F);
}

}  // namespace

Attribute Identities::best_known(const Embedding& embedding) const {
  Attribute best{kIdentity};
  for (int id = 1; const auto& [name, views] : known_) {
    if (const float cosine = best_cosine(embedding, views); cosine > best.confidence)
      best = {kIdentity, Attribute::Kind::label, name, id, cosine};
    ++id;
  }
  return best;
}

/// A track stays who it was, unless it no longer looks like them and does look like another.
Identities::Stranger* Identities::stranger_for(const Embedding& embedding, const std::string& label,
                                               float threshold, TrackIdentity* track,
                                               std::span<const int> taken) {
  Stranger* own = nullptr;
  Stranger* best = nullptr;
  float highest = threshold;
  for (Stranger& stranger : strangers_) {
    if (std::ranges::count(taken, stranger.number) != 0) continue;
    const float cosine = best_cosine(embedding, stranger.views);
    if (track != nullptr && stranger.number == track->stranger) {
      own = &stranger;
      if (cosine >= threshold) return own;
    }
    if (cosine < highest) continue;
    best = &stranger;
    highest = cosine;
  }
  if (best != nullptr || own != nullptr) return best != nullptr ? best : own;
  if (track != nullptr && ++track->unmatched < kViewsBeforeNaming) return nullptr;
  if (strangers_.size() == kMostStrangers)
    strangers_.erase(std::ranges::min_element(strangers_, {}, &Stranger::kept_until));
  last_number_ = last_number_ % (INT32_MAX - kFirstStrangerId) + 1;
  return &strangers_.emplace_back(
      Stranger{last_number_, fmt::format("{}-{}", label, last_number_), {embedding}});
}

Attribute Identities::identify(const Embedding& embedding, const std::string& label, const Matching& matching,
                               TrackIdentity* track, std::vector<int>& taken, Clock::time_point now) {
  std::erase_if(strangers_, [&](const Stranger& stranger) { return stranger.kept_until < now; });
  Attribute known = best_known(embedding);
  if (known.label_id != 0 && known.confidence >= matching.threshold) {
    // So that a bad view of someone known does not become a stranger.
    if (track != nullptr) track->unmatched = INT32_MIN;
    return known;
  }
  Stranger* stranger = matching.remember.count() > 0
                           ? stranger_for(embedding, label, matching.threshold, track, taken)
                           : nullptr;
  if (stranger == nullptr) return {kIdentity, Attribute::Kind::label, "unknown", 0, known.confidence};

  const float cosine = best_cosine(embedding, stranger->views);
  // Only a track vouches for a view that adds something. The first view stays.
  const bool is_followed =
      track != nullptr && std::exchange(track->stranger, stranger->number) == stranger->number;
  if (is_followed && cosine >= matching.threshold && cosine < std::midpoint(matching.threshold, 1.0F)) {
    if (stranger->views.size() == kMostViews) stranger->views.erase(stranger->views.begin() + 1);
    stranger->views.push_back(embedding);
  }
  stranger->kept_until = std::max(stranger->kept_until, now + matching.remember);
  taken.push_back(stranger->number);
  return {kIdentity, Attribute::Kind::label, stranger->name, kFirstStrangerId + stranger->number, cosine};
}

}  // namespace sluice
