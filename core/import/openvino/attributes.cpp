#include <algorithm>
#include <charconv>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/import/openvino/model.hpp"

namespace sluice::openvino {
namespace {

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lowered;
}

template <class T>
T parse_number(std::string_view name, std::string_view text) {
  text = trimmed(text);
  T number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  require(error == std::errc() && end == text.data() + text.size(),
          "the attribute '{}' has '{:.40}' where {} belongs", name, text,
          std::is_integral_v<T> ? "an integer" : "a number");
  return number;
}

}  // namespace

std::string_view Attributes::text(std::string_view name, std::optional<std::string_view> fallback) const {
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  require(fallback.has_value(), "the attribute '{}' is missing", name);
  return *fallback;
}

std::string Attributes::choice(std::string_view name, std::optional<std::string_view> fallback) const {
  return lower_case(text(name, fallback));
}

bool Attributes::flag(std::string_view name, bool fallback) const {
  const std::string value = choice(name, fallback ? "1" : "0");
  const bool set = value == "1" || value == "true";
  require(set || value == "0" || value == "false", "the attribute '{}' must be true or false", name);
  return set;
}

int64_t Attributes::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return fallback && !has(name) ? *fallback : parse_number<int64_t>(name, text(name));
}

double Attributes::real(std::string_view name, std::optional<double> fallback) const {
  return fallback && !has(name) ? *fallback : parse_number<double>(name, text(name));
}

Element Attributes::element(std::string_view name, std::optional<std::string_view> fallback) const {
  return element_named(text(name, fallback));
}

std::vector<std::string> Attributes::words(std::string_view name) const {
  std::vector<std::string> list;
  for (std::string_view rest = trimmed(text(name, "")); !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find(','));
    list.emplace_back(trimmed(word));
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  }
  return list;
}

Ints Attributes::ints(std::string_view name, Ints if_empty) const {
  Ints list;
  for (const std::string& word : words(name)) list.push_back(parse_number<int64_t>(name, word));
  return list.empty() ? std::move(if_empty) : std::move(list);
}

std::vector<float> Attributes::floats(std::string_view name) const {
  std::vector<float> list;
  for (const std::string& word : words(name))
    list.push_back(static_cast<float>(parse_number<double>(name, word)));
  return list;
}

Element element_named(std::string_view name) {
  std::string usual = lower_case(name);
  if (usual.starts_with("fp")) usual.erase(1, 1);
  if (usual == "boolean") usual = "bool";
  if (usual == "u4" || usual == "i4") usual[1] = '8';
  for (uint8_t number = 0; number <= static_cast<uint8_t>(last_value(Element{})); ++number) {
    if (name_of(static_cast<Element>(number)) == usual) return static_cast<Element>(number);
  }
  fail("the element type '{:.40}' is not supported", name);
}

}  // namespace sluice::openvino
