#include "pipelines/process/evaluation/precision.hpp"

#include <algorithm>
#include <bitset>
#include <numeric>

namespace sluice::process {
namespace {

constexpr size_t kThresholds = 10;       ///< of IoU, from 0.5 to 0.95
constexpr size_t kMostDetections = 100;  ///< of a category in a picture
constexpr int kRecallLevels = 101;

struct AreaRange {
  double least;
  double most;

  [[nodiscard]] bool holds(double area) const { return area >= least && area <= most; }
};

/// All, small, medium and large.
constexpr std::array<AreaRange, 4> kSizes{{{0, 1e10}, {0, 32 * 32}, {32 * 32, 96 * 96}, {96 * 96, 1e10}}};

double area_of(const Bounds& box) { return box[2] * box[3]; }

/// Against a crowd, it is the share of the detection that lies inside.
double iou(const Bounds& found, const Truth& truth) {
  const auto along = [&](size_t axis) {
    return std::max(std::min(found[axis] + found[axis + 2], truth.box[axis] + truth.box[axis + 2]) -
                        std::max(found[axis], truth.box[axis]),
                    0.0);
  };
  const double shared = along(0) * along(1);
  return shared > 0 ? shared / (truth.crowd ? area_of(found) : area_of(found) + area_of(truth.box) - shared)
                    : 0;
}

/// What became of a detection, at each threshold.
struct Verdict {
  double score = 0;
  size_t rank = 0;  ///< in its picture
  std::bitset<kThresholds> matched;
  std::bitset<kThresholds> ignored;
};

/// Of one category and size, over all pictures.
struct Verdicts {
  size_t objects = 0;
  std::vector<Verdict> all;
};

/// Each detection, from the most confident, takes the free object that it overlaps most. One that is to be
/// ignored is taken only if no other will do.
void judge(std::vector<Truth> truths, const std::vector<Detected>& found, const AreaRange& size,
           Verdicts& verdicts) {
  const auto counts = [&](const Truth& truth) {
    return !truth.crowd && size.holds(truth.area.value_or(area_of(truth.box)));
  };
  const auto counted =
      static_cast<size_t>(std::stable_partition(truths.begin(), truths.end(), counts) - truths.begin());
  verdicts.objects += counted;
  std::vector<std::bitset<kThresholds>> taken(truths.size());
  std::vector<double> overlaps(truths.size());
  for (size_t rank = 0; rank < found.size(); ++rank) {
    std::ranges::transform(truths, overlaps.begin(),
                           [&](const Truth& truth) { return iou(found[rank].box, truth); });
    Verdict& verdict = verdicts.all.emplace_back(Verdict{found[rank].score, rank});
    for (size_t level = 0; level < kThresholds; ++level) {
      double least = 0.5 + static_cast<double>(level) * ((0.95 - 0.5) / (kThresholds - 1));
      std::optional<size_t> best;
      for (size_t index = 0; index < truths.size() && !(best && *best < counted && index >= counted);
           ++index) {
        if ((taken[index][level] && !truths[index].crowd) || overlaps[index] < least) continue;
        least = overlaps[index];
        best = index;
      }
      if (best) taken[*best][level] = true;
      verdict.matched[level] = best.has_value();
      verdict.ignored[level] = best ? *best >= counted : !size.holds(area_of(found[rank].box));
    }
  }
}

struct Curve {
  double precision = 0;  ///< the mean, over the levels of recall, of the best at that recall or more
  double recall = 0;
};

Curve curve_of(const Verdicts& verdicts, size_t level, size_t most_detections) {
  std::vector<double> precisions;  // as each further object is found
  double tried = 0;
  for (const Verdict& verdict : verdicts.all) {
    if (verdict.rank >= most_detections || verdict.ignored[level]) continue;
    ++tried;
    if (verdict.matched[level]) precisions.push_back(static_cast<double>(precisions.size() + 1) / tried);
  }
  std::partial_sum(precisions.rbegin(), precisions.rend(), precisions.rbegin(), std::ranges::max);
  const auto recall_at = [&](size_t objects) {
    return static_cast<double>(objects) / static_cast<double>(verdicts.objects);
  };
  Curve curve{0, recall_at(precisions.size())};
  size_t at = 0;
  for (int step = 0; step < kRecallLevels; ++step) {
    while (at < precisions.size() && recall_at(at + 1) < step * 0.01) ++at;
    if (at < precisions.size()) curve.precision += precisions[at] / kRecallLevels;
  }
  return curve;
}

Curve mean_curve(const Verdicts& verdicts, size_t most_detections = kMostDetections) {
  Curve mean;
  for (size_t level = 0; level < kThresholds; ++level) {
    const Curve curve = curve_of(verdicts, level, most_detections);
    mean = {mean.precision + curve.precision / kThresholds, mean.recall + curve.recall / kThresholds};
  }
  return mean;
}

using BySize = std::array<Verdicts, kSizes.size()>;

std::map<size_t, BySize> judge_all(const Dataset& dataset,
                                   const std::vector<std::vector<Detected>>& detections) {
  std::map<size_t, BySize> by_category;
  for (size_t index = 0; index < detections.size(); ++index) {
    std::map<size_t, std::pair<std::vector<Truth>, std::vector<Detected>>> parts;
    for (const Truth& truth : dataset.pictures[index].truths) parts[truth.category].first.push_back(truth);
    for (const Detected& found : detections[index]) parts[found.category].second.push_back(found);
    for (auto& [category, part] : parts) {
      auto& [truths, found] = part;
      std::ranges::stable_sort(found, std::greater(), &Detected::score);
      found.resize(std::min(found.size(), kMostDetections));
      for (size_t size = 0; size < kSizes.size(); ++size)
        judge(truths, found, kSizes[size], by_category[category][size]);
    }
  }
  return by_category;
}

}  // namespace

Measures measure(const Dataset& dataset, const std::vector<std::vector<Detected>>& detections) {
  Measures measures;
  std::array<std::vector<double>, measures.overall.size()> values;  // a value for each category
  for (auto& [category, by_size] : judge_all(dataset, detections)) {
    for (size_t size = 0; size < kSizes.size(); ++size) {
      Verdicts& verdicts = by_size[size];
      if (verdicts.objects == 0) continue;
      std::ranges::stable_sort(verdicts.all, std::greater(), &Verdict::score);
      const Curve mean = mean_curve(verdicts);
      values[size == 0 ? 0 : 2 + size].push_back(mean.precision);
      values[8 + size].push_back(mean.recall);
      if (size > 0) continue;
      values[1].push_back(curve_of(verdicts, 0, kMostDetections).precision);
      values[2].push_back(curve_of(verdicts, kThresholds / 2, kMostDetections).precision);
      values[6].push_back(mean_curve(verdicts, 1).recall);
      values[7].push_back(mean_curve(verdicts, 10).recall);
      measures.categories[category] = {verdicts.objects, mean.precision, values[1].back()};
    }
  }
  for (size_t index = 0; index < values.size(); ++index) {
    const std::vector<double>& all = values[index];
    if (!all.empty())
      measures.overall[index] = std::reduce(all.begin(), all.end()) / static_cast<double>(all.size());
  }
  return measures;
}

}  // namespace sluice::process
