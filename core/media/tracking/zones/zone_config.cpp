#include "core/media/tracking/zones/zone_config.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/file.hpp"
#include "core/media/results/polygon.hpp"
#include "core/media/tracking/zones/zone_tables.hpp"

namespace sluice {
namespace {

constexpr uint64_t kMaxBytes = 1 << 20;
constexpr size_t kMaxZones = 1000;
constexpr size_t kMaxPoints = 500;
constexpr double kFarthest = 100'000;
constexpr double kLongest = 30 * 24 * 3600;

class ZoneReader {
 public:
  explicit ZoneReader(const std::string& origin) : origin_(&origin) {}

  std::vector<Zone> read(const toml::table& file) {
    for (const auto& [key, node] : file) {
      if (read_scale(key, node, file_scale_)) continue;
      if ((key != "zone" && key != "line") || !node.is_array_of_tables()) {
        refuse(node,
               fmt::format("'{}' is not a [[zone]] or a [[line]], with double brackets, nor units or size",
                           key.str()));
      }
    }
    for (const bool line : {false, true}) {
      if (const toml::array* tables = file[line ? "line" : "zone"].as_array()) {
        for (const toml::node& table : *tables) add(*table.as_table(), line);
      }
    }
    require(!zones_.empty(), "{} has no [[zone]] or [[line]]", *origin_);
    return std::move(zones_);
  }

 private:
  /// What a file, or one of its zones, says of the points.
  struct Scale {
    std::optional<bool> fractions;
    std::optional<std::array<float, 2>> size;
  };

  /// False for any other key.
  bool read_scale(std::string_view key, const toml::node& node, Scale& scale) const {
    if (key == "units") {
      const std::string units = text(node, key);
      scale.fractions = equal_ignoring_case(units, "shares");
      if (scale.fractions == false && !equal_ignoring_case(units, "pixels"))
        refuse(node, R"(units must be "pixels" or "shares")");
    } else if (key == "size") {
      const toml::array* pair = node.as_array();
      if (pair == nullptr || pair->size() != 2)
        refuse(node, "size must be a width and a height, such as [1920, 1080]");
      scale.size = {static_cast<float>(number((*pair)[0], "the width", 2, kFarthest)),
                    static_cast<float>(number((*pair)[1], "the height", 2, kFarthest))};
    }
    return key == "units" || key == "size";
  }

  void apply_scale(const toml::table& table, const Scale& scale, Zone& zone) const {
    const bool small = std::ranges::all_of(
        zone.points, [](const Keypoint& point) { return std::abs(point.x) < 2 && std::abs(point.y) < 2; });
    zone.fractions = scale.fractions.value_or(small);
    zone.size = scale.size;
    if (zone.fractions && !small)
      refuse(
          table,
          R"(with units = "shares", points run from 0 to 1 across the picture, but these reach 2 or more)");
  }

  [[noreturn]] void refuse(const toml::node& node, const std::string& problem) const {
    fail("{}:{}: {}", *origin_, node.source().begin.line, problem);
  }

  [[nodiscard]] double number(const toml::node& node, std::string_view key, double least, double most) const {
    const double value = node.is_number() ? node.value_or(double{NAN}) : double{NAN};
    if (!(value >= least && value <= most)) {
      refuse(node, fmt::format("{} must be a number from {} to {}", key, least, most));
    }
    return value;
  }

  [[nodiscard]] std::string text(const toml::node& node, std::string_view key) const {
    if (!node.is_string() || trimmed(node.as_string()->get()).empty()) {
      refuse(node, fmt::format("{} must be a text in quotes", key));
    }
    return std::string(trimmed(node.as_string()->get()));
  }

  [[nodiscard]] std::vector<std::string> classes(const toml::node& node) const {
    const auto one = [&](const toml::node& item) {
      return item.is_integer() ? std::to_string(item.as_integer()->get()) : text(item, "a class");
    };
    if (!node.is_array()) return {one(node)};
    std::vector<std::string> names;
    for (const toml::node& item : *node.as_array()) names.push_back(one(item));
    return names;
  }

  [[nodiscard]] Zone::Anchor anchor(const toml::node& node) const {
    using enum Zone::Anchor;
    const std::string given = text(node, "anchor");
    for (const auto& [name, value] : {std::pair{"bottom", bottom},
                                      {"centre", centre},
                                      {"center", centre},
                                      {"top", top},
                                      {"left", left},
                                      {"right", right}}) {
      if (equal_ignoring_case(given, name)) return value;
    }
    refuse(node, "anchor must be bottom, centre, top, left or right");
  }

