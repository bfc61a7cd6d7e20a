#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/media/results/results.hpp"

namespace sluice {

/// A polygon, or a directed line of one or more segments.
struct Zone {
  /// The point of a box that counts as its position.
  enum class Anchor : uint8_t { bottom, centre, top, left, right };

  std::string name;
  bool line = false;
  std::vector<Keypoint> points;
  bool fractions = false;                    ///< the points are shares of the frame's size, not pixels
  std::optional<std::array<float, 2>> size;  ///< of the picture that pixels are of; if empty, the first frame
  std::vector<std::string> classes;          ///< empty for all
  Anchor anchor = Anchor::bottom;
  double margin = 0.25;           ///< the width of the band at an edge, as a share of the box's shorter side
  int inertia = 2;                ///< detections in a row on the other side before that counts
  std::optional<double> timeout;  ///< the most seconds out of sight; if empty, the tracker decides
  double dwell = 0;               ///< seconds inside that raise an event; 0 for none
  std::optional<uint64_t> capacity;  ///< more objects than this inside raise an event
};

/// Zones, then lines, each in the file's order. Errors name `origin` and the line.
std::vector<Zone> parse_zones(std::string_view toml, const std::string& origin);
std::vector<Zone> read_zones(const std::string& path);

}  // namespace sluice
