#include "core/media/labels.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "core/media/literal.hpp"
#include "core/media/text.hpp"

namespace sluice {
namespace {

constexpr uint64_t kMaxBytes = 16 << 20;
/// What a spreadsheet writes for the empty cells that end or fill a row.
constexpr std::string_view kEmptyCells = ",; \t";

struct Numbered {
  size_t number = 0;
  std::string label;
};

/// Removes a leading class number from `text`.
std::optional<size_t> take_number(std::string_view& text) {
  size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || number >= kMaxLabels) return std::nullopt;
  text.remove_prefix(static_cast<size_t>(end - text.data()));
  return number;
}

std::optional<size_t> as_number(std::string_view text) {
  const auto number = take_number(text);
  return text.empty() ? number : std::nullopt;
}

/// Spreadsheets and YAML put quotes around a name that holds a comma.
std::string unquoted(std::string_view text) {
  const bool quoted =
      text.size() > 2 && (text[0] == '"' || text[0] == '\'') && text.find(text[0], 1) == text.size() - 1;
  return std::string(quoted ? text.substr(1, text.size() - 2) : text);
}

/// "3 cat", "3: cat", "3,cat", "3. cat" and the like, but not "3.5mm jack".
std::optional<Numbered> as_numbered(std::string_view line) {
  line = line.substr(0, line.find_last_not_of(kEmptyCells) + 1);
  const bool quoted = line.starts_with('"');
  if (quoted) line.remove_prefix(1);
  const auto number = take_number(line);
  if (!number || quoted != line.starts_with('"')) return std::nullopt;
  if (quoted) line.remove_prefix(1);
  std::string_view label = trimmed(line);
  if (label.find_first_of(":,;=") == 0 || label.starts_with(". ")) label = trimmed(label.substr(1));
  if (label.empty() || label.size() == line.size()) return std::nullopt;
  return Numbered{*number, unquoted(label)};
}

Labels by_number(const std::vector<Numbered>& entries, size_t first) {
  size_t end = first;
  for (const Numbered& entry : entries) end = std::max(end, entry.number + 1);
  Labels labels = numbers_as_labels(end - first);
  std::vector<bool> seen(end);
  for (const auto& [number, label] : entries) {
    require(!seen[number], "class {} has two labels", number);
    seen[number] = true;
    labels[number - first] = label;
  }
  return labels;
}

Labels from_literal(const Literal& literal) {
  if (literal.keys.empty()) return literal.values;
  std::vector<Numbered> entries;
  for (size_t i = 0; i < literal.keys.size(); ++i) {
    const auto number = as_number(literal.keys[i]);
    if (!number) fail("\"{}\" is not a class number under {}", literal.keys[i], kMaxLabels);
    entries.push_back({*number, literal.values[i]});
  }
  return by_number(entries, 0);
}

std::vector<std::string_view> filled_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!(text = trimmed(text)).empty()) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    require(lines.size() < kMaxLabels, "there are over {} labels", kMaxLabels);
    lines.push_back(trimmed(line));
    text.remove_prefix(line.size());
  }
  return lines;
}

Labels from_lines(const std::vector<std::string_view>& lines, size_t classes) {
  Labels plain;
  std::vector<Numbered> entries;
  size_t lowest = kMaxLabels;
  size_t highest = 0;
  bool all_numbered = true;
  for (const std::string_view line : lines) {
    plain.push_back(unquoted(line));
    if (auto entry = as_numbered(line)) {
      lowest = std::min(lowest, entry->number);
      highest = std::max(highest, entry->number);
      entries.push_back(std::move(*entry));
    } else if (line.find_first_not_of(kEmptyCells) != std::string_view::npos) {
      all_numbered = false;
    }
  }
  if (!all_numbered || entries.empty()) return plain;
  if (highest + 1 == classes || (classes == 0 && lowest <= 1)) return by_number(entries, 0);
  const bool counts_up = lowest <= 1 && highest - lowest + 1 == entries.size();
  return counts_up ? by_number(entries, lowest) : plain;
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  require(is_utf8(text) && text.find('\0') == std::string_view::npos,
          "the labels are not UTF-8 text: save them as UTF-8");
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  return text;
}

}  // namespace

Labels parse_characters(std::string_view text) {
  text = without_byte_order_mark(text);
  Labels characters;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    require(characters.size() < kMaxLabels, "there are over {} characters", kMaxLabels);
    if (!line.empty()) characters.emplace_back(trimmed(line).empty() ? " " : trimmed(line));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return characters;
}

Labels read_characters(const std::string& path) {
  const std::string text = read_file(path, kMaxBytes);
  return in_context(path, [&] { return parse_characters(text); });
}

Labels parse_labels(std::string_view text, size_t classes) {
  text = trimmed(without_byte_order_mark(text));
  const std::string_view inside = trimmed(text.substr(text.empty() ? 0 : 1));
  // "[unknown]" is a label, not the start of a list.
  const bool is_literal =
      text.starts_with('{') || (text.starts_with('[') && inside.find_first_of("'\"") == 0);
  return is_literal ? from_literal(parse_literal(text)) : from_lines(filled_lines(text), classes);
}

Labels read_labels(const std::string& path, size_t classes) {
  const std::string text = read_file(path, kMaxBytes);
  return in_context(path, [&] { return parse_labels(text, classes); });
}

Labels numbers_as_labels(size_t classes) {
  Labels labels(classes);
  for (size_t i = 0; i < classes; ++i) labels[i] = std::to_string(i);
  return labels;
}

std::vector<bool> select_classes(const Labels& labels, const std::vector<std::string>& wanted) {
  std::vector<bool> selected(labels.size(), wanted.empty());
  for (const std::string& entry : wanted) {
    const std::string_view name = trimmed(entry);
    const auto select_where = [&](bool (*same)(std::string_view, std::string_view)) {
      bool found = false;
      for (size_t i = 0; i < labels.size(); ++i) {
        if (same(labels[i], name)) selected[i] = found = true;
      }
      return found;
    };
    if (select_where([](std::string_view a, std::string_view b) { return a == b; })) continue;
    if (select_where(equal_ignoring_case)) continue;
    const auto number = as_number(name);
    if (!number || *number >= labels.size()) {
      constexpr size_t kMostShown = 100;
      fail("the model has no class \"{}\"; its {} classes are {}{}", name, labels.size(),
           joined(std::span(labels).first(std::min(labels.size(), kMostShown))),
           labels.size() > kMostShown ? "..." : "");
    }
    selected[*number] = true;
  }
  return selected;
}

}  // namespace sluice
