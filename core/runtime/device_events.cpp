#include "core/runtime/device_events.hpp"

#include <utility>

namespace sluice {

void DeviceEvents::report(const DeviceEvent& event) const {
  const std::lock_guard lock(mutex_);
  if (!event.of_loading &&
      (event.up ? troubles_.erase(event.device) == 0 : std::exchange(troubles_[event.device].down, true)))
    return;
  for (const Listener* listener : listeners_) (*listener)(event);
}

void DeviceEvents::report_refusal(const std::string& member, const std::string& text) const {
  const std::lock_guard lock(mutex_);
  if (std::exchange(troubles_[member].refusal, text) == text) return;
  for (const Listener* listener : listeners_) (*listener)({member, false, text});
}

std::shared_ptr<void> DeviceEvents::watch(Listener listener) const {
  const auto forget = [this](const Listener* gone) {
    const std::unique_ptr<const Listener> owned(gone);
    const std::lock_guard lock(mutex_);
    std::erase(listeners_, gone);
    if (listeners_.empty()) troubles_.clear();  // those who come next have heard nothing
  };
  std::shared_ptr<Listener> held(new Listener(std::move(listener)), forget);
  const std::lock_guard lock(mutex_);
  listeners_.push_back(held.get());
  return held;
}

}  // namespace sluice
