#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sluice {

/// A flat list or dictionary of strings and whole numbers, all held as text.
struct Literal {
  std::vector<std::string> keys;  ///< empty for a list
  std::vector<std::string> values;
};

/// Reads what Python's `repr` or `json.dumps` writes, which is how exporters fill a model's metadata.
Literal parse_literal(std::string_view text);

}  // namespace sluice
