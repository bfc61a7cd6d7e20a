#pragma once

#include "pipelines/run/config.hpp"

namespace sluice::run {

/// What to do about a catalogue model that is not in the cache.
enum class IfAbsent : uint8_t {
  fail,
  pull,
  keep_pulling,  ///< until it is there: the network may come up long after this process
};

/// Sees to the catalogue models of the shard's cameras. Fails with the place in the file, and the cause.
void provide_models(const Config& config, const Shard& shard, IfAbsent if_absent);

}  // namespace sluice::run
