#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/import/source.hpp"
#include "core/media/descriptions/description.hpp"
#include "core/media/descriptions/hints.hpp"
#include "core/media/descriptions/labels/labels.hpp"

namespace sluice {

/// The keys and values that came with a model, or that the file at `path` holds.
struct Metadata {
  const std::vector<MetadataEntry>& entries;
  const std::string& path;

  /// Empty if the key is absent.
  [[nodiscard]] std::string text(std::string_view key) const;
  /// Names the key and the file, for messages.
  [[nodiscard]] std::string origin(std::string_view key) const;
  /// From "cat dog".
  [[nodiscard]] Description::Texts words(std::string_view key, std::string_view separators = " ") const;
  /// From "[640, 480]" or "123.6 116.3".
  [[nodiscard]] Description::Numbers numbers(std::string_view key) const;
  /// For `Hints::labels`: parses the key's text when it is called. Null if the key is absent.
  [[nodiscard]] decltype(Hints::labels) labels(std::string_view key, Labels (*parse)(std::string_view)) const;
};

}  // namespace sluice
