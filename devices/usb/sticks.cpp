#include "devices/usb/sticks.hpp"

#include <algorithm>

namespace sluice::usb {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// A stick whose serial could not be read may be the one.
bool may_match(const std::string& wanted, const std::string& serial) {
  return wanted.empty() || serial.empty() || wanted == serial;
}

}  // namespace

Sticks::~Sticks() {
  if (looker_) looker_->wait(24h);
}

void Sticks::look(const std::string& serial) {
  {
    const std::lock_guard lock(mutex_);
    if (!wanted_.insert(serial).second && Clock::now() < next_look_) return;
  }
  scan();
}

void Sticks::keep_looking() {
  const std::lock_guard lock(mutex_);
  if (Clock::now() < next_look_ || (looker_ && !looker_->wait(0s))) return;
  if (!looker_) looker_.emplace();
  looker_->start([this] { scan(); });
}

void Sticks::scan() {
  const std::lock_guard alone(scanning_);
  std::unique_lock lock(mutex_);
  const std::set<std::string> wanted = wanted_;
  std::vector<std::shared_ptr<Link>> lost;
  std::set<std::string> taken;
  for (const auto& [place, link] : links_) {
    if (link->loss().empty()) {
      taken.insert(place);
    } else {
      lost.push_back(link);
    }
  }
  std::erase_if(links_, [&](const auto& entry) { return !taken.contains(entry.first); });
  lock.unlock();
  for (const std::shared_ptr<Link>& link : lost) link->hang_up();

  std::vector<Plug> plugs;
  std::vector<Trouble> troubles;
  try {
    plugs = bus_(taken);
  } catch (const Error& error) {
    troubles.push_back({{}, "any port", error.what()});
  }
  std::ranges::sort(plugs, {}, &Plug::serial);
  for (const Plug& plug : plugs) {
    if (std::ranges::none_of(wanted,
                             [&](const std::string& serial) { return may_match(serial, plug.serial); }))
      continue;
    try {
      auto link = std::make_shared<Link>(plug.claim(), plug.serial, timeouts_);
      const std::lock_guard adding(mutex_);
      links_.emplace_back(plug.place, std::move(link));
      ++arrivals_;
    } catch (const Error& error) {
      troubles.push_back({plug.serial, plug.place, error.what()});
    }
  }
  plugs.clear();
  lock.lock();
  troubles_ = std::move(troubles);
  next_look_ = Clock::now() + timeouts_.scan_period;
}

std::vector<std::shared_ptr<Link>> Sticks::links(const std::string& serial) const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<Link>> found;
  for (const auto& [place, link] : links_) {
    if (may_match(serial, link->serial()) && link->loss().empty()) found.push_back(link);
  }
  return found;
}

std::vector<Sticks::Trouble> Sticks::troubles(const std::string& serial) const {
  const std::lock_guard lock(mutex_);
  std::vector<Trouble> found = troubles_;
  std::erase_if(found, [&](const Trouble& trouble) { return !may_match(serial, trouble.serial); });
  return found;
}

}  // namespace sluice::usb
