#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/runtime/device_events.hpp"
#include "core/runtime/loaded_program.hpp"

namespace sluice {

struct CompiledModel;
struct Program;
struct Target;

/// What runs programs: a processor, a GPU, a pool of USB sticks, or a list of these. Shared by the whole
/// process.
class Device {
 public:
  struct Traits {
    bool automatic = false;     ///< `auto` prefers it to the CPU
    bool hot_plug = false;      ///< it may come and go while the process runs
    bool slow_to_load = false;  ///< a model's first load takes seconds, in which another device could run it
    /// Its programs take frames that are not mapped, and read them where they are if they can.
    bool imports_frames = false;
    /// The batches that are worth running when pictures wait, in rising order; and the most working memory
    /// that one may take.
    std::vector<int> batch_sizes;
    uint64_t batch_bytes = 0;
    /// The same hardware as a target of its own, which computes only what changed in a stream's picture.
    std::shared_ptr<Device> change_aware;
    /// Of a list, in order of preference.
    std::vector<std::shared_ptr<Device>> members;
  };

  Device() = default;
  explicit Device(Traits traits) : traits_(std::move(traits)) {}
  virtual ~Device() = default;

  /// As users type it.
  [[nodiscard]] virtual std::string name() const = 0;
  /// One line for `sluice devices`.
  [[nodiscard]] virtual std::string summary() const = 0;
  [[nodiscard]] const Traits& traits() const { return traits_; }
  /// Fails for a hot-plugged device until one has been there.
  [[nodiscard]] virtual const Target& target() const = 0;
  /// The device of the target's fallback, if it has one.
  [[nodiscard]] virtual std::shared_ptr<Device> fallback_device() const { return nullptr; }

  /// Devices that give the same name here share one scheduler.
  [[nodiscard]] virtual std::string hardware() const { return name(); }
  /// How many requests are worth running at once.
  [[nodiscard]] virtual int concurrency() const = 0;

  /// The program was compiled for this target and checked, and outlives the result.
  [[nodiscard]] virtual std::unique_ptr<LoadedProgram> load(const Program& program) const = 0;
  /// The model was checked, and outlives the result, whose instances run whole requests. Their inputs
  /// have been checked, and are empty where they are fixed or state. By default each partition is loaded
  /// apart.
  [[nodiscard]] virtual std::unique_ptr<LoadedProgram> load_model(const CompiledModel& model) const;
  /// The tensor in the device's own memory, where runs can read and write it without a transfer. The result
  /// takes over the tensor's memory.
  [[nodiscard]] virtual Tensor import(Tensor tensor) const { return tensor; }

  /// Why it is not there now, and what to do about it; else empty.
  [[nodiscard]] virtual std::string absence() const { return {}; }
  /// Grows whenever something is plugged in. It never blocks, and asking is what keeps the device looking.
  [[nodiscard]] virtual uint64_t arrivals() const { return 0; }
  /// Of a member of a list, or a stick of a pool, that goes or returns while others carry on.
  [[nodiscard]] const DeviceEvents& events() const { return events_; }

 private:
  Traits traits_;
  DeviceEvents events_;
};

/// A line of `sluice devices`.
struct DeviceStatus {
  std::string name;
  bool present = false;
  std::string detail;  ///< what it is, or why it is absent
};

}  // namespace sluice
