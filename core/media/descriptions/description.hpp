#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/base/error.hpp"

namespace sluice {

/// A description is well formed, but is not of this model.
class Misfit : public Error {
 public:
  using Error::Error;
};

/// The keys of a model description, such as "input.resize", each with the place where it was written.
/// It knows no key's meaning: readers say what they expect, and are remembered for `to_toml`.
class Description {
 public:
  using Numbers = std::vector<double>;
  using Texts = std::vector<std::string>;
  using Value = std::variant<double, std::string, Numbers, Texts>;

  /// A lone number as itself, which keys of one number need; any others as a list.
  static Value number_or_list(const Numbers& values) {
    return values.size() == 1 ? Value(values[0]) : values;
  }

  /// `origin` names the text in messages.
  static Description parse(std::string_view toml, const std::string& origin);
  static Description read(const std::string& path);

  /// Offers a value from a source of lower rank than those already here.
  void suggest(std::string_view key, Value value, const std::string& origin);
  void suggest(const Description& other);
  /// States a value that outranks all those already here.
  void impose(std::string_view key, Value value, const std::string& origin);

  [[nodiscard]] bool has(std::string_view key) const { return find(key) != nullptr; }
  /// The key is from this description's own text, not suggested.
  [[nodiscard]] bool states(std::string_view key) const;
  /// The file, with the line, or other source of a key that is present.
  [[nodiscard]] const std::string& origin(std::string_view key) const { return find(key)->origin; }
  [[nodiscard]] bool is_text(std::string_view key) const {
    return has(key) && std::holds_alternative<std::string>(find(key)->value);
  }
  /// Those that hold a key, such as "input" and "classify.colour"; "" for the top of the file.
  [[nodiscard]] Texts tables() const;
  /// Of the keys directly in a table.
  [[nodiscard]] Texts names_in(std::string_view table) const;
  /// Fails on the first key stated in the table whose name is not one of these.
  void allow_only(std::string_view table, std::span<const std::string_view> names) const;
  /// Fails with the key's origin, the key and `problem`.
  [[noreturn]] void refuse(std::string_view key, std::string_view problem) const;

  /// A copy of just these keys of a table, none of them read yet.
  [[nodiscard]] Description only(std::string_view table, std::span<const std::string_view> names) const;
  /// Counts those of these keys as read that were read from `copy`, which `only` gave.
  void adopt(const Description& copy, std::string_view table, std::span<const std::string_view> names);

  // Each reader gives its fallback for an absent key, and refuses a value of the wrong kind.
  std::string text(std::string_view key, const std::string& fallback);
  Texts texts(std::string_view key, const Texts& fallback = {});
  double number(std::string_view key, double fallback, double least, double most);
  int integer(std::string_view key, int fallback, int least, int most);
  /// One number counts as a list of one.
  Numbers numbers(std::string_view key, const Numbers& fallback);
  std::vector<size_t> whole_numbers(std::string_view key);
  /// The position of the value among `names`, in any letter case.
  size_t choice(std::string_view key, std::span<const std::string_view> names, size_t fallback);
  /// `names` are in the order of the enumeration.
  template <class Enum>
  Enum choice(std::string_view key, std::initializer_list<std::string_view> names, Enum fallback) {
    return static_cast<Enum>(choice(key, std::span(names), static_cast<size_t>(fallback)));
  }
  /// A choice of two words: whether the value is `yes`.
  bool flag(std::string_view key, std::string_view no, std::string_view yes, bool fallback = false) {
    return choice(key, {no, yes}, fallback);
  }

  /// Sets what `to_toml` shows for a key whose value was worked out.
  void settle(std::string_view key, Value value);
  [[nodiscard]] bool was_read(std::string_view key) const;
  /// The values that were read or settled.
  [[nodiscard]] std::string to_toml() const;
  /// "key = value" for each reader that gave its fallback.
  [[nodiscard]] const Texts& defaults_taken() const { return defaults_taken_; }

 private:
  struct Entry {
    std::string key;
    Value value;
    std::string origin;
    bool stated = false;
  };

  [[nodiscard]] const Entry* find(std::string_view key) const;
  Value take(std::string_view key, const Value& fallback);

  std::vector<Entry> entries_;  // of two with one key, the first counts
  std::vector<Entry> in_force_;
  Texts defaults_taken_;
};

}  // namespace sluice
