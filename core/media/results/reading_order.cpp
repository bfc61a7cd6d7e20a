#include "core/media/results/reading_order.hpp"

#include <numbers>

#include "core/media/results/geometry.hpp"
#include "core/media/results/transform.hpp"

namespace sluice {
namespace {

/// An object in the upright picture.
struct TextLine {
  Object* object = nullptr;
  Position centre;
  double radians = 0;
  double length = 0;
  double height = 0;
};

TextLine line_of(Object& object, const Homography& upright) {
  const Box& box = object.box;
  const auto corners =
      corners_of(object.rotated.value_or(RotatedBox{box.x + box.w / 2, box.y + box.h / 2, box.w, box.h}));
  const Position first = upright(position_of(corners[0]));
  const auto side_to = [&](size_t corner) {
    const Position end = upright(position_of(corners[corner]));
    return Position{end.x - first.x, end.y - first.y};
  };
  const auto length_of = [](Position side) { return std::hypot(side.x, side.y); };
  const std::array sides{side_to(1), side_to(3)};
  const auto [shorter, longer] = std::ranges::minmax(sides, {}, length_of);
  return {&object,
          {first.x + side_to(2).x / 2, first.y + side_to(2).y / 2},
          reading_direction(std::atan2(longer.y, longer.x)),
          length_of(longer),
          length_of(shorter)};
}

/// The median, in which a lone character counts for nothing and a long line for much.
double page_direction(std::vector<TextLine> lines) {
  const auto weight = [](const TextLine& line) { return std::max(line.length - 2 * line.height, 0.0); };
  std::ranges::sort(lines, {}, &TextLine::radians);
  double left = 0;
  for (const TextLine& line : lines) left += weight(line) / 2;
  for (const TextLine& line : lines) {
    left -= weight(line);
    if (left < 0) return line.radians;
  }
  return 0;
}

bool is_upside_down(std::span<const Object> page, const std::string& turn_attribute) {
  ptrdiff_t lead = 0;
  for (const Object& line : page) {
    const Attribute* turn = find_named(line.attributes, turn_attribute);
    const auto read = std::ranges::find(line.attributes, Attribute::Kind::text, &Attribute::kind);
    if (turn != nullptr && read != line.attributes.end())
      lead += (turn->text == "180" ? 1 : -1) * std::ssize(read->text);
  }
  return lead > 0;
}

}  // namespace

double reading_direction(double radians) {
  constexpr double kMiddle = 10 * std::numbers::pi / 180;  // of the half turn from -80 to 100 degrees
  return std::remainder(radians - kMiddle, std::numbers::pi) + kMiddle;
}

void sort_for_reading(std::vector<Object>& lines, const Frame& frame) {
  const Homography upright = to_upright(frame);
  std::vector<TextLine> placed;
  for (Object& object : lines) placed.push_back(line_of(object, upright));
  const double radians = page_direction(placed);
  const Homography straighten{
      {std::cos(radians), std::sin(radians), 0, -std::sin(radians), std::cos(radians), 0, 0, 0, 1}};
  for (TextLine& line : placed) line.centre = straighten(line.centre);

  std::ranges::stable_sort(placed, {}, [](const TextLine& line) { return line.centre.y; });
  for (auto row = placed.begin(); row != placed.end();) {
    const auto is_lower = [&](const TextLine& line) {
      return line.centre.y - row->centre.y > std::min(line.height, row->height) / 2;
    };
    const auto end = std::find_if(row + 1, placed.end(), is_lower);
    std::ranges::stable_sort(row, end, {}, [](const TextLine& line) { return line.centre.x; });
    row = end;
  }
  std::vector<Object> sorted;
  for (const TextLine& line : placed) sorted.push_back(std::move(*line.object));
  lines = std::move(sorted);
}

void turn_pages(std::vector<Object>& objects, const std::string& turn_attribute,
                const std::function<bool(int)>& finds_lines) {
  for (auto first = objects.begin(); first != objects.end();) {
    const int stage = first->stage;
    const auto end =
        std::find_if(first, objects.end(), [&](const Object& next) { return next.stage != stage; });
    if (finds_lines(stage) && is_upside_down({first, end}, turn_attribute)) std::reverse(first, end);
    first = end;
  }
  for (Object& object : objects) turn_pages(object.children, turn_attribute, finds_lines);
}

}  // namespace sluice
