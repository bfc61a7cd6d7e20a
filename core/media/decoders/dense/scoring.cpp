#include "core/media/decoders/dense/scoring.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace sluice::dense {
namespace {

using Activation = Scoring::Activation;

/// The logit at which a sigmoid, or a softmax over two, reaches `probability`; less a rounding margin.
float least_logit(float probability) {
  const float bounded = std::min(probability, 0.99F);
  return std::log(bounded) - std::log1p(-bounded) - 1e-3F;
}

/// Goes through the rows of one anchor of one level. Nearly all fail a test of their raw values, which comes
/// first and follows the order of memory; only the rest are scored.
class Scan {
 public:
  Scan(const Scoring& scoring, const Rows& rows, int level, int anchor, Candidates& candidates,
       std::vector<Hit>& hits)
      : scoring_(scoring),
        rows_(rows),
        level_(level),
        anchor_(anchor),
        cells_(rows.cells(level)),
        scores_(rows.of(Field::scores, level)),
        classes_(rows.map().width(Field::scores) - scoring.backgrounds()),
        candidates_(candidates),
        hits_(hits) {}

  void run() {
    if (scoring_.has_objectness) return by_objectness();
    least_ = scoring_.least_value(candidates_.threshold());
    if (scoring_.activation == Activation::softmax && scoring_.backgrounds() == 0) least_ = -INFINITY;
    return scores_.steps.value == 1 && classes_ > 1 ? along_rows() : along_planes();
  }

 private:
  /// Class scores are at most 1, so the objectness bounds the confidence.
  void by_objectness() {
    const FieldValues objectness = rows_.of(Field::objectness, level_);
    const float least = scoring_.least_value(candidates_.threshold());
    for (int64_t cell = 0; cell < cells_; ++cell) {
      const float value = objectness.at(anchor_, cell);
      if (candidates_.check(value) && value >= least)
        score(cell, scoring_.objectness_is_logit ? sigmoid(value) : value, -INFINITY);
    }
  }

  void along_rows() {
    for (int64_t cell = 0; cell < cells_; ++cell) {
      const float least = least_at(cell);
      if (!scores_.values.are_below(least, first_class_at(cell), classes_)) score(cell, 1, least);
    }
  }

  void along_planes() {
    constexpr int64_t kRun = 256;  // cells that are ruled out together
    std::vector<float> highest(cells_, std::numeric_limits<float>::lowest());
    const int64_t step = scores_.steps.cell;
    const bool has_runs = step == 1 && scoring_.activation != Activation::softmax;
    for (int id = 0; id < classes_; ++id) {
      const int64_t start = first_class_at(0) + id * scores_.steps.value;
      for (int64_t first = 0; first < cells_; first += kRun) {
        const int64_t end = std::min(first + kRun, cells_);
        if (has_runs && scores_.values.are_below(least_, start + first, static_cast<int>(end - first)))
          continue;
        for (int64_t cell = first; cell < end; ++cell) {
          const float value = scores_.values[start + cell * step];
          if (value > highest[cell] || std::isnan(value)) highest[cell] = value;
        }
      }
    }
    for (int64_t cell = 0; cell < cells_; ++cell) {
      const float least = least_at(cell);
      if (candidates_.check(highest[cell]) && highest[cell] >= least) score(cell, 1, least);
    }
  }

  [[nodiscard]] int64_t first_class_at(int64_t cell) const {
    return scores_.offset(anchor_, cell) + scoring_.first_class() * scores_.steps.value;
  }

  /// The raw value that a class must reach. Under a softmax it must keep up with the background.
  float least_at(int64_t cell) {
    if (scoring_.activation != Activation::softmax || scoring_.backgrounds() == 0) return least_;
    const float background = scores_.at(anchor_, cell, scoring_.first_class() == 1 ? 0 : classes_);
    return candidates_.check(background) ? least_ + background : INFINITY;
  }

