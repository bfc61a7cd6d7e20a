#include "pipelines/run/table_reader.hpp"

#include <cmath>
#include <set>

#include "pipelines/library/properties.hpp"

namespace sluice::run {
namespace {

std::string dashed(std::string_view key) {
  std::string name(key);
  std::ranges::replace(name, '_', '-');
  return name;
}

TextKind kind_of(const GParamSpec* spec) {
  const std::string_view name = spec->name;
  if (!G_IS_PARAM_SPEC_STRING(spec) || name == "device") return TextKind::open;
  return name.ends_with("uri") ? TextKind::address : TextKind::secret;
}

/// 0 for a plain value, 1 for a list of them, and so on.
size_t depth_of(const toml::node& node) {
  if (!node.is_array()) return 0;
  return 1 + (node.as_array()->empty() ? 0 : depth_of(node.as_array()->front()));
}

}  // namespace

toml::node* TableReader::find(toml::table& table, std::string_view name) {
  for (auto&& [key, node] : table) {
    if (dashed(key) == name) return &node;
  }
  return nullptr;
}

std::string TableReader::place(const toml::node& node) const {
  return fmt::format("{}:{}", file_, node.source().begin.line);
}

void TableReader::refuse(const toml::node& node, const std::string& problem) const {
  fail(Cause::bad_setting, "{}: {}", place(node), problem);
}

void TableReader::allow(const toml::table& table, std::string_view owner, const Keys& keys) const {
  std::set<std::string> seen;
  for (const auto& [key, node] : table) {
    if (std::ranges::count(keys, dashed(key)) == 0)
      refuse(node, fmt::format("'{}' is unknown; {} takes {}", key.str(), owner, joined(keys)));
    if (!seen.insert(dashed(key)).second) refuse(node, fmt::format("{} is set twice", dashed(key)));
  }
}

std::vector<toml::table*> TableReader::tables(toml::table& parent, const std::string& header,
                                              size_t most) const {
  std::vector<toml::table*> list;
  toml::node* node = parent.get(header.substr(header.find('.') + 1));
  if (node == nullptr) return list;
  const std::string form = fmt::format("write [[{}]], with double brackets", header);
  if (!node->is_array()) refuse(*node, form);
  for (toml::node& item : *node->as_array()) {
    if (!item.is_table()) refuse(item, form);
    if (list.size() == most) refuse(item, fmt::format("there are over {} of [[{}]]", most, header));
    list.push_back(item.as_table());
  }
  return list;
}

std::string TableReader::literal(const toml::node& node, std::string_view key) const {
  if (!node.is_string()) refuse(node, fmt::format("{} must be a text in quotes", key));
  const std::string& value = node.as_string()->get();
  if (value.find('\0') != std::string::npos) refuse(node, fmt::format("{} holds a null character", key));
  return value;
}

std::string TableReader::text(const toml::node& node, std::string_view key, TextKind kind) const {
  const std::string given = literal(node, key);
  return in_context(place(node), [&] { return with_secrets(given, kind); });
}

double TableReader::number(toml::table& table, std::string_view key, double least, double most,
                           double usual) const {
  const toml::node* node = find(table, key);
  if (node == nullptr) return usual;
  const double value = node->is_number() ? node->value_or(double{NAN}) : double{NAN};
  if (!(value >= least && value <= most))
    refuse(*node, fmt::format("{} must be a number from {} to {}", key, least, most));
  return value;
}

bool TableReader::is_on(const toml::table& table, std::string_view key) const {
  const toml::node* node = table.get(key);
  if (node != nullptr && !node->is_boolean()) refuse(*node, fmt::format("{} must be true or false", key));
  return node == nullptr || node->as_boolean()->get();
}

std::string TableReader::property_text(const toml::node& node, const GParamSpec* spec) const {
  if (node.is_boolean()) return fmt::format("{}", node.as_boolean()->get());
  if (node.is_integer()) return fmt::format("{}", node.as_integer()->get());
  if (node.is_floating_point()) return fmt::format("{}", node.as_floating_point()->get());
  if (node.is_array()) return list_text(*node.as_array(), spec);
  if (node.is_table() && std::string_view(spec->name) == "class-thresholds")
    return pairs_text(*node.as_table(), spec);
  return text(node, spec->name, kind_of(spec));
}

std::string TableReader::list_text(const toml::array& list, const GParamSpec* spec) const {
  const bool polygons = std::string_view(spec->name) == "ignore";
  const size_t depth = depth_of(list);
  Keys items;
  for (const toml::node& item : list) {
    if (depth_of(item) + 1 != depth || depth > (polygons ? 3 : 1)) {
      refuse(item, polygons ? "ignore must be a list of polygons, such as [[[0, 0], [90, 0], [90, 40]]]"
                            : fmt::format("{} cannot take a list of lists", spec->name));
    }
    items.push_back(property_text(item, spec));
  }
  const bool of_polygons = depth == 3 || (polygons && list.is_homogeneous(toml::node_type::string));
  return joined(items, of_polygons ? "; " : depth == 2 ? " " : ",");
}

std::string TableReader::pairs_text(const toml::table& table, const GParamSpec* spec) const {
  Keys pairs;
  for (const auto& [label, value] : table) {
    if (value.is_array() || value.is_table() || label.str().find_first_of(",=") != std::string_view::npos)
      refuse(value,
             fmt::format("{} takes a number for each label, and a label with a comma or an equals sign "
                         "by its class number",
                         spec->name));
    pairs.push_back(fmt::format("{}={}", label.str(), property_text(value, spec)));
  }
  return joined(pairs, ",");
}

GstElement* TableReader::sample_of(const std::string& factory) {
  library::ElementPtr& sample = samples_[factory];
  if (GstElement* made = sample ? nullptr : gst_element_factory_make(factory.c_str(), nullptr))
    sample = gst::adopt(made);
  return sample.get();
}

ElementConfig TableReader::element(toml::table& table, const std::string& factory, std::string_view owner,
                                   Keys keys) {
  const std::vector<GParamSpec*> specs = settable_properties(sample_of(factory));
  for (const GParamSpec* spec : specs) keys.emplace_back(spec->name);
  allow(table, owner, keys);
  ElementConfig config{.factory = factory, .place = {place(table)}};
  for (GParamSpec* spec : specs) {
    const toml::node* node = find(table, spec->name);
    if (node == nullptr) continue;
    const std::string& value = config.properties[spec->name] = property_text(*node, spec);
    if (!library::accepts(spec, value))
      refuse(*node, fmt::format("{} must be {}", spec->name, allowed_values(spec)));
  }
  return config;
}

}  // namespace sluice::run
