#include "core/base/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <locale>

namespace sluice {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

bool equal_ignoring_case(std::string_view a, std::string_view b) {
  const std::locale& ascii = std::locale::classic();
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [&](char x, char y) { return std::tolower(x, ascii) == std::tolower(y, ascii); });
}

bool is_utf8(std::string_view text) {
  const auto& utf8 = std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  const std::u8string units(text.begin(), text.end());
  std::mbstate_t state{};
  return utf8.length(state, units.data(), units.data() + units.size(), units.size()) == std::ssize(units);
}

std::string joined(std::span<const std::string> parts, std::string_view separator) {
  return fmt::to_string(fmt::join(parts, separator));
}

}  // namespace sluice
