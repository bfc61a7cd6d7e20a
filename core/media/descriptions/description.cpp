#include "core/media/descriptions/description.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <sstream>

#include "core/base/file.hpp"
#include "core/media/descriptions/toml_text.hpp"

namespace sluice {
namespace {

constexpr uint64_t kMaxBytes = 4 << 20;
constexpr size_t kMaxKeys = 1000;

double number_of(const toml::node& node) {
  const double number = node.is_number() ? node.value_or(double{NAN}) : double{NAN};
  require(std::isfinite(number), "expected a text, a finite number, or a list of one of the two");
  return number;
}

Description::Value value_of(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  const toml::array* list = node.as_array();
  if (list == nullptr) return number_of(node);
  if (list->is_homogeneous(toml::node_type::string)) {
    Description::Texts texts;
    for (const toml::node& item : *list) texts.push_back(item.as_string()->get());
    return texts;
  }
  Description::Numbers numbers;
  for (const toml::node& item : *list) numbers.push_back(number_of(item));
  return numbers;
}

std::string spelled(double number) { return fmt::format("{}", number); }

std::string spelled(const std::string& text) {
  std::ostringstream stream;
  const toml::value<std::string> value(text);
  stream << toml::toml_formatter(value, toml::format_flags::allow_unicode_strings);
  return stream.str();
}

template <class T>
std::string spelled(const std::vector<T>& items) {
  constexpr size_t kLineLength = 90;
  std::string text = "[";
  size_t line_start = 0;
  for (const T& item : items) {
    if (&item != items.data()) {
      const bool is_full = text.size() - line_start > kLineLength;
      if (is_full) line_start = text.size();
      text += is_full ? ",\n  " : ", ";
    }
    text += spelled(item);
  }
  return text + "]";
}

std::string spelled_value(const Description::Value& value) {
  return std::visit([](const auto& held) { return spelled(held); }, value);
}

/// "input" for "input.width"; empty for a key outside any table.
std::string_view table_of(std::string_view key) {
  return key.substr(0, key.rfind('.') == std::string_view::npos ? 0 : key.rfind('.'));
}

std::string_view name_in_table(std::string_view key) { return key.substr(key.rfind('.') + 1); }

/// In quotes unless TOML allows it bare.
std::string spelled_name(std::string_view name) {
  const auto is_bare = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_'; };
  return std::all_of(name.begin(), name.end(), is_bare) ? std::string(name) : spelled(std::string(name));
}

void add_once(Description::Texts& list, std::string_view item) {
  if (std::find(list.begin(), list.end(), item) == list.end()) list.emplace_back(item);
}

bool is_one_of(std::string_view key, std::string_view table, std::span<const std::string_view> names) {
  return table_of(key) == table && std::ranges::count(names, name_in_table(key)) > 0;
}

}  // namespace

Description Description::parse(std::string_view toml, const std::string& origin) {
  Description description;
  const auto add = [&](const std::string& key, const toml::node& node) {
    require(description.entries_.size() < kMaxKeys, "{} has over {} keys", origin, kMaxKeys);
    const std::string place = fmt::format("{}:{}", origin, node.source().begin.line);
    Value value = in_context(place + ": " + key, [&] { return value_of(node); });
    description.entries_.push_back({key, std::move(value), place, true});
  };
  const auto add_table = [&](const auto& self, const toml::table& table, const std::string& prefix) -> void {
    for (const auto& [name, node] : table) {
      require(!name.empty() && name.str().find('.') == std::string_view::npos,
              "{}:{}: the name \"{}\" is empty or has a dot", origin, node.source().begin.line, name.str());
      const std::string key = prefix + std::string(name.str());
      if (node.is_table() && table_of(key).find('.') == std::string_view::npos) {
        self(self, *node.as_table(), key + ".");
      } else {
        add(key, node);
      }
    }
  };
  add_table(add_table, parse_toml(toml, origin), "");
  return description;
}

Description Description::read(const std::string& path) { return parse(read_file(path, kMaxBytes), path); }

void Description::suggest(std::string_view key, Value value, const std::string& origin) {
  entries_.push_back({std::string(key), std::move(value), origin});
}

void Description::suggest(const Description& other) {
  for (const Entry& entry : other.entries_) suggest(entry.key, entry.value, entry.origin);
}

void Description::impose(std::string_view key, Value value, const std::string& origin) {
  entries_.insert(entries_.begin(), {std::string(key), std::move(value), origin, true});
}

const Description::Entry* Description::find(std::string_view key) const {
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  return found != entries_.end() ? &*found : nullptr;
}

bool Description::states(std::string_view key) const { return has(key) && find(key)->stated; }

Description::Texts Description::tables() const {
  Texts tables;
  for (const Entry& entry : entries_) add_once(tables, table_of(entry.key));
  return tables;
}

Description::Texts Description::names_in(std::string_view table) const {
  Texts names;
  for (const Entry& entry : entries_) {
    if (table_of(entry.key) == table) add_once(names, name_in_table(entry.key));
  }
  return names;
}

void Description::allow_only(std::string_view table, std::span<const std::string_view> names) const {
  for (const Entry& entry : entries_) {
    if (!entry.stated || table_of(entry.key) != table || is_one_of(entry.key, table, names)) continue;
    refuse(entry.key, fmt::format("is unknown; {} has {}",
                                  table.empty() ? "the top of the file" : fmt::format("[{}]", table),
                                  joined(Texts(names.begin(), names.end()))));
  }
}

void Description::refuse(std::string_view key, std::string_view problem) const {
  if (has(key)) fail("{}: {} {}", origin(key), key, problem);
  fail("{} {}", key, problem);
}

Description Description::only(std::string_view table, std::span<const std::string_view> names) const {
  Description copy;
  for (const Entry& entry : entries_) {
    if (is_one_of(entry.key, table, names)) copy.entries_.push_back(entry);
  }
  return copy;
}

void Description::adopt(const Description& copy, std::string_view table,
                        std::span<const std::string_view> names) {
  for (const Entry& entry : copy.in_force_) {
    if (is_one_of(entry.key, table, names)) take(entry.key, entry.value);
  }
}

Description::Value Description::take(std::string_view key, const Value& fallback) {
  const Entry* entry = find(key);
  if (entry == nullptr) defaults_taken_.push_back(fmt::format("{} = {}", key, spelled_value(fallback)));
  settle(key, entry != nullptr ? entry->value : fallback);
  return entry != nullptr ? entry->value : fallback;
}

std::string Description::text(std::string_view key, const std::string& fallback) {
  const Value value = take(key, fallback);
  if (!std::holds_alternative<std::string>(value)) refuse(key, "must be a text in quotes");
  return std::get<std::string>(value);
}

Description::Texts Description::texts(std::string_view key, const Texts& fallback) {
  const Value value = take(key, fallback);
  if (!std::holds_alternative<Texts>(value)) refuse(key, R"(must be a list of texts, such as ["a", "b"])");
  return std::get<Texts>(value);
}

double Description::number(std::string_view key, double fallback, double least, double most) {
  const Value value = take(key, fallback);
  const double* held = std::get_if<double>(&value);
  if (held == nullptr || *held < least || *held > most) {
    refuse(key, fmt::format("must be a number from {} to {}, not {}", least, most, spelled_value(value)));
  }
  return *held;
}

int Description::integer(std::string_view key, int fallback, int least, int most) {
  const double value = number(key, fallback, least, most);
  if (value != std::floor(value)) refuse(key, fmt::format("must be a whole number, not {}", value));
  return static_cast<int>(value);
}

std::vector<size_t> Description::whole_numbers(std::string_view key) {
  std::vector<size_t> whole;
  for (const double number : numbers(key, {})) {
    if (!(number >= 0 && number < 1e6) || number != std::floor(number))
      refuse(key, "must be whole numbers, from 0");
    whole.push_back(static_cast<size_t>(number));
  }
  return whole;
}

Description::Numbers Description::numbers(std::string_view key, const Numbers& fallback) {
  const Value value = take(key, fallback.size() == 1 ? Value(fallback[0]) : Value(fallback));
  if (const double* one = std::get_if<double>(&value)) return {*one};
  const Numbers* list = std::get_if<Numbers>(&value);
  if (list == nullptr || list->empty()) refuse(key, "must be numbers, not " + spelled_value(value));
  return *list;
}

size_t Description::choice(std::string_view key, std::span<const std::string_view> names, size_t fallback) {
  const std::string value = text(key, std::string(names[fallback]));
  for (size_t i = 0; i < names.size(); ++i) {
    if (equal_ignoring_case(names[i], trimmed(value))) return i;
  }
  refuse(key,
         fmt::format("must be one of {}, not {}", joined(Texts(names.begin(), names.end())), spelled(value)));
}

void Description::settle(std::string_view key, Value value) {
  std::erase_if(in_force_, [&](const Entry& entry) { return entry.key == key; });
  in_force_.push_back({std::string(key), std::move(value)});
}

bool Description::was_read(std::string_view key) const {
  return std::ranges::find(in_force_, key, &Entry::key) != in_force_.end();
}

std::string Description::to_toml() const {
  Texts tables;
  for (const Entry& entry : in_force_) add_once(tables, table_of(entry.key));
  Texts sections;
  for (const std::string& table : tables) {
    std::string& section = sections.emplace_back(
        fmt::format("[{}{}]\n", table.substr(0, table.find('.') + 1), spelled_name(name_in_table(table))));
    for (const Entry& entry : in_force_) {
      if (table_of(entry.key) != table) continue;
      section += fmt::format("{} = {}\n", spelled_name(name_in_table(entry.key)), spelled_value(entry.value));
    }
  }
  return joined(sections, "\n");
}

}  // namespace sluice
