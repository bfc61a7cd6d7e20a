#pragma once

#include "core/graph/graph.hpp"
#include "core/program/program.hpp"
#include "core/program/target.hpp"

namespace sluice::passes {

enum class Place : uint8_t {
  device,
  fallback,  ///< the target that runs what the device refuses
  host,      ///< the interpreter, which sizes its tensors as it runs
};

struct Part {
  Graph graph;
  Place place = Place::device;
  std::vector<uint32_t> input_slots;  ///< numbered as for Partition
};

struct Partitioning {
  std::vector<Part> parts;
  std::vector<uint32_t> output_slots;
  std::vector<Refusal> refusals;
};

/// Splits a graph into as few parts as possible that alternate between the device and its fallback device,
/// then a part for the host with every node that has a data-dependent size or follows one. No part takes an
/// input that it does not use.
Partitioning partition(const Graph& graph, const Target& target);

}  // namespace sluice::passes
