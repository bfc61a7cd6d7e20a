#pragma once

#include "core/graph/graph.hpp"

namespace sluice::passes {

struct Part {
  Graph graph;
  bool on_host = false;
  std::vector<uint32_t> input_slots;  ///< numbered as for Partition
};

struct Partitioning {
  std::vector<Part> parts;
  std::vector<uint32_t> output_slots;
};

/// Splits a graph into the part for the device, and a part for the host with every node that has a
/// data-dependent size or follows one. No part takes an input that it does not use.
Partitioning partition(const Graph& graph);

}  // namespace sluice::passes
