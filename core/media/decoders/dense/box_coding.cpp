#include "core/media/decoders/dense/box_coding.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace sluice::dense {
namespace {

using Kind = BoxCoding::Kind;
using Values = std::array<float, 4>;

constexpr int kMaxBins = 64;
constexpr size_t kFormats = 3;
/// In the order of BoxFormat, and then the same with y first.
constexpr std::array<std::string_view, 2 * kFormats> kFormatNames{"xyxy", "xywh", "cxcywh",
                                                                  "yxyx", "yxhw", "cycxhw"};

void read_format(Description& description, BoxCoding& coding) {
  const bool has_sides = coding.kind == Kind::decoded || coding.kind == Kind::distances;
  const BoxFormat usual = has_sides ? BoxFormat::xyxy : BoxFormat::cxcywh;
  const size_t choice = description.choice("detect.box-format", kFormatNames, static_cast<size_t>(usual));
  coding.format = static_cast<BoxFormat>(choice % kFormats);
  coding.y_first = choice >= kFormats;
  if (coding.kind != Kind::decoded && coding.format != usual) {
    description.refuse("detect.box-format",
                       fmt::format("must be {} or {} with this box-coding", BoxCoding::name_of(usual, false),
                                   BoxCoding::name_of(usual, true)));
  }
}

void read_variances(Description& description, BoxCoding& coding) {
  const Description::Numbers variances = description.numbers("detect.variances", {1, 1});
  if (variances.size() != 2 || std::ranges::min(variances) <= 0 || std::ranges::max(variances) > 1) {
    description.refuse("detect.variances",
                       "must be two numbers over 0 and up to 1, for the centre and for the size. Scales of "
                       "10 and 5 are [0.1, 0.2]");
  }
  coding.centre_variance = variances[0];
  coding.size_variance = variances[1];
}

/// The mean of the bins' numbers, weighted by their values or by the softmax of those.
float mean_bin(const FieldValues& field, const Site& site, int side, int bins, bool are_logits) {
  const int64_t start = field.offset(site.anchor, site.cell) + side * bins * field.steps.value;
  const float highest = best_class(field.values, start, bins, field.steps.value).value;
  float total = 0;
  float moment = 0;
  for (int bin = 0; bin < bins; ++bin) {
    const float value = field.values[start + bin * field.steps.value];
    const float weight = are_logits ? std::exp(value - highest) : value;
    total += weight;
    moment += weight * static_cast<float>(bin);
  }
  return are_logits ? moment / total : moment;
}

/// A box along one axis: its centre from the anchor's point, and its size.
struct Extent {
  float centre = 0;
  float size = 0;
};

/// For the codings that give a centre and a size. `axis` is the width or the height.
Extent extent_of(const BoxCoding& coding, float centre, float size, const Anchor& anchor, float Size::*axis,
                 int level) {
  const float unit = size_of(coding.units, anchor).*axis;
  const float cell = anchor.cell.*axis;
  const auto squashed = [&](float value) { return coding.are_logits ? sigmoid(value) : value; };
  switch (coding.kind) {
    case Kind::offsets:
      return {centre * static_cast<float>(coding.centre_variance) * unit,
              std::exp(size * static_cast<float>(coding.size_variance)) * unit};
    case Kind::yolov3:
      return {(squashed(centre) - 0.5F) * static_cast<float>(coding.centre_scales[level]) * cell,
              std::exp(size) * unit};
    case Kind::yolov5:
      return {(squashed(centre) - 0.5F) * 2 * cell, 4 * squashed(size) * squashed(size) * unit};
    case Kind::fastestdet:
      return {(coding.are_logits ? std::tanh(centre) : centre) * cell, squashed(size) * anchor.input.*axis};
    default:
      return {centre * static_cast<float>(coding.centre_variance) * unit,
              size * static_cast<float>(coding.size_variance) * unit};
  }
}

/// Distances lie along a rotated box's own sides, so its centre turns about the anchor's point.
Edges from_distances(const Values& sides, Size unit, const Anchor& anchor, float radians) {
  const Edges near{-sides[0] * unit.width, -sides[1] * unit.height, sides[2] * unit.width,
                   sides[3] * unit.height};
  if (radians == 0)
    return {anchor.x + near.left, anchor.y + near.top, anchor.x + near.right, anchor.y + near.bottom};
  const float along = std::midpoint(near.left, near.right);
  const float across = std::midpoint(near.top, near.bottom);
  return Edges::around(anchor.x + along * std::cos(radians) - across * std::sin(radians),
                       anchor.y + along * std::sin(radians) + across * std::cos(radians),
                       near.right - near.left, near.bottom - near.top);
}

float radians_of(BoxCoding::Angle angle, float value) {
  constexpr float kPi = std::numbers::pi_v<float>;
  if (angle == BoxCoding::Angle::sigmoid) return (sigmoid(value) - 0.25F) * kPi;
  return angle == BoxCoding::Angle::degrees ? value * kPi / 180 : value;
}

}  // namespace

