#pragma once

#include "core/runtime/worker.hpp"
#include "devices/usb/bus.hpp"
#include "devices/usb/link.hpp"

namespace sluice::usb {

/// The sticks of one bus that this process has links to. Thread-safe. A stick is taken only once it is
/// wanted, so that other processes can have the rest. An empty serial stands for all.
class Sticks {
 public:
  struct Trouble {
    std::string serial;  ///< empty if it is not known
    std::string place;
    std::string why;
  };

  explicit Sticks(Bus bus, Timeouts timeouts = {}) : bus_(std::move(bus)), timeouts_(timeouts) {}
  ~Sticks();

  /// Looks at the bus, unless that was just done, and connects to those that are wanted.
  void look(const std::string& serial);
  /// Has that done in the background.
  void keep_looking();

  /// Those that are not lost, in the order that they came.
  [[nodiscard]] std::vector<std::shared_ptr<Link>> links(const std::string& serial) const;
  /// Those that were there at the last look, but could not be used.
  [[nodiscard]] std::vector<Trouble> troubles(const std::string& serial) const;
  [[nodiscard]] uint64_t arrivals() const { return arrivals_; }

 private:
  void scan();

  Bus bus_;
  Timeouts timeouts_;
  std::mutex scanning_;
  mutable std::mutex mutex_;
  std::set<std::string> wanted_;
  std::vector<std::pair<std::string, std::shared_ptr<Link>>> links_;  // each with its place
  std::vector<Trouble> troubles_;
  std::atomic<uint64_t> arrivals_ = 0;
  std::chrono::steady_clock::time_point next_look_;
  std::optional<Worker> looker_;
};

}  // namespace sluice::usb
