#pragma once

#include <functional>
#include <mutex>

#include "core/runtime/device.hpp"

namespace sluice {

struct DeviceEvent {
  std::string device;
  bool up = false;
  std::string text;  ///< a sentence for users: why it is down and what took over, or that it is back
};

/// Devices in order of preference. A model is compiled for each and runs on the first that works; to all
/// else the list looks like its first member.
class DeviceList final : public Device {
 public:
  using Listener = std::function<void(const DeviceEvent&)>;

  explicit DeviceList(std::vector<std::shared_ptr<Device>> members);

  [[nodiscard]] const std::vector<std::shared_ptr<Device>>& members() const { return members_; }

  /// Tells the listeners, unless the member is already known to be in that state.
  void report(size_t member, bool up, const std::string& text) const;

  [[nodiscard]] std::string name() const override;
  [[nodiscard]] std::string summary() const override { return members_.front()->summary(); }
  [[nodiscard]] const Target& target() const override { return members_.front()->target(); }
  [[nodiscard]] int concurrency() const override;
  [[nodiscard]] std::shared_ptr<Device> helper() const override { return members_.front()->helper(); }
  [[nodiscard]] std::unique_ptr<LoadedProgram> load(const Program& program) const override {
    return members_.front()->load(program);
  }

 private:
  friend std::shared_ptr<void> watch_device(const std::shared_ptr<Device>& device, Listener listener);

  std::vector<std::shared_ptr<Device>> members_;
  mutable std::mutex mutex_;
  mutable std::vector<bool> up_;
  std::vector<const Listener*> listeners_;
};

/// Calls `listener` when a member of `device` goes down or comes back, until the result is dropped; a lone
/// device has no such events. It is called on any thread, and must not use the device.
[[nodiscard]] std::shared_ptr<void> watch_device(const std::shared_ptr<Device>& device,
                                                 DeviceList::Listener listener);

}  // namespace sluice