Kind BoxCoding::read_kind(Description& description) {
  return description.choice("detect.box-coding",
                            {"decoded", "offsets", "linear", "distances", "yolov3", "yolov5", "fastestdet"},
                            Kind::decoded);
}

BoxCoding BoxCoding::read(Description& description, Kind kind, const FieldList& fields,
                          const Anchors& anchors) {
  BoxCoding coding{kind};
  read_format(description, coding);
  if (!coding.is_squashed()) {
    coding.units = read_units(description, "detect.box-units",
                              kind == Kind::decoded ? Units::pixels : Units::anchors, anchors);
  } else if (!anchors.has_grid()) {
    description.refuse("detect.box-coding", "counts in cells, which listed anchors do not have");
  }
  if (kind == Kind::offsets || kind == Kind::linear) read_variances(description, coding);
  if (kind == Kind::distances) coding.bins = description.integer("detect.bins", 1, 1, kMaxBins);
  if (kind == Kind::yolov3) {
    coding.centre_scales = read_by_level(description, "detect.centre-scale", 1, anchors.levels().size());
    if (std::ranges::min(coding.centre_scales) < 1 || std::ranges::max(coding.centre_scales) > 4)
      description.refuse("detect.centre-scale", "must be from 1 to 4");
  }
  if ((kind == Kind::yolov3 || kind == Kind::yolov5) && !description.has("detect.anchors"))
    description.refuse("detect.box-coding",
                       R"(needs the model's anchors: set anchors = "sizes" and anchor-sizes)");
  if (coding.is_squashed() || coding.bins > 1)
    coding.are_logits = description.flag("detect.box-activation", "off", "on", true);
  if (fields.has(Field::angle))
    coding.angle =
        description.choice("detect.angle-coding", {"radians", "degrees", "sigmoid"}, Angle::radians);
  return coding;
}

std::string_view BoxCoding::name_of(BoxFormat format, bool y_first) {
  return kFormatNames[static_cast<size_t>(format) + (y_first ? kFormats : 0)];
}

Values BoxCoding::values(const Rows& rows, const Site& site) const {
  Values box{};
  for (int half = 0; half < 2; ++half) {
    const FieldValues field = rows.of(half == 0 ? Field::centre : Field::size, site.level);
    for (int index = 0; index < 2; ++index) {
      box[2 * half + (y_first ? 1 - index : index)] = bins == 1
                                                          ? field.at(site.anchor, site.cell, index)
                                                          : mean_bin(field, site, index, bins, are_logits);
    }
  }
  return box;
}

Candidate BoxCoding::decode(const Rows& rows, const Site& site, const Anchor& anchor) const {
  const Values box = values(rows, site);
  const Size unit = size_of(units, anchor);
  Candidate found;
  if (rows.map().width(Field::angle) > 0) found.radians = radians_of(angle, rows.at(Field::angle, site));
  if (kind == Kind::decoded) {
    found.edges = edges_of(format, {unit.width, unit.height}, box);
  } else if (kind == Kind::distances) {
    found.edges = from_distances(box, unit, anchor, found.radians);
  } else {
    const Extent x = extent_of(*this, box[0], box[2], anchor, &Size::width, site.level);
    const Extent y = extent_of(*this, box[1], box[3], anchor, &Size::height, site.level);
    found.edges = Edges::around(anchor.x + x.centre, anchor.y + y.centre, x.size, y.size);
  }
  return found;
}

}  // namespace sluice::dense
