#include "core/media/decoders/dense/checks.hpp"

#include <algorithm>

namespace sluice::dense {
namespace {

constexpr int kBoxValues = 4;

RowSample sample_of(const Choices& head, const Rows& rows) {
  std::vector<std::pair<Field, int>> columns;
  for (const Field field : {Field::objectness, Field::scores, Field::keypoints, Field::mask, Field::angle}) {
    for (int index = 0; index < head.fields.width(field); ++index) columns.emplace_back(field, index);
  }
  return {rows.count(), kBoxValues + std::ssize(columns), [&](int64_t row, int64_t column) {
            const Site site = head.fields.site_of(row);
            if (column < kBoxValues) return head.box.values(rows, site)[column];
            const auto& [field, index] = columns[column - kBoxValues];
            return rows.at(field, site, index);
          }};
}

bool check_all(const Choices& head, const Rows& rows) {
  const Evidence evidence(head, rows);
  // The checks of boxes and keypoints look at the rows that score well, so scores come first.
  check_activations(evidence);
  check_background(evidence);
  head.box.kind == BoxCoding::Kind::decoded ? check_decoded_boxes(evidence) : check_coded_boxes(evidence);
  check_keypoints(evidence);
  return !evidence.sample.empty();
}

void require_probabilities(const Choices& /*head*/, const Rows& /*rows*/, std::span<const Hit> hits) {
  const auto odd = std::ranges::find_if_not(hits, is_probability, &Hit::score);
  if (odd == hits.end()) return;
  throw Contradiction(
      fmt::format("it gave class {} a score of {}, so detect.activation or detect.fields is not its own",
                  odd->class_id, odd->score));
}

bool check_boxes(const Choices& head, const Rows& rows) {
  const Evidence evidence(head, rows);
  check_decoded_boxes(evidence);
  check_query_scores(evidence);
  return !evidence.sample.empty();
}

bool check_probabilities(const Choices& head, const Rows& rows) {
  const Evidence evidence(head, rows);
  if (evidence.sample.over(0.5, [&](const RowSample::Row& row) { return evidence.scores(row)[0] < -0.05F; }))
    contradict_logits();
  return true;
}

}  // namespace

const Checks kAllChecks{check_all, require_probabilities};
const Checks kBoxesChecks{check_boxes};
const Checks kProbabilityChecks{check_probabilities};

Evidence::Evidence(const Choices& choices, const Rows& all_rows)
    : head(choices), rows(all_rows), sample(sample_of(choices, all_rows)) {}

int Evidence::side() const {
  const Size input = head.anchors.at({}).input;
  return static_cast<int>(std::max(input.width, input.height));
}

std::vector<Hit> Evidence::objects() const {
  const std::vector<bool> all_classes;
  Candidates candidates(0.5F, all_classes);
  std::vector<Hit> hits = head.scoring.find(rows, candidates);
  if (10 * std::ssize(hits) > rows.count()) hits.clear();
  return hits;
}

std::string remedy(std::string_view key, std::string_view value) {
  return fmt::format("[detect]\n{} = \"{}\"", key, value);
}

}  // namespace sluice::dense
