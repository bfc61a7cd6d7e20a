#include "core/runtime/device_list.hpp"

#include <algorithm>

namespace sluice {

DeviceList::DeviceList(std::vector<std::shared_ptr<Device>> members)
    : members_(std::move(members)), up_(members_.size(), true) {}

void DeviceList::report(size_t member, bool up, const std::string& text) const {
  const std::lock_guard lock(mutex_);
  if (up_.at(member) == up) return;
  up_[member] = up;
  for (const Listener* listener : listeners_) (*listener)({members_[member]->name(), up, text});
}

std::string DeviceList::name() const {
  std::string names;
  for (const auto& member : members_) names += (names.empty() ? "" : ",") + member->name();
  return names;
}

int DeviceList::concurrency() const {
  int most = 1;
  for (const auto& member : members_) most = std::max(most, member->concurrency());
  return most;
}

std::shared_ptr<void> watch_device(const std::shared_ptr<Device>& device, DeviceList::Listener listener) {
  const auto list = std::dynamic_pointer_cast<DeviceList>(device);
  if (!list) return nullptr;
  const auto forget = [list](const DeviceList::Listener* gone) {
    const std::lock_guard lock(list->mutex_);
    std::erase(list->listeners_, gone);
    delete gone;
  };
  std::shared_ptr<DeviceList::Listener> watch(new DeviceList::Listener(std::move(listener)), forget);
  const std::lock_guard lock(list->mutex_);
  list->listeners_.push_back(watch.get());
  return watch;
}

}  // namespace sluice
