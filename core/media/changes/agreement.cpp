#include "core/media/changes/agreement.hpp"

#include <cmath>
#include <cstring>
#include <numeric>

#include "core/media/results/geometry.hpp"

namespace sluice {
namespace {

constexpr float kSureScore = 0.5F;
constexpr float kLeastOverlap = 0.7F;

void seek_each(const std::vector<Object>& objects, const std::vector<Object>& among, Agreement& agreement) {
  for (const Object& object : objects) {
    if (object.confidence < kSureScore) continue;
    float gap = INFINITY;
    for (const Object& other : among) {
      if (other.label_id == object.label_id && other.confidence >= Agreement::kLeastScore &&
          iou(object.box, other.box) > kLeastOverlap)
        gap = std::min(gap, std::abs(object.confidence - other.confidence));
    }
    agreement.total += 1;
    if (std::isinf(gap)) continue;
    agreement.agreed += 1;
    agreement.widest_gap = std::max(agreement.widest_gap, gap);
  }
}

/// 1 less the relative L2 error, down to 0.
double likeness(const std::vector<float>& one, const std::vector<float>& other) {
  if (one.size() != other.size()) return 0;
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < one.size(); ++i) {
    error += std::pow(double{one[i]} - other[i], 2);
    size += std::pow(double{one[i]}, 2);
  }
  return error == 0 ? 1 : error < size ? 1 - std::sqrt(error / size) : 0;
}

double likeness(const Attribute& one, const Attribute& other) {
  return one.kind == Attribute::Kind::vector ? likeness(one.values, other.values) : one.text == other.text;
}

double likeness(const ClassMask& one, const ClassMask& other) {
  const std::vector<uint8_t>& a = *one.mask.cells;
  const std::vector<uint8_t>& b = *other.mask.cells;
  if (a.size() != b.size() || a.empty()) return a.size() == b.size();
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(), std::equal_to()) /
         static_cast<double>(a.size());
}

double likeness(const RawTensor& one, const RawTensor& other) {
  if (one.type != "f32" || one.data->empty() || other.data->empty()) return *one.data == *other.data;
  const auto floats = [](const std::vector<std::byte>& bytes) {
    std::vector<float> values(bytes.size() / sizeof(float));
    std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
  };
  return likeness(floats(*one.data), floats(*other.data));
}

template <class Named>
void compare_named(const std::vector<Named>& one, const std::vector<Named>& other, Agreement& agreement) {
  agreement.total += static_cast<double>(std::max(one.size(), other.size()));
  for (const Named& item : one) {
    if (const Named* same = find_named(other, item.name)) agreement.agreed += likeness(item, *same);
  }
}

std::vector<float> coordinates(const std::vector<Keypoint>& points) {
  std::vector<float> values;
  for (const Keypoint& point : points) values.insert(values.end(), {point.x, point.y});
  return values;
}

}  // namespace

void Agreement::add(const Findings& one, const Findings& other) {
  seek_each(one.objects, other.objects, *this);
  seek_each(other.objects, one.objects, *this);
  compare_named(one.attributes, other.attributes, *this);
  compare_named(one.class_masks, other.class_masks, *this);
  compare_named(one.tensors, other.tensors, *this);
  if (one.keypoints.empty() && other.keypoints.empty()) return;
  total += 1;
  agreed += likeness(coordinates(one.keypoints), coordinates(other.keypoints));
}

}  // namespace sluice
