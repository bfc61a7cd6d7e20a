#include "core/runtime/failover/device_list.hpp"

#include <algorithm>

#include "core/base/text.hpp"

namespace sluice {

const Device& DeviceList::first() const {
  for (const auto& member : traits().members) {
    if (member->absence().empty()) return *member;
  }
  return *traits().members.front();
}

std::string DeviceList::name() const {
  std::vector<std::string> names;
  for (const auto& member : traits().members) names.push_back(member->name());
  return joined(names, ",");
}

int DeviceList::concurrency() const {
  int most = 1;
  for (const auto& member : traits().members) most = std::max(most, member->concurrency());
  return most;
}

std::shared_ptr<void> watch_device(const std::shared_ptr<Device>& device,
                                   const DeviceEvents::Listener& listener) {
  struct Watch {
    std::shared_ptr<Device> device;  // outlives the parts
    std::vector<std::shared_ptr<void>> parts;
  };
  auto watch = std::make_shared<Watch>(Watch{device});
  watch->parts.push_back(device->events().watch(listener));
  for (const auto& member : device->traits().members) watch->parts.push_back(watch_device(member, listener));
  return watch;
}

}  // namespace sluice
