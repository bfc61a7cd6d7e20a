#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sluice {

using Labels = std::vector<std::string>;

inline constexpr int kMaxLabels = 1 << 20;

/// What is known of a model's classes before its labels are read.
struct KnownClasses {
  size_t count = 0;  ///< 0 if the model does not show how many it has
  /// The model's number for the first class of a file that counts from 1.
  std::optional<int> first_class;
  size_t usual_count = 0;  ///< that of the published weights of its family, which count from 0
};

/// UTF-8 text with one label a line, plain or numbered; one line of labels between semicolons or commas; a
/// Python or JSON list, or dictionary by number; YAML with `names`; or one of TensorFlow's label maps. A
/// class whose number is skipped gets that number as its label. The caller checks the size of the result.
Labels parse_labels(std::string_view text, const KnownClasses& known);

/// Errors name the file.
Labels read_labels(const std::string& path, const KnownClasses& known);

/// The alphabet of a text reader, with one character a line. A space is a character.
Labels parse_characters(std::string_view text);
Labels read_characters(const std::string& path);

/// "0", "1"...
Labels numbers_as_labels(size_t classes);

/// For each label, whether `wanted` names it or its number. Nothing wanted selects all. Fails on a name
/// that selects none.
std::vector<bool> select_classes(const Labels& labels, const std::vector<std::string>& wanted);

}  // namespace sluice
