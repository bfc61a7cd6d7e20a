#include "core/media/descriptions/labels/literal.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <locale>

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace sluice {
namespace {

class LiteralParser {
 public:
  explicit LiteralParser(std::string_view text) : rest_(trimmed(text)), size_(rest_.size()) {}

  Literal parse() {
    const bool is_dictionary = accept('{');
    expect(is_dictionary || accept('['), "[ or {");
    const char closing = is_dictionary ? '}' : ']';
    Literal literal;
    while (!accept(closing)) {
      if (is_dictionary) {
        literal.keys.push_back(item());
        expect(accept(':'), "a colon");
      }
      literal.values.push_back(item());
      expect(accept(',') || rest_.starts_with(closing), "a comma");
    }
    expect(rest_.empty(), "the end");
    return literal;
  }

 private:
  void expect(bool found, std::string_view what) const {
    require(found, "expected {} at byte {}", what, size_ - rest_.size() + 1);
  }

  bool accept(char mark) {
    rest_ = trimmed(rest_);
    if (!rest_.starts_with(mark)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view take(size_t count) {
    expect(count <= rest_.size(), "more text");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string item() {
    for (const char quote : {'\'', '"'}) {
      if (accept(quote)) return text_up_to(quote);
    }
    const size_t digits = std::min(rest_.find_first_not_of("0123456789"), rest_.size());
    expect(digits > 0, "a quoted text or a whole number");
    return std::string(take(digits));
  }

  std::string text_up_to(char quote) {
    std::string text;
    for (char next = take(1)[0]; next != quote; next = take(1)[0]) {
      text += next == '\\' ? escape() : std::string(1, next);
    }
    return text;
  }

  std::string escape() {
    switch (const char kind = take(1)[0]) {
      case 'n': return "\n";
      case 'r': return "\r";
      case 't': return "\t";
      case 'x': return utf8(hexadecimal(2));
      case 'u': return utf8(utf16_character());
      case 'U': return utf8(hexadecimal(8));
      default: return {kind};
    }
  }

  char32_t hexadecimal(size_t digits) {
    const std::string_view text = take(digits);
    uint32_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, 16);
    expect(error == std::errc{} && end == text.data() + digits, "hexadecimal digits");
    return value;
  }

  /// JSON writes a character past U+FFFF as two escapes.
  char32_t utf16_character() {
    const char32_t first = hexadecimal(4);
    if (first < 0xD800 || first > 0xDFFF) return first;
    const char32_t second = first < 0xDC00 && take(2) == "\\u" ? hexadecimal(4) : 0;
    expect(second >= 0xDC00 && second <= 0xDFFF, "a whole surrogate pair");
    return 0x10000 + ((first - 0xD800) << 10U) + (second - 0xDC00);
  }

  [[nodiscard]] std::string utf8(char32_t character) const {
    using Converter = std::codecvt<char32_t, char8_t, std::mbstate_t>;
    std::mbstate_t state{};
    std::array<char8_t, 4> units{};
    const char32_t* read = nullptr;
    char8_t* written = nullptr;
    const auto result =
        std::use_facet<Converter>(std::locale::classic())
            .out(state, &character, &character + 1, read, units.begin(), units.end(), written);
    expect(result == Converter::ok, "a Unicode character");
    return {units.data(), written};
  }

  std::string_view rest_;
  size_t size_;
};

}  // namespace

Literal parse_literal(std::string_view text) { return LiteralParser(text).parse(); }

}  // namespace sluice
