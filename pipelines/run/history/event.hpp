#pragma once

#include <compare>
#include <optional>
#include <string>

#include "pipelines/run/history/calendar.hpp"

namespace sluice::run {

/// The types of the events with which an outage begins and ends.
struct OutageKind {
  const char* down;
  const char* up;
};
inline constexpr OutageKind kCameraOutage{"camera-down", "camera-up"};
inline constexpr OutageKind kMainStreamOutage{"main-stream-down", "main-stream-up"};

/// The type under which a track's summary is stored.
inline constexpr const char* kTrackSummary = "track";

/// An event's place in time. Its text is the event's id, and marks that place even when the event has gone.
struct EventId {
  Milliseconds time = 0;
  int64_t serial = 0;  ///< rises in the order in which events were reported

  [[nodiscard]] std::string text() const;
  static std::optional<EventId> parse(std::string_view text);
  auto operator<=>(const EventId&) const = default;
};

/// What events are searched by. All but the first two may be empty.
struct EventKind {
  std::string camera;
  std::string type;
  std::string zone;
  std::string label;
  std::string direction;

  auto operator<=>(const EventKind&) const = default;
};

struct StoredEvent {
  EventId id;
  EventKind kind;
  std::string details = "{}";  ///< a JSON object with whatever else it has to say
  std::string snapshot;        ///< these two are paths in the archive
  std::string clip;
};

/// What is counted: a class of object, at a camera's zone or line.
struct Counter {
  std::string camera;
  std::string zone;
  std::string label;

  auto operator<=>(const Counter&) const = default;
};

struct InAndOut {
  int64_t in = 0;
  int64_t out = 0;

  InAndOut& operator+=(const InAndOut& more) {
    in += more.in;
    out += more.out;
    return *this;
  }
};

/// What an event adds to its counter.
InAndOut count_of(const EventKind& kind);

}  // namespace sluice::run
