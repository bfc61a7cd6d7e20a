// Protobuf's text format, as far as label maps use it. The lite runtime, which Sluice links, has no reader of
// it.

#include "core/media/descriptions/labels/label_map.hpp"

#include <algorithm>
#include <charconv>
#include <map>

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace sluice {
namespace {

class LabelMapParser {
 public:
  explicit LabelMapParser(std::string_view text) : text_(text), rest_(text) {}

  bool starts_item() {
    if (word() != "item") return false;
    accept(":");
    return accept("{<");
  }

  Literal parse() {
    Literal map;
    while (!at_end()) {
      expect(starts_item(), "item {");
      std::map<std::string, std::string, std::less<>> fields = item();
      const std::string& name = fields[fields.contains("display_name") ? "display_name" : "name"];
      expect(fields.contains("id") && !trimmed(name).empty(), "an id and a name in the item that ends here");
      expect(is_utf8(name), "a name in UTF-8");
      map.keys.push_back(fields["id"]);
      map.values.emplace_back(trimmed(name));
      accept(",;");
    }
    return map;
  }

 private:
  void expect(bool found, std::string_view what) const {
    if (found) return;
    fail("expected {} on line {}", what,
         std::ranges::count(text_.substr(0, text_.size() - rest_.size()), '\n') + 1);
  }

  /// Passes over spaces and comments.
  bool at_end() {
    while (true) {
      rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
      if (!rest_.starts_with('#')) return rest_.empty();
      rest_.remove_prefix(std::min(rest_.find_first_of("\r\n"), rest_.size()));
    }
  }

  /// Takes any one of `marks`.
  bool accept(std::string_view marks) {
    if (at_end() || marks.find(rest_[0]) == std::string_view::npos) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view word() {
    if (at_end()) return {};
    const std::string_view found = rest_.substr(0, rest_.find_first_of(" \t\r\n:,;{}<>[]#'\""));
    rest_.remove_prefix(found.size());
    return found;
  }

  /// Its own fields, without those of the messages in it, such as keypoints.
  std::map<std::string, std::string, std::less<>> item() {
    std::map<std::string, std::string, std::less<>> fields;
    for (int depth = 1; depth > 0;) {
      if (accept(",;")) continue;
      if (accept("}>")) {
        --depth;
        continue;
      }
      const std::string_view key = word();
      expect(!key.empty() && key != "item", "a field or }");
      accept(":");
      if (accept("{<")) {
        ++depth;
      } else if (accept("[")) {
        while (!accept("]")) expect(accept(",") || !word().empty(), "]");
      } else if (std::string text = value(); depth == 1 && (key == "id" || key.ends_with("name"))) {
        expect(fields.emplace(key, std::move(text)).second, fmt::format("one {} in an item, not two,", key));
      }
    }
    return fields;
  }

  std::string value() {
    if (at_end() || (rest_[0] != '"' && rest_[0] != '\'')) {
      const std::string_view bare = word();
      expect(!bare.empty(), "a value");
      return std::string(bare);
    }
    std::string text;
    const char quote = take();
    for (char next = take(); next != quote; next = take()) text += next == '\\' ? escape() : next;
    return text;
  }

  /// The next byte of a text in quotes.
  char take() {
    expect(!rest_.empty() && rest_[0] != '\n', "a closing quote");
    const char next = rest_[0];
    rest_.remove_prefix(1);
    return next;
  }

  /// Protobuf writes each byte of a letter beyond ASCII in octal.
  char escape() {
    const bool is_hexadecimal = rest_.starts_with('x');
    const std::string_view digits = is_hexadecimal ? rest_.substr(1, 2) : rest_.substr(0, 3);
    uint8_t byte = 0;
    const auto [end, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), byte, is_hexadecimal ? 16 : 8);
    if (error == std::errc{}) {
      rest_.remove_prefix(static_cast<size_t>(end - rest_.data()));
      return static_cast<char>(byte);
    }
    const char next = take();
    expect(std::string_view("\\'\"?").find(next) != std::string_view::npos,
           "a quote, a backslash or a byte after the backslash");
    return next;
  }

  std::string_view text_;
  std::string_view rest_;
};

}  // namespace

bool is_label_map(std::string_view text) { return LabelMapParser(text).starts_item(); }

Literal parse_label_map(std::string_view text) { return LabelMapParser(text).parse(); }

}  // namespace sluice
