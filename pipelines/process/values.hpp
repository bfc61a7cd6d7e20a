#pragma once

#include <algorithm>
#include <cmath>
#include <string>

#include "elements/base/handles.hpp"

// Numbers and users' text, as the outputs and messages give them.

namespace sluice::process {

/// To the nearest 1 / `steps`.
inline double rounded_to(double value, double steps) { return std::round(value * steps) / steps; }

/// Valid UTF-8, with a space for each control character.
inline std::string on_one_line(const std::string& text) {
  std::string line = gst::valid_utf8(text);
  std::ranges::replace_if(
      line, [](char c) { return g_ascii_iscntrl(c); }, ' ');
  return line;
}

inline std::string in_lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), g_ascii_tolower);
  return text;
}

}  // namespace sluice::process