  void score(int64_t cell, float objectness, float least) {
    const BestClass best = best_class(scores_.values, first_class_at(cell), classes_, scores_.steps.value);
    if (!candidates_.check(best.value) || best.value < least) return;
    float total = 0;
    if (scoring_.activation == Activation::softmax) {
      for (int i = 0; i < classes_ + scoring_.backgrounds(); ++i)
        total += std::exp(scores_.at(anchor_, cell, i) - best.value);
    }
    const int end = scoring_.multi_label ? classes_ : best.id + 1;
    for (int id = scoring_.multi_label ? 0 : best.id; id < end; ++id) {
      float value = scores_.at(anchor_, cell, scoring_.first_class() + id);
      if (scoring_.activation == Activation::sigmoid) value = sigmoid(value);
      if (scoring_.activation == Activation::softmax) value = std::exp(value - best.value) / total;
      const float confidence =
          raised(objectness, scoring_.objectness_power) * raised(value, scoring_.class_power);
      if (candidates_.passes(confidence) && is_peak(cell, id))
        hits_.push_back({{level_, anchor_, cell}, confidence, id});
    }
  }

  static float raised(float value, float power) {
    return power == 1 ? value : std::pow(std::max(value, 0.0F), power);
  }

  [[nodiscard]] bool is_peak(int64_t cell, int id) const {
    const int64_t reach = scoring_.peak_reach;
    if (reach == 0) return true;
    const Grid& grid = rows_.map().levels()[level_].grid;
    const auto value = [&](int64_t at) { return scores_.at(anchor_, at, scoring_.first_class() + id); };
    const int64_t row = cell / grid.columns;
    const int64_t column = cell % grid.columns;
    for (int64_t y = std::max<int64_t>(row - reach, 0); y <= row + reach && y < grid.rows; ++y) {
      for (int64_t x = std::max<int64_t>(column - reach, 0); x <= column + reach && x < grid.columns; ++x) {
        if (value(y * grid.columns + x) > value(cell)) return false;
      }
    }
    return true;
  }

  const Scoring& scoring_;
  const Rows& rows_;
  int level_;
  int anchor_;
  int64_t cells_;
  FieldValues scores_;
  int classes_;
  Candidates& candidates_;
  std::vector<Hit>& hits_;
  float least_ = 0;
};

}  // namespace

Scoring Scoring::read(Description& description, const FieldList& fields, const Anchors& anchors) {
  Scoring scoring{description.choice("detect.activation", {"none", "sigmoid", "softmax"}, Activation::none),
                  description.choice("detect.background", {"none", "first", "last"}, Background::none),
                  fields.has(Field::objectness)};
  if (scoring.has_objectness) {
    scoring.objectness_is_logit = description.flag("detect.objectness-activation", "none", "sigmoid",
                                                   scoring.activation != Activation::none);
    const Description::Numbers powers = description.numbers("detect.score-powers", {1, 1});
    if (powers.size() != 2 || std::ranges::min(powers) < 0.01 || std::ranges::max(powers) > 100)
      description.refuse("detect.score-powers",
                         "must be two numbers from 0.01 to 100: for the objectness, and for the class");
    scoring.objectness_power = static_cast<float>(powers[0]);
    scoring.class_power = static_cast<float>(powers[1]);
  }
  scoring.multi_label = description.flag("detect.multi-label", "off", "on");
  if (anchors.has_grid()) {
    const int side = description.integer("detect.peaks", 1, 1, 15);
    if (side % 2 == 0) description.refuse("detect.peaks", "must be odd");
    scoring.peak_reach = side / 2;
  }
  return scoring;
}

float Scoring::least_value(float threshold) const {
  if (!has_objectness) return activation == Activation::none ? threshold : least_logit(threshold);
  if (objectness_power != 1) threshold = std::pow(threshold, 1 / objectness_power) * 0.999F;
  return objectness_is_logit ? least_logit(threshold) : threshold;
}

std::vector<Hit> Scoring::find(const Rows& rows, Candidates& candidates) const {
  const std::vector<Level>& levels = rows.map().levels();
  std::vector<Hit> hits;
  for (int level = 0; level < std::ssize(levels); ++level) {
    for (int anchor = 0; anchor < levels[level].anchors; ++anchor)
      Scan(*this, rows, level, anchor, candidates, hits).run();
  }
  return hits;
}

}  // namespace sluice::dense
