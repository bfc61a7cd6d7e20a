#include "core/media/descriptions/labels/labels.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

#include "core/base/error.hpp"
#include "core/base/file.hpp"
#include "core/base/parse.hpp"
#include "core/base/text.hpp"
#include "core/media/descriptions/labels/label_map.hpp"
#include "core/media/descriptions/labels/label_numbers.hpp"
#include "core/media/descriptions/labels/literal.hpp"
#include "core/media/descriptions/labels/yaml.hpp"

namespace sluice {
namespace {

constexpr uint64_t kMaxBytes = 16 << 20;
/// What a spreadsheet writes for the empty cells that end or fill a row.
constexpr std::string_view kEmptyCells = ",; \t";

using Lines = std::vector<std::string_view>;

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
std::optional<NumberedLabel> as_numbered(std::string_view line) {
  line = line.substr(0, line.find_last_not_of(kEmptyCells) + 1);
  const bool quoted = line.starts_with('"');
  if (quoted) line.remove_prefix(1);
  const auto number = take_number(line);
  if (!number || quoted != line.starts_with('"')) return std::nullopt;
  if (quoted) line.remove_prefix(1);
  std::string_view label = trimmed(line);
  if (label.find_first_of(":,;=") == 0 || label.starts_with(". ")) label = trimmed(label.substr(1));
  if (label.empty() || label.size() == line.size()) return std::nullopt;
  return NumberedLabel{*number, unquoted(label)};
}

Labels from_literal(const Literal& literal, Numbering numbering, const KnownClasses& known) {
  if (literal.keys.empty()) return literal.values;
  std::vector<NumberedLabel> entries;
  for (size_t i = 0; i < literal.keys.size(); ++i) {
    const auto number = as_number(literal.keys[i]);
    if (!number) fail("\"{}\" is not a class number under {}", literal.keys[i], kMaxLabels);
    entries.push_back({*number, literal.values[i]});
  }
  return labels_by_class(std::move(entries), numbering, known);
}

Lines filled_lines(std::string_view text) {
  Lines lines;
  while (!(text = trimmed(text)).empty()) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    require(lines.size() < kMaxLabels, "there are over {} labels", kMaxLabels);
    lines.push_back(trimmed(line));
    text.remove_prefix(line.size());
  }
  return lines;
}

/// The key of a line such as "train: images" or "classes = 80"; empty for any other line.
std::string_view setting_in(std::string_view line) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-";
  const size_t mark = line.find_first_of(":=");
  std::string_view key = trimmed(line.substr(0, mark));
  if (key.size() > 2 && (key[0] == '"' || key[0] == '\'') && key.back() == key[0])
    key = key.substr(1, key.size() - 2);
  if (mark == std::string_view::npos || key.find_first_not_of(kLetters) != std::string_view::npos) return {};
  // "vehicle:car" is a label.
  return line[mark] == '=' || mark + 1 == line.size() || line[mark + 1] == ' ' ? key : std::string_view();
}

bool is_yaml(const Lines& lines) {
  const auto has_names = [](std::string_view line) {
    return (setting_in(line) == "names" || setting_in(line) == "label_list") &&
           line[line.find_first_of(":=")] == ':';
  };
  const auto is_item = [](std::string_view line) { return line.starts_with("- "); };
  const auto may_be_in_list = [&](std::string_view line) {
    return is_item(line) || line.starts_with('#') || line == "---";
  };
  return std::ranges::any_of(lines, has_names) ||
         (std::ranges::any_of(lines, is_item) && std::ranges::all_of(lines, may_be_in_list));
}

/// The cells of one row. A separator in quotes belongs to its label.
Labels cells_of(std::string_view line, char separator) {
  line = line.substr(0, line.find_last_not_of(kEmptyCells) + 1);
  Labels cells;
  while (!line.empty()) {
    const size_t after_quotes = line[0] == '"' ? line.find('"', 1) : 0;
    const size_t end = std::min(
        line.find(separator, after_quotes == std::string_view::npos ? 0 : after_quotes), line.size());
    require(cells.size() < kMaxLabels, "there are over {} labels", kMaxLabels);
    cells.push_back(unquoted(trimmed(line.substr(0, end))));
    line = line.substr(std::min(end + 1, line.size()));
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
  }
  return cells;
}

