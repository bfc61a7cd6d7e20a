#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/frame/frame.hpp"
#include "core/graph/op.hpp"

namespace sluice {

struct Program;
class StreamState;
class Target;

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
  /// The inputs hold what they held at this instance's last run, so a device may keep its copy of them.
  bool same_inputs = false;
  /// The stream that this run continues. Without one, carried values are zeros and nothing is kept.
  StreamState* state = nullptr;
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
};

/// One for each piece of hardware, shared by the whole process.
class Device {
 public:
  virtual ~Device() = default;
  /// As users type it.
  [[nodiscard]] virtual std::string name() const = 0;
  /// One line for `sluice devices`.
  [[nodiscard]] virtual std::string summary() const = 0;
  [[nodiscard]] virtual const Target& target() const = 0;
  /// How many requests are worth running at once.
  [[nodiscard]] virtual int concurrency() const = 0;
  /// The program was compiled for this target and checked, and outlives the result.
  [[nodiscard]] virtual std::unique_ptr<LoadedProgram> load(const Program& program) const = 0;
  /// The device of the target's fallback device, if it has one.
  [[nodiscard]] virtual std::shared_ptr<Device> fallback_device() const { return nullptr; }
};

}  // namespace sluice
