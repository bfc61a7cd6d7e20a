#pragma once

#include <functional>
#include <span>

#include "pipelines/run/history/search.hpp"

// The history's events and counts, as JSON and as CSV.

namespace sluice::run {

/// How an event's recordings are named.
struct RecordingLinks {
  /// Empty for one that is not there.
  std::function<std::string(const std::string& path)> address;
  std::function<bool(const std::string& path)> is_kept;
};

std::string event_json(const StoredEvent& event, const RecordingLinks& links);

inline constexpr const char* kEventColumns =
    "id,time,local_time,camera,type,zone,label,direction,track,seconds,reason,text,snapshot,clip\r\n";
std::string event_csv(const StoredEvent& event, const RecordingLinks& links, const Calendar& calendar);

std::string counts_json(const Counts& counts, const Calendar& calendar);
std::string counts_csv(const Counts& counts, const Calendar& calendar);

}  // namespace sluice::run
