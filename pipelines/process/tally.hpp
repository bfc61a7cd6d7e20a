#pragma once

#include <map>
#include <unordered_map>

#include "core/media/records/record.hpp"
#include "pipelines/process/output_folder.hpp"
#include "pipelines/process/plot.hpp"

namespace sluice::process {

/// Calls `visit` for each object, and then for those inside it.
void each_object(const std::vector<Object>& objects, const std::function<void(const Object&)>& visit);

/// What one input holds, in all and over time.
class Tally {
 public:
  void add(const Record& record, const FrameResults& results);
  void add(const AudioWindow& window);

  [[nodiscard]] Json summary() const;
  /// Empty for what takes no time.
  [[nodiscard]] std::vector<Panel> panels() const;

 private:
  struct Seen {
    uint64_t detections = 0;
    uint64_t frames = 0;
    uint64_t most = 0;
  };
  struct Heard {
    uint64_t events = 0;
    double seconds = 0;
  };

  uint64_t frames_ = 0;
  double seconds_ = 0;
  std::map<std::string, Seen> seen_;
  std::map<std::string, Heard> heard_;
  std::unordered_map<uint64_t, std::vector<std::string>> tracks_;  ///< their latest labels
  std::vector<ZoneCount> counts_;
  Timeline in_view_;
  Timeline counted_;
  Timeline sounding_;
};

}  // namespace sluice::process
