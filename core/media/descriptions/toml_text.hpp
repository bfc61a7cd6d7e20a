#pragma once

// Heavy: include it only from source files.
#include <toml++/toml.h>

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace sluice {

/// Where the TOML string that opens at `start` ends: just past its closing quotes, or at the text's end.
inline size_t end_of_toml_string(std::string_view text, size_t start) {
  const char quote = text[start];
  const std::string mark(text.substr(start, 3) == std::string(3, quote) ? 3 : 1, quote);
  size_t at = start + mark.size();
  while (at < text.size() && !text.substr(at).starts_with(mark))
    at += quote == '"' && text[at] == '\\' ? 2 : 1;
  // A string in triple quotes may end with quotes of its own.
  return std::min(mark.size() == 3 ? text.find_first_not_of(quote, at) : at + 1, text.size());
}

/// The parser recurses once for each part of a dotted key, without a limit of its own. Outside strings and
/// comments, only a key can have several dots with no comma, equals sign or line break between them.
inline void require_shallow_keys(std::string_view text, const std::string& origin) {
  constexpr int kMostDots = 16;
  int dots = 0;
  for (size_t at = 0; at < text.size();) {
    const char letter = text[at];
    if (letter == ',' || letter == '=' || letter == '\n') dots = 0;
    if (letter == '.' && ++dots > kMostDots)
      fail("{}:{}: a key has over {} dots", origin, 1 + std::ranges::count(text.substr(0, at), '\n'),
           kMostDots);
    at = letter == '"' || letter == '\'' ? end_of_toml_string(text, at)
         : letter == '#'                 ? text.find('\n', at)
                                         : at + 1;
  }
}

/// Errors name `origin` and the line.
inline toml::table parse_toml(std::string_view text, const std::string& origin) {
  require(is_utf8(text), "{} is not UTF-8 text: save it as UTF-8", origin);
  require_shallow_keys(text, origin);
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    fail("{}:{}: {}", origin, error.source().begin.line, error.description());
  }
}

}  // namespace sluice
