#pragma once

#include "core/runtime/device.hpp"

namespace sluice {

/// Devices in order of preference. A model is compiled for each and runs on the first that works; to all
/// else the list looks like the first member that is there.
class DeviceList final : public Device {
 public:
  explicit DeviceList(std::vector<std::shared_ptr<Device>> members)
      : Device({.members = std::move(members)}) {}

  [[nodiscard]] std::string name() const override;
  [[nodiscard]] std::string summary() const override { return first().summary(); }
  [[nodiscard]] const Target& target() const override { return first().target(); }
  [[nodiscard]] std::string hardware() const override { return first().hardware(); }
  [[nodiscard]] int concurrency() const override;
  [[nodiscard]] std::shared_ptr<Device> fallback_device() const override { return first().fallback_device(); }
  [[nodiscard]] std::unique_ptr<LoadedProgram> load(const Program& program) const override {
    return first().load(program);
  }

 private:
  [[nodiscard]] const Device& first() const;
};

/// Calls `listener` when a member of a list, or a stick of a pool, goes down or comes back, until the result
/// is dropped; other devices have no such events. It is called on any thread, and must not use the device.
[[nodiscard]] std::shared_ptr<void> watch_device(const std::shared_ptr<Device>& device,
                                                 const DeviceEvents::Listener& listener);

}  // namespace sluice
