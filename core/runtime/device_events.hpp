#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace sluice {

struct DeviceEvent {
  std::string device;
  bool up = false;
  std::string text;         ///< a sentence for users: why it is down and what took over, or that it is back
  bool of_loading = false;  ///< it only tells how a model's first load goes, and is no change of state
};

/// The news of a device that has members. Many streams meet the same outage, and listeners hear of it once.
class DeviceEvents {
 public:
  using Listener = std::function<void(const DeviceEvent&)>;

  /// Tells the listeners, unless that member is already known to be in that state.
  void report(const DeviceEvent& event) const;
  /// Tells them that a member cannot take a model. It may still run others, so an outage is news after this.
  void report_refusal(const std::string& member, const std::string& text) const;

  /// Calls `listener` until the result is dropped, which this object must outlive.
  [[nodiscard]] std::shared_ptr<void> watch(Listener listener) const;

 private:
  struct Trouble {
    bool down = false;
    std::string refusal;
  };

  mutable std::mutex mutex_;
  mutable std::map<std::string, Trouble> troubles_;
  mutable std::vector<const Listener*> listeners_;
};

}  // namespace sluice
