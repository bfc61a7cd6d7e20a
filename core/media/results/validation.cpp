#include "core/media/results/validation.hpp"

#include "core/base/error.hpp"

namespace sluice {
namespace {

/// Far beyond any frame, and small enough for whole pixels to be an int.
bool is_position(float value) { return std::abs(value) <= 1e6F; }

void check(float confidence) {
  require(confidence >= 0 && confidence <= 1, "a confidence must be from 0 to 1, not {}", confidence);
}

}  // namespace

void validate(const Box& box) {
  require(is_position(box.x) && is_position(box.y) && is_position(box.w) && is_position(box.h) &&
              box.w >= 0 && box.h >= 0,
          "{}x{} at {},{} is not a box", box.w, box.h, box.x, box.y);
}

void validate(const std::vector<Attribute>& attributes) {
  for (const Attribute& attribute : attributes) {
    check(attribute.confidence);
    require(std::ranges::all_of(attribute.values, [](float value) { return std::isfinite(value); }),
            "the attribute \"{}\" holds NaN or infinity", attribute.name);
  }
}

void validate(const Object& object, int depth) {
  constexpr int kMaxDepth = 32;
  require(depth <= kMaxDepth, "objects are nested more than {} deep", kMaxDepth);
  require(object.label_id >= 0, "class numbers start at 0, so there is no class {}", object.label_id);
  validate(object.box);
  check(object.confidence);
  validate(object.attributes);
  for (const auto& [x, y, confidence, z] : object.keypoints) {
    require(is_position(x) && is_position(y) && std::isfinite(confidence),
            "{},{} with a confidence of {} is not a keypoint", x, y, confidence);
    require(is_position(z.value_or(0)), "{} is not a keypoint's depth", z.value_or(0));
  }
  for (const Object& child : object.children) validate(child, depth + 1);
}

}  // namespace sluice