/// Empty unless the first line is a heading with a column of numbers and one of names.
std::optional<Labels> from_table(const Lines& lines, const KnownClasses& known) {
  const size_t mark = lines.empty() ? std::string_view::npos : lines[0].find_first_of(",;\t");
  if (lines.size() < 2 || mark == std::string_view::npos) return std::nullopt;
  const char separator = lines[0][mark];
  const Labels heading = cells_of(lines[0], separator);
  const auto column_of = [&](std::initializer_list<std::string_view> titles) {
    for (const std::string_view title : titles) {
      for (size_t column = 0; column < heading.size(); ++column) {
        if (equal_ignoring_case(heading[column], title)) return column;
      }
    }
    return heading.size();
  };
  const size_t numbers = column_of({"id", "index", "class_id", "label_id"});
  const size_t names = column_of({"display_name", "name", "class_name", "label", "class"});
  if (std::max(numbers, names) == heading.size()) return std::nullopt;
  std::vector<NumberedLabel> entries;
  for (const std::string_view line : std::span(lines).subspan(1)) {
    const Labels cells = cells_of(line, separator);
    const bool is_whole =
        std::max(numbers, names) < cells.size() && cells.size() <= heading.size() && !cells[names].empty();
    const std::optional<size_t> number = is_whole ? as_number(cells[numbers]) : std::nullopt;
    if (!number) fail("the row \"{}\" does not have a class number and a name under \"{}\"", line, lines[0]);
    entries.push_back({*number, cells[names]});
  }
  return labels_by_class(std::move(entries), Numbering::classes, known);
}

/// Empty unless the lines start with numbers that count the classes. A table may have a heading and comments.
std::optional<Labels> from_numbered_lines(const Lines& lines, const KnownClasses& known) {
  std::vector<NumberedLabel> entries;
  Lines others;
  for (const std::string_view line : lines) {
    if (auto entry = as_numbered(line)) {
      entries.push_back(std::move(*entry));
    } else if (!line.starts_with('#')) {
      others.push_back(line);
    }
  }
  if (entries.size() <= others.size()) return std::nullopt;
  const auto [lowest, highest] = std::ranges::minmax(entries, {}, &NumberedLabel::number);
  const bool counts_up = lowest.number <= 1 && highest.number - lowest.number + 1 == entries.size();
  if (!others.empty()) {
    if (!counts_up || lines.size() == known.count) return std::nullopt;
    const bool is_heading = others.size() == 1 && others[0].data() == lines[0].data() &&
                            others[0].find_first_of(",;\t") != std::string_view::npos;
    require(is_heading, "the line \"{}\" has no class number, though the others have", others[0]);
  }
  const bool ends_at_last_class =
      highest.number + 1 == known.count || (lowest.number == 1 && highest.number == known.count);
  if (!counts_up && !ends_at_last_class && (known.count > 0 || lowest.number > 1)) return std::nullopt;
  return labels_by_class(std::move(entries), Numbering::classes, known);
}

/// Where the number of classes cannot vouch for a list, a file of another kind must not pass for one.
void require_labels(const Lines& lines) {
  const auto is_setting = [](std::string_view line) { return !setting_in(line).empty(); };
  const auto is_markup = [](std::string_view line) {
    return line.starts_with('<') && line.find("</") != std::string_view::npos;
  };
  const auto is_row = [](std::string_view line) { return cells_of(line, ';').size() > 1; };
  const auto first_of_many = [&](const auto& test) {
    const bool many = 4 * std::ranges::count_if(lines, test) > std::ssize(lines);
    return many ? *std::ranges::find_if(lines, test) : std::string_view();
  };
  for (const std::string_view line : {first_of_many(is_setting), first_of_many(is_markup)}) {
    require(line.empty(), "this holds settings, such as \"{}\", and no list of labels", line.substr(0, 80));
  }
  require(
      first_of_many(is_row).empty(),
      "{} lines hold labels between semicolons, as DeepStream lists those of several heads. Give each head a "
      "file with its own line, as labels-file in the model's description",
      std::ranges::count_if(lines, is_row));
}

