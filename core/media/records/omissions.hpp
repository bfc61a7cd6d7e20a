#pragma once

#include <string>
#include <vector>

namespace sluice {

/// The keys that a user wants left out of records.
class Omissions {
 public:
  /// `list` has keys of records or of their objects, or such as "attributes.embedding", with commas between.
  /// Fails on any other, since a misspelt one would send what was to be kept back.
  explicit Omissions(const std::string& list = {});

  [[nodiscard]] bool empty() const { return keys_.empty(); }
  /// Takes and gives a record's line.
  [[nodiscard]] std::string apply(std::string_view line) const;

 private:
  std::vector<std::string> keys_;
};

}  // namespace sluice
