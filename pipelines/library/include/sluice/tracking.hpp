#pragma once

// What sluicetrack and sluicezones do, for results from anywhere. Each object serves one stream, whose frames
// it is given in order. A time that jumps by seconds, forwards or back, ends all tracks and visits.

#include "sluice/results.hpp"

namespace sluice::v1 {

class Tracker {
 public:
  /// The options are the properties of sluicetrack, but for "camera-motion".
  SLUICE_API explicit Tracker(const Options& options = {});
  SLUICE_API ~Tracker();
  Tracker(const Tracker&) = delete;
  Tracker& operator=(const Tracker&) = delete;

  /// Gives the results with their tracks. With the frame, it allows for a camera that shakes or pans.
  [[nodiscard]] SLUICE_API Results update(const Results& results, double seconds,
                                          const std::optional<Frame>& frame = std::nullopt);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

class Zones {
 public:
  /// The options are those of sluicezones: "config", a file, or "zones", the text of one.
  SLUICE_API explicit Zones(const Options& options);
  SLUICE_API ~Zones();
  Zones(const Zones&) = delete;
  Zones& operator=(const Zones&) = delete;

  /// Gives the results, whose objects must have tracks, with their events and counts.
  [[nodiscard]] SLUICE_API Results update(const Results& results, double seconds);
  /// At the end of the stream: ends the visits that are still open.
  [[nodiscard]] SLUICE_API std::vector<Event> close();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sluice::v1
