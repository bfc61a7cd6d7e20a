#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "core/runtime/executable.hpp"
#include "core/runtime/stream_state.hpp"

namespace sluice {

/// What a run is made on. Runs on the same program share requests, and their pictures share a run.
struct Engine {
  std::shared_ptr<const LoadedProgram> program;
  int capacity = 1;  ///< the most pictures that one run takes

  static Engine of(const std::shared_ptr<const Executable>& executable) {
    return {executable, std::max(executable->frame_capacity(), 1)};
  }
};

/// One run of a model, on tensors, a picture or a clip. Its job keeps alive all that it points to.
struct ModelRun {
  Engine engine;
  size_t index = 0;  ///< the job's own number for it
  std::optional<Sampling> picture;
  Tensors inputs;
  StreamState* state = nullptr;    ///< what it continues, if anything; only for a job that is `in_order`
  std::span<const Sampling> clip;  ///< in place of `picture`, for a model that takes several as one subject
};

/// The inference that one buffer needs, in any number of runs: tiles, crops, audio windows, a second look at
/// what changed. The scheduler never calls a job, or destroys one, under its lock.
class Job {
 public:
  virtual ~Job() = default;

  /// The runs that can start now, which may take place at once. It is asked again when all of them have been
  /// decoded, and the job is done when it gives none. `engine` and `state` are its stream's.
  virtual std::vector<ModelRun> next_runs(const Engine& engine, StreamState& state) = 0;
  /// Takes what it needs from row `row` of a run's outputs. Called on a runner, perhaps for several runs at
  /// once, so it must not block.
  virtual void decode(const ModelRun& run, Tensors outputs, int row) = 0;

  /// The job continues state, so it is first asked for runs in its turn among such jobs of its stream. The
  /// turn passes on once it gives no run with a state. Any other job is first asked as it is submitted.
  bool in_order = false;
  /// With `in_order`: the stream's state is reset at its turn. The scheduler sets this after a flush or a
  /// failure too.
  bool afresh = false;
};

}  // namespace sluice
