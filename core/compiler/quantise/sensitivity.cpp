#include "core/compiler/quantise/sensitivity.hpp"

#include <algorithm>
#include <numeric>

// The squared errors of layers roughly add up, so the worst are found by halving the runs that hold them.

namespace sluice {
namespace {

constexpr double kHarmless = 0.05 * 0.05;  // a whole model's error that is not worth any speed
constexpr double kLeastErrorShare = 0.08;
constexpr double kMostWorkShare = 0.04;  // that stays in f32, where it takes several times as long

struct Suspect {
  size_t layer;
  double error;
};

void find_suspects(const Calibration& all, Interval run, double least, const ErrorMeasure& error_of,
                   std::vector<Suspect>& found) {
  const int64_t middle = std::midpoint(run.begin, run.end);
  for (const Interval half : {Interval{run.begin, middle}, Interval{middle, run.end}}) {
    if (half.begin == half.end) continue;
    const double error = error_of({all.begin() + half.begin, all.begin() + half.end});
    if (!(error >= least)) continue;
    if (half.end - half.begin == 1) {
      found.push_back({static_cast<size_t>(half.begin), error});
    } else {
      find_suspects(all, half, least, error_of, found);
    }
  }
}

}  // namespace

Calibration without_sensitive_layers(const Graph& imported, const Calibration& all,
                                     const ErrorMeasure& error_of) {
  const double whole = error_of(all);
  if (!(whole > kHarmless) || all.size() < 2) return all;
  std::vector<Suspect> suspects;
  find_suspects(all, {0, std::ssize(all)}, kLeastErrorShare * whole, error_of, suspects);

  std::vector<double> work;
  for (const CalibratedLayer& layer : layers_to_calibrate(imported)) {
    const Type& weights = imported.type(layer.node->inputs[1]);
    work.push_back(static_cast<double>(imported.type(layer.node->outputs[0]).count()) *
                   static_cast<double>(weights.count()) / static_cast<double>(weights.shape[0]));
  }
  std::ranges::sort(suspects, {}, [&](const Suspect& one) { return work.at(one.layer) / one.error; });
  double room = kMostWorkShare * std::reduce(work.begin(), work.end());
  std::vector<bool> stays_wide(all.size());
  for (const Suspect& suspect : suspects) {
    stays_wide[suspect.layer] = work[suspect.layer] <= room;
    if (stays_wide[suspect.layer]) room -= work[suspect.layer];
  }
  Calibration kept;
  for (size_t layer = 0; layer < all.size(); ++layer) {
    if (!stays_wide[layer]) kept.push_back(all[layer]);
  }
  return kept;
}

}  // namespace sluice
