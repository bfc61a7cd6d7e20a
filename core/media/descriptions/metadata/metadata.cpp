#include "core/media/descriptions/metadata/metadata.hpp"

#include <algorithm>
#include <optional>

#include "core/base/error.hpp"
#include "core/base/parse.hpp"

namespace sluice {

std::string Metadata::text(std::string_view key) const {
  const auto found = std::ranges::find(entries, key, &MetadataEntry::key);
  return found != entries.end() ? found->value : "";
}

std::string Metadata::origin(std::string_view key) const {
  return fmt::format("the metadata \"{}\" of {}", key, path);
}

Description::Texts Metadata::words(std::string_view key, std::string_view separators) const {
  const std::string list = text(key);
  const auto is_separator = [&](char letter) { return separators.find(letter) != std::string_view::npos; };
  require(std::ranges::count_if(list, is_separator) < kMaxLabels,
          "the model's metadata has a list of over {} items", kMaxLabels);
  return split(list, separators);
}

Description::Numbers Metadata::numbers(std::string_view key) const {
  Description::Numbers values;
  for (const std::string& word : words(key, " ,[]()")) {
    const std::optional<double> value = parse_number<double>(word);
    if (!value) fail("{} is not a list of numbers", origin(key));
    values.push_back(*value);
  }
  return values;
}

decltype(Hints::labels) Metadata::labels(std::string_view key, Labels (*parse)(std::string_view)) const {
  if (text(key).empty()) return nullptr;
  return [parse, list = text(key), from = origin(key)] {
    return LabelSource::Found{in_context(from, [&] { return parse(list); }), from};
  };
}

}  // namespace sluice
