#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string_view>

namespace sluice {

/// The one error type. Its text is shown to users as it is, so it names the file, node and cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn]] void throw_error(fmt::string_view format, fmt::format_args arguments);

template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... arguments) {
  throw_error(format, fmt::make_format_args(arguments...));
}

/// The arguments are evaluated even when the condition holds: keep them cheap.
template <class... Args>
void require(bool condition, fmt::format_string<const Args&...> format, const Args&... arguments) {
  if (!condition) throw_error(format, fmt::make_format_args(arguments...));
}

/// Runs `action`; an Error that leaves it gains the prefix "`context`: ".
template <class Action>
decltype(auto) in_context(std::string_view context, Action&& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail("{}: {}", context, error.what());
  }
}

}  // namespace sluice
