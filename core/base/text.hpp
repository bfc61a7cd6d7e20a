#pragma once

#include <span>
#include <string>
#include <string_view>

namespace sluice {

/// Without the ASCII white space at either end.
std::string_view trimmed(std::string_view text);

/// Only ASCII letters are folded.
bool equal_ignoring_case(std::string_view a, std::string_view b);

bool is_utf8(std::string_view text);

std::string joined(std::span<const std::string> parts, std::string_view separator = ", ");

}  // namespace sluice
