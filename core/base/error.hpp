#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace sluice {

/// What went wrong, for a program that must tell one failure from another.
enum class Cause : uint8_t {
  unknown,
  not_found,      ///< a file, a catalogue model or an address
  not_allowed,    ///< no permission, or a refused login
  cannot_read,    ///< a file is there but cannot be read
  cannot_write,   ///< for any reason but a full disk
  no_space,       ///< on a disk
  bad_model,      ///< damaged, unsupported, or not what its description says
  bad_input,      ///< media that is not what it claims, or of a kind that cannot be read
  bad_setting,    ///< a property, an option or a user's own file of settings
  device_absent,  ///< it could not be opened
  device_lost,    ///< it failed, hung or went away while in use
};

/// The one error type. Its text is shown to users as it is, so it names the file, node and cause.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& text, Cause cause = Cause::unknown)
      : std::runtime_error(text), cause_(cause) {}

  [[nodiscard]] Cause cause() const { return cause_; }

 private:
  Cause cause_;
};

[[noreturn]] void throw_error(Cause cause, fmt::string_view format, fmt::format_args arguments);

template <class... Args>
[[noreturn]] void fail(Cause cause, fmt::format_string<const Args&...> format, const Args&... arguments) {
  throw_error(cause, format, fmt::make_format_args(arguments...));
}

template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... arguments) {
  throw_error(Cause::unknown, format, fmt::make_format_args(arguments...));
}

/// The arguments are evaluated even when the condition holds: keep them cheap.
template <class... Args>
void require(bool condition, fmt::format_string<const Args&...> format, const Args&... arguments) {
  if (!condition) throw_error(Cause::unknown, format, fmt::make_format_args(arguments...));
}

template <class... Args>
void require(bool condition, Cause cause, fmt::format_string<const Args&...> format,
             const Args&... arguments) {
  if (!condition) throw_error(cause, format, fmt::make_format_args(arguments...));
}

/// Runs `action`; an Error that leaves it gains the prefix "`context`: ".
template <class Action>
decltype(auto) in_context(std::string_view context, Action&& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail(error.cause(), "{}: {}", context, error.what());
  }
}

/// Runs `action`; an Error of unknown cause that leaves it gains this one.
template <class Action>
decltype(auto) with_cause(Cause cause, Action&& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(error.what(), error.cause() == Cause::unknown ? cause : error.cause());
  }
}

}  // namespace sluice
