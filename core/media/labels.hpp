#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sluice {

using Labels = std::vector<std::string>;

inline constexpr int kMaxLabels = 1 << 20;

/// UTF-8 text with one label a line, plain or numbered; or a Python or JSON list, or dictionary by number.
/// A class whose number is skipped gets that number as its label. `classes` only decides whether numbers
/// that do not count up are part of the labels: the caller checks the size of the result. It is 0 if
/// the model does not show how many classes it has; numbers from 0 or 1 are then the classes' own.
Labels parse_labels(std::string_view text, size_t classes);

/// Errors name the file.
Labels read_labels(const std::string& path, size_t classes);

/// The alphabet of a text reader, with one character a line. A space is a character.
Labels parse_characters(std::string_view text);
Labels read_characters(const std::string& path);

/// "0", "1"...
Labels numbers_as_labels(size_t classes);

/// For each label, whether `wanted` names it or its number. Nothing wanted selects all. Fails on a name
/// that selects none.
std::vector<bool> select_classes(const Labels& labels, const std::vector<std::string>& wanted);

}  // namespace sluice
