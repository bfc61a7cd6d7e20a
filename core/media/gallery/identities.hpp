#pragma once

#include <chrono>
#include <list>
#include <map>
#include <span>

#include "core/media/results/kinds/attribute.hpp"

namespace sluice {

/// Of length 1.
using Embedding = std::vector<float>;

/// The attribute that says who an object is.
inline constexpr const char* kIdentity = "identity";

struct Matching {
  float threshold = 0;  ///< the least cosine
  std::chrono::seconds
      remember{};  ///< for how long a stranger is kept after last being seen; 0 for not at all
};

/// What one track has been taken for.
struct TrackIdentity {
  int stranger = 0;   ///< the number that it was last given, if any
  int unmatched = 0;  ///< its views that matched nobody
};

/// Who has which embeddings: those known by name, and strangers, who get numbers. Not thread-safe.
class Identities {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr size_t kMostStrangers = 2000;

  /// In place of all that were known by name.
  void set_known(std::map<std::string, std::vector<Embedding>> known) { known_ = std::move(known); }
  [[nodiscard]] bool has_names() const { return !known_.empty(); }
  /// Of those known by name, at any cosine.
  [[nodiscard]] Attribute best_known(const Embedding& embedding) const;

  /// The best match, or "unknown", with its cosine as the confidence. A stranger is called after `label`, as
  /// in "person-7". `track` may be null. `taken` has the strangers that are elsewhere in this frame, and
  /// gains this one.
  Attribute identify(const Embedding& embedding, const std::string& label, const Matching& matching,
                     TrackIdentity* track, std::vector<int>& taken, Clock::time_point now);

 private:
  struct Stranger {
    int number = 0;
    std::string name;
    std::vector<Embedding> views;
    Clock::time_point kept_until;
  };

  Stranger* stranger_for(const Embedding& embedding, const std::string& label, float threshold,
                         TrackIdentity* track, std::span<const int> taken);

  std::map<std::string, std::vector<Embedding>> known_;
  std::list<Stranger> strangers_;
  int last_number_ = 0;
};

}  // namespace sluice
