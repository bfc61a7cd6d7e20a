#include "core/media/decoders/value_checks.hpp"

#include <algorithm>
#include <cmath>

namespace sluice {
namespace {

constexpr int64_t kBoxValues = 4;
constexpr int64_t kMostRows = 512;
constexpr size_t kLeastRows = 16;

using Row = RowSample::Row;

float box_magnitude(const Row& row) {
  return std::max({std::abs(row[0]), std::abs(row[1]), std::abs(row[2]), std::abs(row[3])});
}

bool is_inverted(const Row& row) { return row[2] < row[0] || row[3] < row[1]; }

}  // namespace

bool is_whole(float value) { return value == std::floor(value); }

RowSample::RowSample(int64_t rows, int64_t columns, const std::function<float(int64_t, int64_t)>& value) {
  // Evenly spaced rows could all come from one column of the model's grid. Steps of a large prime cannot.
  constexpr int64_t kPrime = 2654435761;
  for (int64_t i = 0; i < std::min(rows, kMostRows); ++i) {
    Row row{rows <= kMostRows ? i : i * kPrime % rows};
    for (int64_t column = 0; column < kBoxValues; ++column) row.values.push_back(value(row.index, column));
    if (box_magnitude(row) == 0) continue;
    for (int64_t column = kBoxValues; column < columns; ++column)
      row.values.push_back(value(row.index, column));
    if (std::ranges::all_of(row.values, [](float v) { return std::isfinite(v); }))
      rows_.push_back(std::move(row));
  }
}

bool RowSample::over(double share, const Test& test) const {
  return rows_.size() >= kLeastRows &&
         static_cast<double>(std::ranges::count_if(rows_, test)) > share * static_cast<double>(rows_.size());
}

double RowSample::correlation(size_t column, const std::function<double(const Row&)>& other) const {
  if (rows_.size() < kLeastRows) return 0;
  double mean_a = 0;
  double mean_b = 0;
  for (const Row& row : rows_) {
    mean_a += row[column];
    mean_b += other(row);
  }
  mean_a /= static_cast<double>(rows_.size());
  mean_b /= static_cast<double>(rows_.size());
  double aa = 0;
  double bb = 0;
  double ab = 0;
  for (const Row& row : rows_) {
    const double a = row[column] - mean_a;
    const double b = other(row) - mean_b;
    aa += a * a;
    bb += b * b;
    ab += a * b;
  }
  constexpr double kRounding = 1e-9;
  return aa > kRounding && bb > kRounding ? ab / std::sqrt(aa * bb) : 0;
}

bool RowSample::are_corners() const {
  // On a blank picture every box may be as large as the picture, and then its size too lies beyond its
  // centre.
  const auto is_narrow = [](size_t axis) {
    return [axis](const Row& row) { return row[axis] > 0.7F * row[axis + 2]; };
  };
  return over(0.98, [](const Row& row) { return !is_inverted(row); }) && over(0.25, is_narrow(0)) &&
         over(0.25, is_narrow(1)) && correlation(0, [](const Row& row) { return row[2]; }) > 0.5 &&
         correlation(1, [](const Row& row) { return row[3]; }) > 0.5;
}

bool RowSample::are_sizes() const { return over(0.5, is_inverted) && !are_offsets(); }

bool RowSample::are_offsets() const {
  const auto has_negative_end = [](const Row& row) { return row[2] < 0 || row[3] < 0; };
  const auto has_negative_start = [](const Row& row) { return row[0] < 0 || row[1] < 0; };
  return over(0.25, has_negative_end) || (over(0.5, is_inverted) && over(0.4, has_negative_start));
}

bool RowSample::are_fractions(int side) const {
  if (side < 32 || rows_.empty()) return false;
  if (rows_.size() >= kLeastRows) return all([](const Row& row) { return box_magnitude(row) <= 4; });
  // A short list may hold just one tiny object in the top left corner.
  return std::ranges::all_of(rows_, [](const Row& row) {
    return box_magnitude(row) <= 1.5F &&
           !std::all_of(row.values.begin(), row.values.begin() + kBoxValues, is_whole);
  });
}

bool RowSample::are_pixels(int side) const {
  const auto is_in_pixels = [&](const Row& row) {
    return box_magnitude(row) > 8 && box_magnitude(row) <= 4.0F * static_cast<float>(side);
  };
  return 2 * std::ranges::count_if(rows_, is_in_pixels) > std::ssize(rows_);
}

void check_box_units(const RowSample& sample, bool in_fractions, int side) {
  if (in_fractions && sample.are_pixels(side))
    throw Contradiction("its boxes are in pixels, not fractions", {"[detect]\nbox-units = \"pixels\""});
  if (!in_fractions && sample.are_fractions(side))
    throw Contradiction("its boxes are not in pixels", {"[detect]\nbox-units = \"fraction\""});
}

void check_keypoint_units(std::span<const Keypoint> points, const Edges& box) {
  const auto is_fraction = [](const Keypoint& point) {
    return std::abs(point.x) < 2 && std::abs(point.y) < 2;
  };
  const auto is_given = [](const Keypoint& point) { return !is_whole(point.x) && !is_whole(point.y); };
  if (box.left + box.top > 16 && std::ranges::all_of(points, is_fraction) &&
      std::ranges::any_of(points, is_given))
    throw Contradiction("its keypoints are not in pixels", {"[detect]\nkeypoint-units = \"fraction\""});
}

void contradict_undecoded() {
  throw Contradiction(
      "its boxes are still offsets from anchors or cells. Describe those with decoder = \"dense\" and its "
      "box-coding, or export the model with its boxes decoded");
}

void contradict_logits() {
  throw Contradiction(
      "its class scores are not from 0 to 1, so they lack their sigmoid or are no scores. Describe them with "
      "decoder = \"dense\" and its activation, or export the model with the sigmoid inside");
}

void contradict_deepstream(bool may_be_yolox) {
  std::vector<std::string> remedies{
      "# As the whole file, for a model that takes RGB from 0 to 1, as YOLOv5 to YOLO11 do:\n"
      "family = \"deepstream-yolo\""};
  if (may_be_yolox) {
    remedies.emplace_back(
        "# As the whole file, for a YOLOX, which takes BGR from 0 to 255:\n"
        "family = \"yolox\"\n[detect]\ndecoder = \"list\"");
  }
  throw Contradiction("its rows are corners, a score and a class number, as DeepStream-Yolo exports them",
                      std::move(remedies));
}

}  // namespace sluice
