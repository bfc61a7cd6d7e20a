#pragma once

#include "core/media/results/kinds/attribute.hpp"

namespace sluice {

/// The text of one track: the reading that has had the most confidence of late.
class TextVote {
 public:
  /// Counts a reading, and puts the winner in its place. A vote counts half after `half_life` more.
  void settle(Attribute& reading, unsigned half_life);

 private:
  struct Tally {
    std::string text;
    double votes = 0;
    float confidence = 0;  ///< the best that it was read with
  };

  std::vector<Tally> tallies_;  ///< the winner comes first
};

}  // namespace sluice
