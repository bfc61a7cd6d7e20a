#include "core/media/descriptions/port_pattern.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <functional>

#include "core/base/parse.hpp"

namespace sluice {
namespace {

constexpr std::string_view kGrid = "grid";

/// Replaces each pair of braces with what `value_of` gives for the text between them.
std::string expanded(std::string shape, const std::function<std::string(std::string_view)>& value_of) {
  for (size_t open = shape.find('{'); open != std::string::npos; open = shape.find('{')) {
    const size_t close = shape.find('}', open);
    shape.replace(open, close + 1 - open, value_of(shape.substr(open + 1, close - open - 1)));
  }
  return shape;
}

/// For 64x32 pixels, "grid/8" is "4x8", "grid*2" is "64x128", and "2/8+6/16" is 2 * 32 + 6 * 8.
std::string value_at(std::string_view word, int64_t width, int64_t height) {
  if (word == "cells") word = "1/8+1/16+1/32";
  if (word == "anchors") word = "3/8+3/16+3/32";
  if (word.starts_with("grid*")) {
    const int times = std::stoi(std::string(word.substr(kGrid.size() + 1)));
    return fmt::format("{}x{}", height * times, width * times);
  }
  int64_t anchors = 0;
  for (const std::string& term : split(word, "+")) {
    const int64_t stride = std::stoi(term.substr(term.find('/') + 1));
    const int64_t rows = (height + stride - 1) / stride;
    const int64_t columns = (width + stride - 1) / stride;
    if (term.starts_with(kGrid)) return fmt::format("{}x{}", rows, columns);
    anchors += std::stoi(term) * rows * columns;
  }
  return std::to_string(anchors);
}

bool has_rank(const Shape& shape, const std::string& pattern) {
  return std::ssize(shape) == std::ranges::count(pattern, 'x') + 1;
}

}  // namespace

bool is_name_like(const std::string& name, const std::string& pattern) {
  return fnmatch(pattern.c_str(), name.c_str(), FNM_EXTMATCH) == 0;
}

bool is_shape_like(const Shape& shape, const std::string& pattern) {
  return has_rank(shape, pattern) && is_name_like(fmt::to_string(fmt::join(shape, "x")), pattern);
}

PortPattern::PortPattern(std::string_view text) {
  const std::vector<std::string> words = split(text, " ");
  name_ = words.at(0);
  shapes_ = split(words.at(1), ",");
  if (words.size() > 2) element_ = words[2];
}

bool PortPattern::fits_but_for_shape(const Declared& port, size_t position) const {
  return (name_ == fmt::format("#{}", position + 1) || is_name_like(port.name, name_)) &&
         is_name_like(std::string(name_of(port.type.element)), element_);
}

bool PortPattern::is_met(std::span<const Declared> ports, int width, int height) const {
  for (const std::string& alternative : shapes_) {
    const std::string pattern =
        expanded(alternative, [&](std::string_view word) { return value_at(word, width, height); });
    for (size_t i = 0; i < ports.size(); ++i) {
      if (fits_but_for_shape(ports[i], i) && is_shape_like(ports[i].type.shape, pattern)) return true;
    }
  }
  return false;
}

// Files often declare the sizes that they had when they were traced, so only the rank and the last axis,
// which is a row's length, are trusted.
bool PortPattern::may_be_met(std::span<const Declared> declared) const {
  for (const std::string& alternative : shapes_) {
    const std::string pattern =
        expanded(alternative, [](std::string_view word) { return word.starts_with(kGrid) ? "*x*" : "*"; });
    const std::string last_axis = pattern.substr(pattern.rfind('x') + 1);
    for (size_t i = 0; i < declared.size(); ++i) {
      if (!fits_but_for_shape(declared[i], i)) continue;
      const Shape& shape = declared[i].type.shape;
      if (!declared[i].has_shape || shape.empty()) return true;
      if (has_rank(shape, pattern) &&
          (shape.back() == kDynamic || is_name_like(std::to_string(shape.back()), last_axis)))
        return true;
    }
  }
  return false;
}

bool PortPattern::is_named(std::span<const Declared> declared) const {
  for (size_t i = 0; i < declared.size(); ++i) {
    if (fits_but_for_shape(declared[i], i)) return true;
  }
  return false;
}

}  // namespace sluice
