#include "core/runtime/failover/device_list.hpp"

#include <algorithm>

#include "core/runtime/remote_device.hpp"

namespace sluice {

const Device& DeviceList::first() const {
  for (const auto& member : members_) {
    if (absence_of(*member).empty()) return *member;
  }
  return *members_.front();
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

std::shared_ptr<void> watch_device(const std::shared_ptr<Device>& device,
                                   const DeviceEvents::Listener& listener) {
  struct Watch {
    std::shared_ptr<Device> device;  // outlives the parts
    std::vector<std::shared_ptr<void>> parts;
  };
  auto watch = std::make_shared<Watch>(Watch{device});
  if (const RemoteDevice* remote = as_remote(*device))
    watch->parts.push_back(remote->events().watch(listener));
  if (const auto* list = dynamic_cast<const DeviceList*>(device.get())) {
    watch->parts.push_back(list->events().watch(listener));
    for (const auto& member : list->members()) watch->parts.push_back(watch_device(member, listener));
  }
  return watch;
}

}  // namespace sluice
