#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace sluice {

/// What devices count while they run, by name. Elements show each in their `stats`.
class Counters {
 public:
  /// Values that did not fit their integers, and were clipped.
  static constexpr std::string_view kSaturations = "saturations";
  /// The same for cells of LSTMs, which grow without bound but of which only the tanh is seen.
  static constexpr std::string_view kCellSaturations = "cell-saturations";
  /// Pictures that a device read from a frame in its own memory, with no way through the host.
  static constexpr std::string_view kImported = "imported";

  void add(std::string_view name, uint64_t count) {
    if (count != 0) counts_[std::string(name)] += count;
  }
  void operator+=(const Counters& more) {
    for (const auto& [name, count] : more) add(name, count);
  }

  [[nodiscard]] uint64_t operator[](std::string_view name) const {
    const auto found = counts_.find(name);
    return found != counts_.end() ? found->second : 0;
  }

  using Map = std::map<std::string, uint64_t, std::less<>>;
  [[nodiscard]] Map::const_iterator begin() const { return counts_.begin(); }
  [[nodiscard]] Map::const_iterator end() const { return counts_.end(); }

 private:
  Map counts_;
};

}  // namespace sluice
