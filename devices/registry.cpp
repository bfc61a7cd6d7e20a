#include "devices/registry.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <sstream>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/compiler/compile.hpp"
#include "core/runtime/failover/device_list.hpp"
#include "devices/cpu/cpu_device.hpp"
#include "devices/cpu/passes/form_bands.hpp"
#include "devices/lowpower/lowpower_device.hpp"
#include "devices/lowpower/passes/plan.hpp"
#include "devices/opencl/opencl_device.hpp"
#include "devices/opencl/passes/passes.hpp"
#include "devices/reference/reference_device.hpp"
#include "devices/usb/usb_device.hpp"

namespace sluice {
namespace {

using Devices = std::vector<std::shared_ptr<Device>>;

struct Driver {
  std::string_view name;
  /// At least one, the best first, or fails with the reason.
  Devices (*find)();
  bool several = false;  ///< NAME:WHICH picks one
  // Instead of `find`, for devices that come and go.
  std::shared_ptr<Device> (*open)(const std::string& name) = nullptr;
  std::vector<DeviceStatus> (*list)() = nullptr;
};

constexpr std::array kDrivers{
    Driver{"cpu", [] { return Devices{cpu::make_device()}; }},
    Driver{"reference", [] { return Devices{make_reference_device()}; }},
    Driver{"opencl", [] { return opencl::find_devices(open_device("cpu")); }, true},
    Driver{"lowpower", [] { return Devices{lowpower::make_device(open_device("cpu"))}; }},
    Driver{"usb", nullptr, true, usb::open_pool, usb::list_sticks},
};

/// Recursive, since a driver may open another as its fallback device.
std::recursive_mutex mutex;

const Driver& find_driver(std::string_view name) {
  const auto* driver = std::find_if(kDrivers.begin(), kDrivers.end(), [&](const Driver& candidate) {
    return candidate.name == (candidate.several ? name.substr(0, name.find(':')) : name);
  });
  if (driver != kDrivers.end()) return *driver;
  std::string names;
  for (const Driver& known : kDrivers) names += fmt::format("{}, ", known.name);
  fail(Cause::bad_setting, "there is no device '{}': use {}or auto (`sluice devices` lists them)", name,
       names);
}

const Devices& devices_of(const Driver& driver) {
  // Never destroyed: at exit, a driver's own state may be gone before its handles could be released.
  static auto& found = *new std::array<Devices, kDrivers.size()>;
  Devices& devices = found.at(&driver - kDrivers.data());
  if (devices.empty()) devices = driver.find();
  return devices;
}

std::shared_ptr<Device> open_named(const std::string& name) {
  const Driver& driver = find_driver(name);
  if (driver.open != nullptr) return driver.open(name);
  const Devices& devices = devices_of(driver);
  if (name == driver.name || name == fmt::format("{}:0", driver.name)) return devices.front();
  const auto found = std::ranges::find(devices, name, &Device::name);
  require(found != devices.end(), "its driver has {} device{}: `sluice devices` lists them", devices.size(),
          devices.size() == 1 ? "" : "s");
  return *found;
}

/// The best GPU, if there is one, and then the CPU.
std::vector<std::string> automatic_choice() {
  try {
    if (open_named("opencl")->traits().automatic) return {"opencl", "cpu"};
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): `sluice devices` says why
  }
  return {"cpu"};
}

/// All of the list is checked first, so that a misspelt name is never passed over.
std::vector<std::string> parse_list(std::string_view text) {
  std::vector<std::string> names;
  std::istringstream list{std::string(text)};
  for (std::string name; std::getline(list >> std::ws, name, ',');) {
    name.erase(name.find_last_not_of(" \t") + 1);
    if (name == "auto") {
      std::ranges::move(automatic_choice(), std::back_inserter(names));
    } else {
      find_driver(name);
      names.push_back(name);
    }
  }
  require(!names.empty(), Cause::bad_setting, "no device was named: `sluice devices` lists them");
  return names;
}

}  // namespace

std::shared_ptr<Device> open_device(std::string_view names) {
  const std::lock_guard lock(mutex);
  Devices members;
  bool any_present = false;
  std::vector<std::string> reasons;
  for (const std::string& name : parse_list(names)) {
    try {
      const std::shared_ptr<Device> device = open_named(name);
      if (std::ranges::count(members, device) == 0) members.push_back(device);
      const std::string absence = device->absence();
      require(absence.empty(), "{}", absence);
      any_present = true;
    } catch (const Error& error) {
      reasons.push_back(fmt::format("device {} is absent: {}", name, error.what()));
    }
  }
  if (!any_present) throw Error(joined(reasons, "; "), Cause::device_absent);
  if (members.size() == 1) return members.front();
  static std::map<Devices, std::shared_ptr<Device>> lists;
  std::shared_ptr<Device>& list = lists[members];
  if (!list) list = std::make_shared<DeviceList>(members);
  return list;
}

std::vector<DeviceStatus> list_devices() {
  const std::lock_guard lock(mutex);
  std::vector<DeviceStatus> devices;
  for (const Driver& driver : kDrivers) {
    try {
      if (driver.list != nullptr) {
        std::ranges::move(driver.list(), std::back_inserter(devices));
        continue;
      }
      for (const auto& device : devices_of(driver))
        devices.push_back({device->name(), true, device->summary()});
    } catch (const Error& error) {
      devices.push_back({std::string(driver.name), false, error.what()});
    }
  }
  return devices;
}

void build_kernels(std::string_view order) { opencl::build_kernels(order); }

std::vector<std::string> pass_names() {
  // The arguments matter only to a pass that runs.
  return pass_names(std::vector{opencl::own_passes(0), lowpower::own_passes(nullptr), cpu::own_passes()});
}

}  // namespace sluice