Labels from_lines(Lines lines, const KnownClasses& known) {
  const auto is_empty = [](std::string_view line) {
    return line.find_first_not_of(kEmptyCells) == std::string_view::npos;
  };
  const auto is_comment = [](std::string_view line) {
    return line.starts_with("# ") || line.starts_with("```");
  };
  // A comma or a semicolon alone may be a label.
  Lines filled = lines;
  std::erase_if(filled, [&](std::string_view line) { return is_empty(line) || is_comment(line); });
  if (lines.size() != known.count) lines = filled;

  if (filled.size() == 1 && known.count != 1) {
    // "0;cat" is one numbered label, but "0;1;2" is a row.
    const char separator = filled[0].find(';') != std::string_view::npos ? ';' : ',';
    Labels cells = cells_of(filled[0], separator);
    const auto gap = std::ranges::find(cells, "");
    require(gap == cells.end(), "label {} of the line is empty", gap - cells.begin() + 1);
    if (cells.size() > 2 || (cells.size() == 2 && (known.count == 2 || !as_number(cells[0])))) return cells;
  }
  if (std::optional<Labels> labels = from_table(filled, known)) return std::move(*labels);
  if (std::optional<Labels> labels = from_numbered_lines(filled, known)) return std::move(*labels);
  if (lines.size() != known.count ||
      std::ranges::all_of(lines, [](std::string_view line) { return std::ranges::count(line, ';') > 1; }))
    require_labels(filled);

  const auto ends_in_empty_cell = [](std::string_view line) {
    return line.size() > 1 && (line.ends_with(';') || line.ends_with(','));
  };
  const bool has_empty_column = std::ranges::all_of(lines, ends_in_empty_cell);
  Labels labels;
  for (const std::string_view line : lines)
    labels.push_back(
        unquoted(has_empty_column ? line.substr(0, line.find_last_not_of(kEmptyCells) + 1) : line));
  return labels;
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

Labels parse_labels(std::string_view text, const KnownClasses& known) {
  text = without_byte_order_mark(text);
  if (is_label_map(text)) return from_literal(parse_label_map(text), Numbering::ids, known);
  const std::string_view start = trimmed(text);
  // YAML takes JSON and Python's dictionaries too.
  const auto has = [&](std::string_view key) { return start.find(key) != std::string_view::npos; };
  if (start.starts_with('{') && (has("\"names\":") || has("'names':") || has("\"id2label\":")))
    return from_literal(parse_yaml_names(text), Numbering::classes, known);
  const std::string_view inside = trimmed(start.substr(start.empty() ? 0 : 1));
  // "[unknown]" is a label, not the start of a list.
  if (start.starts_with('{') || (start.starts_with('[') && inside.find_first_of("'\"") == 0))
    return from_literal(parse_literal(start), Numbering::classes, known);
  const Lines lines = filled_lines(text);
  const bool is_bare_list = start.starts_with('[') && start.ends_with(']') &&
                            start.find(',') != std::string_view::npos && std::ranges::count(start, '[') == 1;
  if (is_bare_list || is_yaml(lines)) return from_literal(parse_yaml_names(text), Numbering::classes, known);
  return from_lines(lines, known);
}

Labels read_labels(const std::string& path, const KnownClasses& known) {
  const std::string text = read_file(path, kMaxBytes);
  return in_context(path, [&] { return parse_labels(text, known); });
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
    // A list of classes is split at commas, so a label such as "Baby cry, infant cry" goes by each of its
    // parts.
    if (!number && select_where([](std::string_view label, std::string_view part) {
          return std::ranges::any_of(split(label, ","),
                                     [&](const std::string& own) { return equal_ignoring_case(own, part); });
        }))
      continue;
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