  void read_points(const toml::node& node, Zone& zone) const {
    const char* const form = "points must be a list of pairs, such as [[10, 20], [300, 20]]";
    if (!node.is_array()) refuse(node, form);
    for (const toml::node& item : *node.as_array()) {
      const toml::array* pair = item.as_array();
      if (pair == nullptr || pair->size() != 2) refuse(item, form);
      zone.points.push_back({static_cast<float>(number((*pair)[0], "x", -kFarthest, kFarthest)),
                             static_cast<float>(number((*pair)[1], "y", -kFarthest, kFarthest))});
    }
    const std::vector<Keypoint>& points = zone.points;
    if (zone.line) {
      const auto same = [](const Keypoint& a, const Keypoint& b) { return a.x == b.x && a.y == b.y; };
      zone.points.erase(std::ranges::unique(zone.points, same).begin(), zone.points.end());
      if (points.size() < 2 || points.size() > kMaxPoints)
        refuse(node, fmt::format("a line takes two different points or more, up to {}", kMaxPoints));
      if (crosses_itself(points, points.size() - 1))
        refuse(node, "the line crosses itself: list its points in order along it");
    } else if (points.size() < 3 || points.size() > kMaxPoints) {
      refuse(node, fmt::format("a zone takes 3 to {} points, not {}", kMaxPoints, points.size()));
    } else if (!is_simple(points)) {
      refuse(node, "the zone's edges cross, or enclose nothing: list its corners in order around it");
    }
  }

  static bool crosses_itself(const std::vector<Keypoint>& points, size_t edges) {
    const auto corner = [&](size_t index) { return points[index % points.size()]; };
    const auto straddles = [&](size_t edge, size_t other) {
      return side_of(corner(edge), corner(edge + 1), corner(other)) *
                 side_of(corner(edge), corner(edge + 1), corner(other + 1)) <
             0;
    };
    for (size_t edge = 0; edge < edges; ++edge) {
      for (size_t other = 0; other < edge; ++other) {
        if (straddles(edge, other) && straddles(other, edge)) return true;
      }
    }
    return false;
  }

  static bool is_simple(const std::vector<Keypoint>& points) {
    double area = 0;
    for (size_t i = 1; i + 1 < points.size(); ++i) area += side_of(points[0], points[i], points[i + 1]);
    return area != 0 && !crosses_itself(points, points.size());
  }

  void add(const toml::table& table, bool line) {
    if (zones_.size() == kMaxZones)
      refuse(table, fmt::format("there are over {} zones and lines", kMaxZones));
    const char* const kind = line ? "line" : "zone";
    Zone zone{.line = line};
    Scale scale = file_scale_;
    for (const auto& [key, node] : table) {
      if (key == "name") {
        zone.name = text(node, key);
      } else if (key == "points") {
        read_points(node, zone);
      } else if (key == "classes") {
        zone.classes = classes(node);
      } else if (key == "anchor") {
        zone.anchor = anchor(node);
      } else if (key == "margin") {
        zone.margin = number(node, key, 0, 10);
      } else if (key == "inertia") {
        zone.inertia = static_cast<int>(std::ceil(number(node, key, 1, 1000)));
      } else if (key == "timeout") {
        zone.timeout = number(node, key, 0, kLongest);
      } else if (key == "dwell" && !line) {
        zone.dwell = number(node, key, 0, kLongest);
      } else if (key == "capacity" && !line) {
        zone.capacity = static_cast<uint64_t>(number(node, key, 0, kFarthest));
      } else if (!read_scale(key, node, scale)) {
        refuse(node, fmt::format("{} is unknown; a {} has name, points, units, size, classes, anchor, "
                                 "margin, inertia, timeout{}",
                                 key.str(), kind, line ? "" : ", dwell, capacity"));
      }
    }
    if (zone.name.empty() || zone.points.empty())
      refuse(table, fmt::format("a {} needs a name and points", kind));
    if (find_named(zones_, zone.name) != nullptr)
      refuse(table, fmt::format("the name '{}' is taken", zone.name));
    apply_scale(table, scale, zone);
    zones_.push_back(std::move(zone));
  }

  const std::string* origin_;
  Scale file_scale_;
  std::vector<Zone> zones_;
};

}  // namespace

std::vector<Zone> zones_in(const toml::table& tables, const std::string& origin) {
  return ZoneReader(origin).read(tables);
}

std::vector<Zone> parse_zones(std::string_view toml, const std::string& origin) {
  return zones_in(parse_toml(toml, origin), origin);
}

std::vector<Zone> read_zones(const std::string& path) {
  return parse_zones(read_file(path, kMaxBytes), path);
}

}  // namespace sluice
