#include "core/media/video/recipe/crop.hpp"

#include <cmath>
#include <numbers>

namespace sluice {
namespace {

using Form = Crop::Form;

std::vector<Position> read_positions(Description& description, std::string_view key) {
  const Description::Numbers numbers = description.numbers(key, {});
  if (numbers.size() % 2 != 0 ||
      !std::ranges::all_of(numbers, [](double number) { return std::abs(number) < 1e5; }))
    description.refuse(key, "must be pairs of x and y, in one list");
  std::vector<Position> positions;
  for (size_t i = 0; i < numbers.size(); i += 2) positions.push_back({numbers[i], numbers[i + 1]});
  return positions;
}

void read_template(Description& description, Crop& crop) {
  crop.aligned_to = read_positions(description, "crop.template");
  const auto is_apart = [&](Position point) {
    return std::hypot(point.x - crop.aligned_to[0].x, point.y - crop.aligned_to[0].y) >= 1;
  };
  if (std::ranges::none_of(crop.aligned_to, is_apart))
    description.refuse("crop.template",
                       "must give x and y of at least two different points, in the model's pixels");
  crop.keypoint_counts = {crop.aligned_to.size()};
  crop.falls_back_to_box = description.flag("crop.otherwise", "skip", "box");
}

void read_axis(Description& description, Crop& crop) {
  const std::vector<size_t> ends = description.whole_numbers("crop.axis");
  if (ends.size() != 2 || ends[0] == ends[1])
    description.refuse("crop.axis", "must be the numbers of two keypoints, such as [0, 1]");
  crop.axis = {ends[0], ends[1]};
  crop.keypoint_counts = description.whole_numbers("crop.keypoints");
  if (crop.keypoint_counts.empty() || std::ranges::min(crop.keypoint_counts) <= std::ranges::max(ends))
    description.refuse(
        "crop.keypoints",
        "must say how many keypoints the objects have, which is more than either number of axis");
  crop.axis_radians =
      description.choice("crop.axis-points", {"right", "down", "left", "up"}, 0) * std::numbers::pi / 2;
  crop.falls_back_to_box = description.flag("crop.otherwise", "skip", "box", true);
}

}  // namespace

Crop read_crop(Description& description) {
  Crop crop;
  if (description.names_in("crop").empty()) return crop;
  crop.form = description.choice(
      "crop.shape", {"box", "square", "rotated", "quadrilateral", "circle", "aligned"}, Form::box);
  std::vector<std::string_view> keys{"shape", "outside", "sampling", "turn-attribute", "scale"};
  if (crop.form == Form::aligned) keys = {"shape", "outside", "template", "otherwise"};
  const bool takes_axis = crop.form == Form::box || crop.form == Form::square || crop.form == Form::circle;
  if (takes_axis) keys.insert(keys.end(), {"shift", "axis", "axis-points", "keypoints", "otherwise"});
  description.allow_only("crop", keys);

  if (description.has("crop.outside")) crop.repeats_edge = description.flag("crop.outside", "pad", "edge");
  if (crop.form == Form::aligned) {
    read_template(description, crop);
    return crop;
  }
  if (description.has("crop.sampling"))
    crop.as_mediapipe = description.flag("crop.sampling", "exact", "mediapipe");
  if (description.has("crop.scale")) crop.scale = description.number("crop.scale", 1, 0.1, 10);
  if (description.has("crop.turn-attribute"))
    crop.turn_attribute = description.text("crop.turn-attribute", "");
  if (!takes_axis) return crop;
  if (crop.form == Form::circle || description.has("crop.axis")) read_axis(description, crop);
  if (description.has("crop.shift")) {
    const std::vector<Position> shift = read_positions(description, "crop.shift");
    if (shift.size() != 1)
      description.refuse("crop.shift", "must be shares of the box's width and height, such as [0, -0.5]");
    crop.shift = shift[0];
  }
  return crop;
}

}  // namespace sluice
