// Many heads have the shape of a YOLO's. These checks tell which one a model has, and name its description.

#include <algorithm>
#include <cmath>

#include "core/media/decoders/dense/checks.hpp"

namespace sluice::dense {
namespace {

constexpr int kBoxValues = 4;

using Row = RowSample::Row;

std::array<float, 4> last_box(const Choices& head, const Rows& rows) {
  return rows.count() == 0 ? std::array<float, 4>{}
                           : head.box.values(rows, head.fields.site_of(rows.count() - 1));
}

/// The last row lies in the far corner, which is at (1, 1) if boxes are fractions.
bool ends_in_far_corner(const Choices& head, const Rows& rows) {
  const std::array box = last_box(head, rows);
  return std::abs(box[0] - 1) < 0.25F && std::abs(box[1] - 1) < 0.25F;
}

/// The one class of a YOLOv5 may score exactly 1 everywhere.
bool ends_in_class_number(const RowSample& sample) {
  return sample.all([](const Row& row) { return is_whole(row[5]); }) &&
         !sample.all([](const Row& row) { return row[5] == 1; }) &&
         (sample.are_corners() ||
          sample.over(0.5, [](const Row& row) { return !is_whole(row[4]) && row[5] != 1; }));
}

std::string keypoints_remedy(int64_t values, int each) {
  return fmt::format("[detect]\nextras = \"keypoints\"\nkeypoints = {}\nkeypoint-values = {}", values / each,
                     each);
}

/// The first column that is no score shows where the keypoints or the angle begin.
void check_extras(const Evidence& evidence) {
  const Choices& head = evidence.head;
  const auto is_no_score = [&](int64_t column) {
    return evidence.sample.over(0.02, [&](const Row& row) { return !is_probability(row[column]); });
  };
  const auto first_class = static_cast<int64_t>(evidence.first_score());
  const int64_t end = first_class + head.classes();
  if (head.points.fields.size() == 3 && head.points.width() % 2 == 0 && is_no_score(end + 2))
    throw Contradiction("its keypoints have no confidence", {keypoints_remedy(head.points.width(), 2)});
  int64_t column = kBoxValues;
  while (column < end && !is_no_score(column)) ++column;
  if (column == end) return;
  if (column <= first_class || head.prototypes) contradict_logits();
  const int64_t rest = end + head.points.width() + head.fields.width(Field::angle) - column;
  if (rest == 1) throw Contradiction("its last value is no class score", {remedy("extras", "angle")});
  const int each = rest % 3 == 0 && !is_no_score(column + 2) ? 3 : 2;
  if (rest % each != 0) contradict_logits();
  throw Contradiction(fmt::format("its last {} values are no class scores", rest),
                      {keypoints_remedy(rest, each)});
}

bool check_yolo(const Choices& head, const Rows& rows) {
  const Evidence evidence(head, rows);
  const RowSample& sample = evidence.sample;
  const bool are_corners = head.box.format != BoxFormat::xyxy && sample.are_corners();
  const bool has_six_by_row =
      evidence.first_score() + head.classes() == 6 && head.fields.blocks(Field::scores)[0].steps.cell == 6;
  if (has_six_by_row && ends_in_class_number(sample)) {
    if (are_corners || head.box.format == BoxFormat::xyxy) contradict_deepstream(false);
    throw Contradiction("its rows end in a class number",
                        {"# As the whole file, for a model that takes RGB from 0 to 1:\nfamily = "
                         "\"deepstream-yolo\"\n[detect]\n"
                         R"(columns = ["cx", "cy", "w", "h", "score", "class"])"});
  }
  // A transformer's queries come in hundreds, and in no order.
  const bool is_grid = rows.count() % 100 != 0 || rows.count() > 1000;
  const bool in_pixels = head.box.units == Units::pixels;
  if (sample.are_offsets() || (is_grid && sample.rows().size() > 1 && sample.are_fractions(evidence.side()) &&
                               in_pixels && !ends_in_far_corner(head, rows)))
    contradict_undecoded();
  check_box_units(sample, !in_pixels, evidence.side());
  if (are_corners)
    throw Contradiction("its boxes are corners",
                        {remedy("box-format", BoxCoding::name_of(BoxFormat::xyxy, head.box.y_first))});
  check_extras(evidence);
  check_keypoints(evidence);
  return !sample.empty();
}

void watch_yolo(const Choices& head, const Rows& rows, std::span<const Hit> hits) {
  if (head.box.units == Units::pixels && ends_in_far_corner(head, rows))
    throw Contradiction("its boxes are not in pixels", {remedy("box-units", "fraction")});
  for (const Hit& hit : hits) {
    require(is_probability(hit.score),
            "the model gave class {} a score of {}, so that is no class: if it has keypoints or angles, set "
            "detect.extras in its description",
            hit.class_id, hit.score);
  }
}

/// Other heads have YOLOX's shape, and decode their own boxes.
[[noreturn]] void contradict_decoded(const Evidence& evidence) {
  const RowSample& sample = evidence.sample;
  const int classes = evidence.head.classes();
  const bool are_corners = sample.are_corners();
  const bool are_fractions = sample.all([](const Row& row) { return row[0] <= 4; });
  if (classes == 1 && are_corners && sample.all([](const Row& row) { return is_whole(row[5]); }))
    contradict_deepstream(true);
  const auto described_as = [&](std::string_view model, int count, std::string_view family,
                                std::string_view objectness) {
    return fmt::format(
        "# As the whole file, for {} ({} class{}):\nfamily = \"{}\"\n[detect]\ndecoder = \"yolo\"\nlayout "
        "= \"by-row\"\nobjectness = \"{}\"{}{}",
        model, count, count == 1 ? "" : "es", family, objectness,
        are_corners ? "\nbox-format = \"xyxy\"" : "", are_fractions ? "\nbox-units = \"fraction\"" : "");
  };
  std::vector<std::string> remedies{
      described_as("a YOLOX that decodes its own boxes", classes, "yolox", "first"),
      described_as("a YOLOv8 or later, with a row for each candidate", classes + 1, "yolov8", "none")};
  if (classes + 1 == 80) std::swap(remedies[0], remedies[1]);
  // YOLOv6 has no objectness, and fills that column with ones.
  if (sample.all([](const Row& row) { return row[kBoxValues] == 1; }))
    remedies = {described_as("YOLOv6", classes, "yolov5", "first")};
  throw Contradiction(fmt::format("it has YOLOX's shape, but its boxes are already in {}",
                                  are_fractions ? "fractions" : "pixels"),
                      std::move(remedies));
}

/// No offset in cells, or logarithm of a size, is this large.
bool are_large(float a, float b) { return std::isfinite(a) && std::isfinite(b) && a > 10 && b > 10; }

bool check_yolox(const Choices& head, const Rows& rows) {
  const Evidence evidence(head, rows);
  const RowSample& sample = evidence.sample;
  const auto across = [&](const Row& row) {
    const Anchor anchor = evidence.anchor(row);
    return anchor.x + anchor.cell.width / 2;
  };
  if (sample.over(0.5, [](const Row& row) { return are_large(row[0], row[1]); }) ||
      sample.correlation(0, across) > 0.8)
    contradict_decoded(evidence);
  const auto has_logits = [](const Row& row) {
    return !std::all_of(row.values.begin() + kBoxValues, row.values.end(), is_probability);
  };
  if (sample.over(0.25, has_logits)) contradict_logits();
  return !sample.empty();
}

void watch_yolox(const Choices& head, const Rows& rows, std::span<const Hit> hits) {
  const auto is_in_pixels = [&](const Hit& hit) {
    const std::array box = head.box.values(rows, hit.site);
    return are_large(box[2], box[3]);
  };
  // In pixels, the last centre is in the far corner.
  const std::array last = last_box(head, rows);
  if (are_large(last[0], last[1]) || std::ranges::any_of(hits, is_in_pixels))
    contradict_decoded(Evidence(head, rows));
}

}  // namespace

const Checks kYoloChecks{check_yolo, watch_yolo};
const Checks kYoloxChecks{check_yolox, watch_yolox};

}  // namespace sluice::dense
