#include "core/media/decoders/keypoint_fields.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>

#include "core/base/text.hpp"
#include "core/media/decoders/decoder.hpp"

namespace sluice {
namespace {

/// In the order of `Field`.
constexpr std::array<std::string_view, 7> kFieldNames{"x",          "y",        "z",   "confidence",
                                                      "visibility", "presence", "skip"};

}  // namespace

KeypointFields::KeypointFields(Description& description, std::string_view table, int usual_size) {
  const std::string key = fmt::format("{}.keypoint-fields", table);
  const std::string size_key = fmt::format("{}.keypoint-values", table);
  if (description.states(key) && description.states(size_key))
    description.refuse(size_key, "says less than keypoint-fields: give only one of the two");
  if (!description.has(key) || description.states(size_key)) {
    if (description.integer(size_key, usual_size, 2, 3) == 3) fields_.push_back(Field::confidence);
    return;
  }
  fields_.clear();
  for (const std::string& name : description.texts(key)) {
    const auto known = std::ranges::find_if(
        kFieldNames, [&](std::string_view field) { return equal_ignoring_case(field, trimmed(name)); });
    if (known == kFieldNames.end()) {
      description.refuse(key,
                         fmt::format("has \"{}\", which is none of {}", name,
                                     joined(Description::Texts(kFieldNames.begin(), kFieldNames.end()))));
    }
    const auto field = static_cast<Field>(known - kFieldNames.begin());
    if (field != Field::skip && std::ranges::count(fields_, field) > 0)
      description.refuse(key, fmt::format("has \"{}\" twice", name));
    fields_.push_back(field);
  }
  if (std::ranges::count(fields_, Field::x) == 0 || std::ranges::count(fields_, Field::y) == 0)
    description.refuse(key, R"(must have "x" and "y")");
  if (std::ranges::count(fields_, Field::z) > 0)
    z_scale_ = static_cast<float>(description.number(fmt::format("{}.z-scale", table), 1, -1e6, 1e6));
}

std::vector<Keypoint> KeypointFields::read(std::span<const float> values, const Keypoint& unit) const {
  std::vector<Keypoint> points(values.size() / fields_.size());
  auto next = values.begin();
  for (Keypoint& point : points) {
    float least = INFINITY;
    for (const Field field : fields_) {
      const float value = *next++;
      switch (field) {
        case Field::x: point.x = value * unit.x; break;
        case Field::y: point.y = value * unit.y; break;
        case Field::z: point.z = value * unit.x * z_scale_; break;
        case Field::confidence: least = std::min(least, value); break;
        case Field::visibility:
        case Field::presence: least = std::min(least, sigmoid(value)); break;
        case Field::skip: break;
      }
    }
    if (least != INFINITY) point.confidence = least;
  }
  return points;
}

}  // namespace sluice
