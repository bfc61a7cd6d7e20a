#include "devices/registry.hpp"

#include <algorithm>
#include <array>
#include <mutex>
#include <sstream>

#include "core/base/error.hpp"
#include "devices/cpu/cpu_device.hpp"
#include "devices/reference/reference_device.hpp"

namespace sluice {
namespace {

struct Driver {
  std::string_view name;
  std::shared_ptr<Device> (*open)();  ///< null for a name that is reserved
};

// `auto` takes the first that opens.
constexpr std::array kDrivers{
    Driver{"cpu", cpu::make_device},             //
    Driver{"reference", make_reference_device},  //
    Driver{"opencl", nullptr},                   //
    Driver{"lowpower", nullptr},                 //
    Driver{"usb", nullptr},
};

const Driver& find_driver(std::string_view name) {
  const auto* driver = std::find_if(kDrivers.begin(), kDrivers.end(), [&](const Driver& candidate) {
    return candidate.name == (candidate.open != nullptr ? name : name.substr(0, name.find(':')));
  });
  require(driver != kDrivers.end(), "there is no device '{}': `sluice devices` lists them", name);
  return *driver;
}

std::shared_ptr<Device> open_driver(const Driver& driver) {
  static std::mutex mutex;
  static std::array<std::shared_ptr<Device>, kDrivers.size()> opened;
  require(driver.open != nullptr, "this release has no driver for it");
  const std::lock_guard lock(mutex);
  std::shared_ptr<Device>& device = opened.at(&driver - kDrivers.data());
  if (!device) device = driver.open();
  return device;
}

/// All of the list is checked first, so that a misspelt name is never passed over.
std::vector<const Driver*> parse_list(std::string_view names) {
  std::vector<const Driver*> drivers;
  std::istringstream list{std::string(names)};
  for (std::string name; std::getline(list >> std::ws, name, ',');) {
    if (name == "auto") {
      for (const Driver& driver : kDrivers) drivers.push_back(&driver);
    } else {
      drivers.push_back(&find_driver(name));
    }
  }
  require(!drivers.empty(), "no device was named: `sluice devices` lists them");
  return drivers;
}

}  // namespace

std::shared_ptr<Device> open_device(std::string_view names) {
  std::string reasons;
  for (const Driver* driver : parse_list(names)) {
    try {
      return open_driver(*driver);
    } catch (const Error& error) {
      reasons +=
          fmt::format("{}device {} is absent: {}", reasons.empty() ? "" : "; ", driver->name, error.what());
    }
  }
  throw Error(reasons);
}

std::vector<DeviceStatus> list_devices() {
  std::vector<DeviceStatus> devices;
  for (const Driver& driver : kDrivers) {
    try {
      devices.push_back({std::string(driver.name), true, open_driver(driver)->summary()});
    } catch (const Error& error) {
      devices.push_back({std::string(driver.name), false, error.what()});
    }
  }
  return devices;
}

}  // namespace sluice
