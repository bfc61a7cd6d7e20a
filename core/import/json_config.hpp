#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sluice {

/// A JSON object of settings, such as Hugging Face's config.json. A null counts as absent. Each reader gives
/// its fallback for an absent key, and fails, naming the file and the key, on a value of the wrong kind.
class JsonConfig {
 public:
  /// One with no keys.
  JsonConfig() = default;
  /// `name` is the file's, for messages.
  JsonConfig(std::string_view text, const std::string& name);

  /// With the keys of `defaults` wherever this has none.
  [[nodiscard]] JsonConfig over(const JsonConfig& defaults) const;

  [[nodiscard]] std::vector<std::string> keys() const;
  [[nodiscard]] bool empty() const { return keys().empty(); }
  [[nodiscard]] bool has(std::string_view key) const { return find(key).value != nullptr; }
  [[nodiscard]] bool is_object(std::string_view key) const;

  [[nodiscard]] JsonConfig object(std::string_view key) const;
  [[nodiscard]] bool flag(std::string_view key, bool fallback = false) const;
  [[nodiscard]] std::string text(std::string_view key, const std::string& fallback = "") const;
  [[nodiscard]] std::vector<std::string> texts(std::string_view key) const;
  [[nodiscard]] double number(std::string_view key, double fallback) const;
  /// One number counts as a list of one.
  [[nodiscard]] std::vector<double> numbers(std::string_view key,
                                            const std::vector<double>& fallback = {}) const;
  /// A whole number from 1 to kMaxCount.
  [[nodiscard]] int64_t count(std::string_view key, int64_t fallback = 0) const;
  /// One counts as a list of one.
  [[nodiscard]] std::vector<int64_t> counts(std::string_view key) const;

  /// Fails with the file, the key and `problem`.
  [[noreturn]] void refuse(std::string_view key, std::string_view problem) const;

  static constexpr int64_t kMaxCount = 1 << 20;

 private:
  struct Place {
    std::shared_ptr<const nlohmann::json> value;
    std::string name;  ///< "config.json: size."
  };

  [[nodiscard]] Place find(std::string_view key) const;

  std::vector<Place> objects_;  // the first that has a key gives it
};

}  // namespace sluice
