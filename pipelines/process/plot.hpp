#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace sluice::process {

/// The greatest value of each series in each step of time. Steps widen as time goes on, so memory does not
/// grow.
class Timeline {
 public:
  void add(const std::string& series, double seconds, uint64_t value);

  [[nodiscard]] double step() const { return step_; }
  [[nodiscard]] const std::map<std::string, std::vector<uint64_t>>& series() const { return series_; }

 private:
  double step_ = 0.25;
  std::map<std::string, std::vector<uint64_t>> series_;
};

struct Panel {
  std::string title;
  double seconds = 0;
  const Timeline* timeline = nullptr;
  bool accumulates = false;  ///< a series keeps its value until it has a greater one
};

/// "1:05", or "2:01:05".
std::string clock_text(int64_t seconds);

/// An SVG with the panels one under the other.
std::string plot(const std::string& title, const std::vector<Panel>& panels);

}  // namespace sluice::process
