#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace sluice {

struct Pairing {
  size_t row = 0;
  size_t column = 0;
  double affinity = 0;
};

/// Maximum-weight bipartite matching: of `pairs`, which must be grouped by row, those with the greatest total
/// affinity that use no row or column twice. It is fast if few pairs compete, however many rows there are.
std::vector<Pairing> hungarian(std::span<const Pairing> pairs);

}  // namespace sluice
