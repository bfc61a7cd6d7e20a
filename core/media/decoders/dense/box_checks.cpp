// The checks of where a dense head puts its boxes and keypoints.

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "core/media/decoders/dense/checks.hpp"

namespace sluice::dense {
namespace {

using Kind = BoxCoding::Kind;
using Row = RowSample::Row;

std::string format_remedy(BoxFormat format, bool y_first) {
  return remedy("box-format", BoxCoding::name_of(format, y_first));
}

/// Whether the first two values of a box grow with its anchor's x and y, as decoded ones do. Distances to the
/// sides of an object that fills the picture do too, but then the opposite distance shrinks.
bool follow_anchors(const Evidence& evidence, bool crossed) {
  const auto follows = [&](size_t column, float Anchor::*axis) {
    const auto position = [&](const Row& row) { return evidence.anchor(row).*axis; };
    return evidence.sample.correlation(column, position) > 0.9 &&
           evidence.sample.correlation(column + 2, position) > -0.3;
  };
  return follows(crossed ? 1 : 0, &Anchor::x) && follows(crossed ? 0 : 1, &Anchor::y);
}

/// Whether the model has applied the coding's sigmoid or softmax.
void check_box_activation(const Evidence& evidence) {
  const BoxCoding& box = evidence.head.box;
  bool are_activated = false;
  bool are_logits = false;
  if (box.bins > 1) {
    const RowSample bins(evidence.rows.count(), 2 * box.bins, [&](int64_t row, int64_t bin) {
      return evidence.rows.at(Field::centre, evidence.head.fields.site_of(row), bin);
    });
    const auto are_two_histograms = [](const Row& row) {
      return std::ranges::all_of(row.values, is_probability) &&
             std::abs(std::reduce(row.values.begin(), row.values.end()) - 2) < 0.2F;
    };
    are_activated = bins.all(are_two_histograms);
    are_logits = bins.over(0.5, std::not_fn(are_two_histograms));
  } else if (box.is_squashed()) {
    const size_t first = box.kind == Kind::fastestdet ? 2 : 0;
    are_activated = evidence.sample.all([&](const Row& row) {
      return std::min(row[first], row[first + 1]) >= 0 && std::max(row[first], row[first + 1]) <= 1;
    });
    are_logits = evidence.sample.over(
        0.1, [&](const Row& row) { return !is_probability(row[first]) || !is_probability(row[first + 1]); });
  }
  if (box.are_logits && are_activated)
    throw Contradiction("its box values have already been activated", {remedy("box-activation", "off")});
  if (!box.are_logits && are_logits)
    throw Contradiction("its box values are logits", {remedy("box-activation", "on")});
}

float median(std::vector<float> values) {
  std::ranges::nth_element(values, values.begin() + std::ssize(values) / 2);
  return values[values.size() / 2];
}

/// Neighbouring cells that see one object put it in one place: a step to the next cell moves the box by
/// nothing. If they see two objects, it moves forward by about a cell. It does not move backward or sideways.
void check_neighbours(const Evidence& evidence) {
  constexpr size_t kLeastPairs = 6;
  const Choices& head = evidence.head;
  std::map<std::pair<int64_t, int>, Edges> boxes;  // by row and class
  const std::vector<Hit> hits = evidence.objects();
  for (const Hit& hit : hits) {
    const Candidate found = head.candidate(evidence.rows, hit);
    boxes[{found.row, found.class_id}] = found.edges;
  }
  std::vector<float> forward;
  std::vector<float> sideways;
  for (const Hit& hit : hits) {
    const Site& site = hit.site;
    const Grid& grid = head.fields.levels()[site.level].grid;
    const Size cell = head.anchors.at(site).cell;
    const Edges& own = boxes.at({head.fields.row_of(site), hit.class_id});
    for (const bool is_down : {false, true}) {
      const int64_t next = site.cell + (is_down ? grid.columns : 1);
      if (is_down ? next >= grid.cells() : next % grid.columns == 0) continue;
      const auto other = boxes.find({head.fields.row_of({site.level, site.anchor, next}), hit.class_id});
      if (other == boxes.end()) continue;
      const float x = (other->second.left + other->second.right - own.left - own.right) / 2 / cell.width;
      const float y = (other->second.top + other->second.bottom - own.top - own.bottom) / 2 / cell.height;
      if (!std::isfinite(x + y)) continue;
      forward.push_back(is_down ? y : x);
      sideways.push_back(is_down ? x : y);
    }
  }
  if (forward.size() < kLeastPairs) return;
  constexpr std::string_view kFinding = "neighbouring cells put one object in different places";
  if (median(sideways) < -0.5F && median(forward) > 0.5F) {
    throw Contradiction(fmt::format("{}, as if x and y were swapped", kFinding),
                        {format_remedy(head.box.format, !head.box.y_first)});
  }
  if (median(forward) < -1.5F) {
    throw Contradiction(fmt::format(
        "{}: its offsets count about {:.2g} times too much. Correct detect.box-units or detect.variances",
        kFinding, 1 - median(forward)));
  }
}

}  // namespace

void check_decoded_boxes(const Evidence& evidence) {
  const RowSample& sample = evidence.sample;
  const BoxCoding& box = evidence.head.box;
  if (sample.are_offsets()) contradict_undecoded();
  if (box.units <= Units::fraction) check_box_units(sample, box.units == Units::fraction, evidence.side());
  if (follow_anchors(evidence, true))
    throw Contradiction("its boxes have x and y the other way round",
                        {format_remedy(box.format, !box.y_first)});
  if (box.format != BoxFormat::xyxy && sample.are_corners())
    throw Contradiction("its boxes are corners", {format_remedy(BoxFormat::xyxy, box.y_first)});
  if (box.format == BoxFormat::xyxy && sample.are_sizes()) {
    throw Contradiction(
        "its boxes are not corners",
        {"# For a centre and a size, as most such models give:\n" +
             format_remedy(BoxFormat::cxcywh, box.y_first),
         "# For the top left corner and a size:\n" + format_remedy(BoxFormat::xywh, box.y_first)});
  }
}

void check_coded_boxes(const Evidence& evidence) {
  const BoxCoding& box = evidence.head.box;
  if (box.bins == 1 && (follow_anchors(evidence, false) || follow_anchors(evidence, true)))
    throw Contradiction("its boxes are already decoded", {remedy("box-coding", "decoded")});
  check_box_activation(evidence);
  if (box.kind == Kind::distances &&
      evidence.sample.over(0.6, [](const Row& row) { return row[0] + row[2] < 0 || row[1] + row[3] < 0; }))
    throw Contradiction(
        "most of its boxes would have a negative size, so they are no distances. Correct detect.box-coding");
  if (evidence.head.anchors.has_grid()) check_neighbours(evidence);
}

void check_keypoints(const Evidence& evidence) {
  const Choices& head = evidence.head;
  if (head.points.count == 0) return;
  const std::vector<Hit> hits = evidence.objects();
  if (hits.empty()) return;
  const Hit& best = *std::ranges::max_element(hits, {}, &Hit::score);
  const Edges box = head.candidate(evidence.rows, best).edges;
  const std::vector<float> values = evidence.rows.all(Field::keypoints, best.site);
  if (!all_finite(values) || std::ranges::all_of(values, is_whole)) return;
  const std::vector<Keypoint> points = head.points.decode(values, head.anchors.at(best.site), box);

  if (!std::ranges::all_of(points, is_probability, &Keypoint::confidence)) {
    throw Contradiction(
        "the confidences of its keypoints are not from 0 to 1. If they are logits, call them \"visibility\" "
        "in detect.keypoint-fields");
  }
  if (head.points.origin == KeypointCoding::Origin::input && head.points.units == Units::pixels)
    check_keypoint_units(points, box);
  // Points may well lie outside their box: those of MediaPipe's pose detector span the body of a face.
  const float reach = 4 * std::max({box.right - box.left, box.bottom - box.top, 8.0F});
  const auto is_far = [&](const Keypoint& point) {
    return point.confidence >= 0.5F && std::hypot(point.x - std::midpoint(box.left, box.right),
                                                  point.y - std::midpoint(box.top, box.bottom)) > reach;
  };
  if (std::ranges::all_of(points, is_far)) {
    throw Contradiction(
        "its keypoints all lie far from their box. Correct detect.keypoint-origin, detect.keypoint-units or "
        "detect.keypoint-scale");
  }
}

}  // namespace sluice::dense
