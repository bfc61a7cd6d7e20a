#include "core/media/changes/change_watch.hpp"

#include <cmath>

#include "core/base/error.hpp"
#include "core/base/parse.hpp"
#include "core/media/video/analyser.hpp"

namespace sluice {
namespace {

// The highest tolerance under `auto`. A detector's can be higher, because it is lowered around the objects.
constexpr float kDetectorCeiling = 0.2F;
constexpr float kCeiling = 0.05F;

constexpr int kLongestInterval = 48;      // between checks, in frames
constexpr double kLeastAgreement = 0.98;  // in one check
constexpr float kWidestGap = 0.2F;
constexpr float kLeastTolerance = 0.004F;
constexpr float kRecovery = 1.15F;  // for each good check

constexpr float kSuddenMotion = 1.5F;
constexpr float kDriftingShare = 0.04F;  // of the cells

constexpr double kMemory = 1000;  // pictures

}  // namespace

std::optional<ChangeTolerance> ChangeTolerance::parse(std::string_view text) {
  if (text.empty() || equal_ignoring_case(text, "off")) return std::nullopt;
  if (equal_ignoring_case(text, "auto")) return ChangeTolerance{.automatic = true};
  const float value = parse_number<float>(text).value_or(-1);
  require(value >= 0 && value <= 1,
          "change-tolerance is '{}': use off, auto or a number from 0 to 1, such as 0.05", text);
  return ChangeTolerance{.value = value};
}

/// Notices slow change. Each layer lets a little of it pass unseen, and through many layers that adds up.
/// True if much has changed since the last check, and mostly not suddenly.
bool ChangeWatch::View::drifts() {
  const std::vector<float>& motion = state.changes.motion;
  motion_.resize(motion.size());
  float drifting = 0;
  float sudden = 0;
  for (size_t cell = 0; cell < motion.size(); ++cell) {
    motion_[cell] += motion[cell] > kSuddenMotion ? -INFINITY : motion[cell];
    drifting += motion_[cell] >= 1 ? 1 : 0;
    sudden += motion_[cell] < 0 ? 1 : 0;
  }
  return drifting > std::max(sudden, kDriftingShare * static_cast<float>(motion.size()));
}

bool ChangeWatch::View::is_check_due() { return ++unchecked_ >= (drifts() ? kShortestInterval : interval_); }

ChangeWatch::ChangeWatch(std::shared_ptr<const Analyser> analyser, ChangeTolerance tolerance)
    : analyser_(std::move(analyser)),
      automatic_(tolerance.automatic),
      ceiling_(!automatic_            ? tolerance.value
               : analyser_->detects() ? kDetectorCeiling
                                      : kCeiling),
      tolerance_(ceiling_) {}

bool ChangeWatch::follows_objects() const { return automatic_ && analyser_->detects(); }

ChangeWatch::View& ChangeWatch::view(size_t number) {
  views_.resize(std::max(views_.size(), number + 1));
  return views_[number];
}

void ChangeWatch::record_check(View& view, double work, const Agreement& agreement) {
  account(work, agreement);
  const bool is_good = agreement.share() >= kLeastAgreement && agreement.widest_gap <= kWidestGap;
  view.unchecked_ = 0;
  view.motion_.clear();
  view.interval_ = is_good      ? std::min(2 * view.interval_, kLongestInterval)
                   : automatic_ ? View::kShortestInterval
                                : view.interval_;
  if (!automatic_) return;
  const std::scoped_lock lock(mutex_);
  tolerance_ =
      is_good ? std::min(tolerance_ * kRecovery, ceiling_) : std::max(tolerance_ / 2, kLeastTolerance);
}

void ChangeWatch::account(double work, const std::optional<Agreement>& check) {
  const auto add = [](MovingMean& recent, double sum, double weight) {
    constexpr double kKept = 1 - 1 / kMemory;
    recent = {recent.sum * kKept + sum, recent.weight * kKept + weight};
  };
  const std::scoped_lock lock(mutex_);
  add(work_, work, 1);
  add(agreement_, check ? check->agreed : 0, check ? check->total : 0);
  checks_ += check ? 1 : 0;
}

ChangeStatistics ChangeWatch::statistics() const {
  // Once all that was ever found is long gone, there is nothing to disagree on.
  const auto mean = [](const MovingMean& recent) {
    return recent.weight > 1e-3 ? recent.sum / recent.weight : 1;
  };
  const std::scoped_lock lock(mutex_);
  return {mean(agreement_), mean(work_), tolerance_, checks_};
}

}  // namespace sluice
