#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <vector>

#include "core/frame/frame.hpp"
#include "core/graph/op.hpp"

namespace sluice {

class Counters;
class StreamState;

/// What a program keeps for one stream from each run to the next.
struct ProgramState {
  virtual ~ProgramState() = default;
};

struct RunOptions {
  /// The most cores to use; 0 for all that the device has. Cores are shared only while no other request
  /// runs on the device, and results never depend on their number.
  int threads = 0;
  /// If set, each command appends the seconds it took.
  std::vector<double>* command_seconds = nullptr;
  /// The program is the body of a command that is running on this thread, and `threads` is that command's
  /// share.
  bool nested = false;
  /// A device that can hang fails the run after this long, and touches the caller's memory no more. With 0,
  /// it applies its own limit.
  std::chrono::nanoseconds timeout{};
  /// The stream that this run continues. Without one, carried values are zeros and nothing is kept.
  StreamState* state = nullptr;
  /// If set, the device adds what it counts.
  Counters* counters = nullptr;

  // For programs, from the request that runs them.

  /// With `state`: what this program's own `create_state` made for that stream.
  ProgramState* program_state = nullptr;
  /// Empty, or one for each output. An output whose destination lies in the device's own memory is written
  /// there, after all inputs have been read, and that is the result.
  Tensors destinations;
};

/// A program with an arena of its own.
class ProgramInstance {
 public:
  virtual ~ProgramInstance() = default;
  /// The inputs have the program's types. The results last until the next run.
  virtual Tensors run(Tensors inputs, std::span<const Sampling> frames, const RunOptions& options) = 0;
};

/// A program whose kernels are bound and whose constants are on the device.
class LoadedProgram {
 public:
  virtual ~LoadedProgram() = default;
  /// An instance that failed is dropped. If the device was lost, this brings it back or fails.
  [[nodiscard]] virtual std::unique_ptr<ProgramInstance> instantiate() const = 0;
  /// For a stream's first run. This program outlives it.
  [[nodiscard]] virtual std::unique_ptr<ProgramState> create_state() const {
    return std::make_unique<ProgramState>();
  }
};

}  // namespace sluice
