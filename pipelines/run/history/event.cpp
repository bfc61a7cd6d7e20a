#include "pipelines/run/history/event.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

namespace sluice::run {
namespace {

constexpr size_t kTimeDigits = 11;
constexpr size_t kSerialDigits = 14;

}  // namespace

std::string EventId::text() const {
  return fmt::format("{:0{}x}{:0{}x}", time, kTimeDigits, serial, kSerialDigits);
}

std::optional<EventId> EventId::parse(std::string_view text) {
  if (text.size() != kTimeDigits + kSerialDigits ||
      text.find_first_not_of("0123456789abcdef") != std::string::npos)
    return std::nullopt;
  EventId id;
  std::from_chars(text.begin(), text.begin() + kTimeDigits, id.time, 16);
  std::from_chars(text.begin() + kTimeDigits, text.end(), id.serial, 16);
  return id;
}

InAndOut count_of(const EventKind& kind) {
  if (kind.zone.empty()) return {};  // a sound may have any name
  const bool crosses = kind.type == "line-cross";
  return {kind.type == "zone-enter" || (crosses && kind.direction == "in") ? 1 : 0,
          kind.type == "zone-leave" || (crosses && kind.direction == "out") ? 1 : 0};
}

}  // namespace sluice::run
