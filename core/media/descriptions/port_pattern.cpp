#include "core/media/descriptions/port_pattern.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>

namespace sluice {

bool is_name_like(const std::string& name, const std::string& pattern) {
  return fnmatch(pattern.c_str(), name.c_str(), FNM_EXTMATCH) == 0;
}

bool is_shape_like(const Shape& shape, const std::string& pattern) {
  return std::ssize(shape) == std::ranges::count(pattern, 'x') + 1 &&
         is_name_like(fmt::to_string(fmt::join(shape, "x")), pattern);
}

}  // namespace sluice
