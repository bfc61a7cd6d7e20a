#include "devices/usb/pool.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "devices/usb/payload.hpp"
#include "devices/usb/usb_device.hpp"

namespace sluice::usb {
namespace {

/// Never destroyed, since its threads may still be in libusb when the process exits.
const std::shared_ptr<Sticks>& system_sticks() {
  static const auto& sticks = *new std::shared_ptr(std::make_shared<Sticks>(system_bus()));
  return sticks;
}

std::string describe(const Link& link) {
  const Welcome& welcome = link.welcome();
  return fmt::format("{} core{}, {}, {} for models", welcome.cores, welcome.cores == 1 ? "" : "s",
                     welcome.processor.full_name(), in_mebibytes(welcome.memory_bytes));
}

}  // namespace

std::vector<std::shared_ptr<Link>> Pool::links() const {
  std::vector<std::shared_ptr<Link>> links = sticks_->links(serial_);
  const std::lock_guard lock(mutex_);
  if (!target_ && !links.empty()) target_ = links.front()->target();
  std::erase_if(links, [&](const auto& link) { return link->target()->id != target_->id; });
  return links;
}

void Pool::look_if_empty() const {
  if (links().empty()) sticks_->look(serial_);
}

std::string Pool::summary() const {
  std::vector<std::string> serials;
  for (const auto& link : links()) serials.push_back(link->serial());
  return "pools " + joined(serials);
}

const Target& Pool::target() const {
  const std::string why = absence();
  const std::lock_guard lock(mutex_);
  require(target_ != nullptr, Cause::device_absent, "device {} is absent: {}", name(), why);
  return *target_;
}

std::string Pool::hardware() const {
  const std::vector<std::shared_ptr<Link>> all = links();
  return all.size() == 1 ? "usb:" + all.front()->serial() : name();
}

int Pool::concurrency() const { return kWindow * std::max(static_cast<int>(links().size()), 1); }

std::string Pool::absence() const {
  // Asked first, so that one which arrives meanwhile is not taken for a misfit.
  const std::vector<std::shared_ptr<Link>> all = sticks_->links(serial_);
  if (!links().empty()) return {};
  std::vector<std::string> reasons;
  for (const auto& link : all) {
    if (!link->loss().empty()) continue;
    reasons.push_back(
        fmt::format("stick {} has another processor ({}) than the first that this process saw: restart it",
                    link->serial(), link->welcome().processor.full_name()));
  }
  for (const auto& [serial, place, why] : sticks_->troubles(serial_))
    reasons.push_back(serial.empty() ? fmt::format("the stick at {}: {}", place, why)
                                     : fmt::format("stick {}: {}", serial, why));
  if (!reasons.empty()) return joined(reasons, "; ");
  if (!serial_.empty())
    return fmt::format("no stick with the serial {} is plugged in: `sluice devices` lists them", serial_);
  return "no stick is plugged in: connect the device port of a board that runs sluice-stick, with a data "
         "cable";
}

uint64_t Pool::arrivals() const {
  keep_looking();
  return sticks_->arrivals();
}

std::unique_ptr<LoadedProgram> Pool::load(const Program& /*program*/) const {
  fail("device {} takes whole models only", name());
}

std::shared_ptr<Device> open_pool(const std::string& name) {
  static auto& pools = *new std::map<std::string, std::shared_ptr<Pool>>;
  const size_t colon = name.find(':');
  const std::string serial = colon == std::string::npos ? "" : name.substr(colon + 1);
  std::shared_ptr<Pool>& pool = pools[serial];
  if (!pool) pool = std::make_shared<Pool>(system_sticks(), serial);
  system_sticks()->look(serial);
  return pool;
}

std::vector<DeviceStatus> list_sticks() {
  const std::shared_ptr<Device> pool = open_pool("usb");
  const std::string absence = pool->absence();
  if (!absence.empty()) return {{pool->name(), false, absence}};
  std::vector<DeviceStatus> list{{pool->name(), true, pool->summary()}};
  for (const auto& link : system_sticks()->links({}))
    list.push_back({"usb:" + link->serial(), true, describe(*link)});
  for (const auto& [serial, place, why] : system_sticks()->troubles({}))
    list.push_back({"usb:" + (serial.empty() ? "?" : serial), false, why});
  return list;
}

}  // namespace sluice::usb
