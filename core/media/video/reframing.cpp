#include "core/media/video/reframing.hpp"

#include <algorithm>

#include "core/frame/sample.hpp"
#include "core/media/results/geometry.hpp"
#include "core/media/results/transform.hpp"

namespace sluice {
namespace {

/// Turns results along with a picture of this size.
class Turning {
 public:
  Turning(Orientation orientation, const Rect& picture)
      : turn_(turn_of(orientation)), picture_(box_of(picture)) {}

  void apply(Box& box) const {
    if (turn_.reverse_x) box.x = picture_.w - box.x - box.w;
    if (turn_.reverse_y) box.y = picture_.h - box.y - box.h;
    if (turn_.swap_axes) box = {box.y, box.x, box.h, box.w};
  }

  void apply(Keypoint& point) const {
    Box dot{point.x, point.y, 0, 0};
    apply(dot);
    point.x = dot.x;
    point.y = dot.y;
  }

  void apply(RotatedBox& box) const {
    Keypoint centre{box.centre_x, box.centre_y};
    apply(centre);
    float degrees = turn_.reverse_x != turn_.reverse_y ? -box.degrees : box.degrees;
    if (turn_.swap_axes) degrees = 90 - degrees;
    box = {centre.x, centre.y, box.w, box.h, std::remainder(degrees, 180.0F)};
  }

  void apply(Mask& mask) const {
    apply(mask.area);
    std::vector<uint8_t> cells(mask.cells->size());
    auto cell = mask.cells->begin();
    for (int row = 0; row < mask.rows; ++row) {
      const int y = turn_.reverse_y ? mask.rows - 1 - row : row;
      for (int column = 0; column < mask.columns; ++column) {
        const int x = turn_.reverse_x ? mask.columns - 1 - column : column;
        cells[turn_.swap_axes ? x * mask.rows + y : y * mask.columns + x] = *cell++;
      }
    }
    mask.cells = share(std::move(cells));
    if (turn_.swap_axes) std::swap(mask.columns, mask.rows);
  }

  void apply(ZoneCount& zone) const {
    for (Keypoint& point : zone.points) apply(point);
    // A mirror swaps left and right, and a line's inner side is its right.
    if (zone.line && (turn_.reverse_x != turn_.reverse_y) != turn_.swap_axes)
      std::ranges::reverse(zone.points);
  }

 private:
  Turn turn_;
  Box picture_;
};

Stretch placing(const Reframing& reframing) {
  Box turned = box_of(reframing.from);
  Turning(reframing.turn, reframing.from).apply(turned);
  return Stretch::between(turned, reframing.place);
}

std::optional<Box> visible(const Box& box, const Rect& picture) {
  const Box part = intersection(box, box_of(picture));
  const bool is_cropped_away = (part.w <= 0 && box.w > 0) || (part.h <= 0 && box.h > 0);
  return is_cropped_away ? std::nullopt : std::optional(part);
}

void crop(std::vector<Object>& objects, const Rect& picture) {
  std::erase_if(objects, [&](const Object& object) { return !visible(object.box, picture); });
  for (Object& object : objects) {
    object.box = *visible(object.box, picture);
    crop(object.children, picture);
  }
}

}  // namespace

std::optional<Box> Reframing::of(const Box& box) const {
  Box moved = box;
  Turning(turn, from).apply(moved);
  placing(*this).apply(moved);
  return visible(moved, to);
}

void Reframing::apply(FrameResults& results) const {
  if (turn != Orientation::upright) move_positions(results, Turning(turn, from));
  placing(*this).apply(results);
  crop(results.objects, to);
}

}  // namespace sluice
