#include "core/media/descriptions/labels/yaml.hpp"

#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace sluice {
namespace {

template <class Read>
auto read_yaml(std::string_view text, const Read& read) {
  // The parser does not take a lone carriage return for the end of a line.
  std::string lines(text);
  if (lines.find('\n') == std::string::npos) std::ranges::replace(lines, '\r', '\n');
  try {
    return read(YAML::Load(lines));
  } catch (const YAML::Exception& error) {
    fail("line {} is not valid YAML: {}", error.mark.line + 1, error.msg);
  }
}

std::string name_in(const YAML::Node& node) {
  require(node.IsScalar() && !trimmed(node.Scalar()).empty(),
          "line {} holds no name; put a name in quotes if it is null or has a colon", node.Mark().line + 1);
  return std::string(trimmed(node.Scalar()));
}

}  // namespace

Literal parse_yaml_names(std::string_view text) {
  return read_yaml(text, [](const YAML::Node& top) {
    YAML::Node names = top.IsSequence() ? top : YAML::Node();
    std::string count;
    int lists = 0;
    for (auto entry = top.begin(); top.IsMap() && entry != top.end(); ++entry) {
      const std::string key = entry->first.Scalar();
      if (key == "nc") count = entry->second.Scalar();
      if (key != "names" && key != "label_list" && key != "id2label") continue;
      require(++lists == 1, "line {} starts a second list of names", entry->first.Mark().line + 1);
      names.reset(entry->second);
    }
    require((names.IsSequence() || names.IsMap()) && names.size() > 0,
            "this YAML has no list under \"names\"");
    Literal literal;
    for (const auto& item : names) {
      if (names.IsMap()) literal.keys.push_back(name_in(item.first));
      literal.values.push_back(name_in(names.IsMap() ? item.second : static_cast<const YAML::Node&>(item)));
    }
    require(count.empty() || count == std::to_string(literal.values.size()),
            "nc is {}, but there are {} names", count, literal.values.size());
    return literal;
  });
}

std::vector<MetadataEntry> parse_yaml_settings(std::string_view text) {
  return read_yaml(text, [](const YAML::Node& top) {
    constexpr size_t kLongestList = 8;
    require(top.IsMap(), "this YAML has no keys");
    std::vector<MetadataEntry> entries;
    for (const auto& entry : top) {
      if (entry.second.IsScalar()) entries.push_back({entry.first.Scalar(), entry.second.Scalar()});
      if (!entry.second.IsSequence() || entry.second.size() > kLongestList) continue;
      std::vector<std::string> items;
      for (const auto& item : entry.second) items.push_back(item.Scalar());
      entries.push_back({entry.first.Scalar(), "[" + joined(items) + "]"});
    }
    return entries;
  });
}

}  // namespace sluice
