#include "core/media/changes/change_watch.hpp"

#include <charconv>
#include <cmath>
#include <deque>

#include "core/base/error.hpp"
#include "core/media/changes/dense_fallback.hpp"
#include "core/media/changes/tolerance_map.hpp"
#include "core/media/decoders/heads/planes.hpp"
#include "core/media/results/geometry.hpp"
#include "core/media/video/analyser.hpp"
#include "core/runtime/changes.hpp"

namespace sluice {
namespace {

// The most that `auto` tolerates. A detector's objects show where to be strict, so elsewhere it can be
// lenient.
constexpr float kDetectorCeiling = 0.2F;
constexpr float kCeiling = 0.05F;
constexpr float kNearMotion = 0.25F;  // a tolerance scale; with 0.5, a person who fades in is found late

constexpr int kLongestInterval = 48;  // between checks, in frames
constexpr int kShortestInterval = 6;
constexpr double kLeastAgreement = 0.98;  // in one check
constexpr float kWidestGap = 0.2F;
constexpr float kLeastTolerance = 0.004F;
constexpr float kRecovery = 1.15F;  // for each good check

constexpr float kSuddenMotion = 1.5F;
constexpr float kDriftingShare = 0.04F;  // of the cells

constexpr double kMemory = 1000;  // pictures

/// Notices slow change. Each layer lets a little of it pass unseen, and through many layers that adds up.
class Drift {
 public:
  /// With each cell's motion in a run. True if, since `clear`, much has changed, and mostly not suddenly.
  bool add(std::span<const float> motion) {
    sums_.resize(motion.size());
    float drifting = 0;
    float sudden = 0;
    for (size_t cell = 0; cell < motion.size(); ++cell) {
      sums_[cell] += motion[cell] > kSuddenMotion ? -INFINITY : motion[cell];
      drifting += sums_[cell] >= 1 ? 1 : 0;
      sudden += sums_[cell] < 0 ? 1 : 0;
    }
    return drifting > std::max(sudden, kDriftingShare * static_cast<float>(motion.size()));
  }

  void clear() { sums_.clear(); }

 private:
  std::vector<float> sums_;
};

}  // namespace

std::optional<ChangeTolerance> ChangeTolerance::parse(std::string_view text) {
  if (text.empty() || equal_ignoring_case(text, "off")) return std::nullopt;
  if (equal_ignoring_case(text, "auto")) return ChangeTolerance{.automatic = true};
  float value = -1;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), value).ptr;
  require(end == text.data() + text.size() && value >= 0 && value <= 1,
          "change-tolerance is '{}': use off, auto or a number from 0 to 1, such as 0.05", text);
  return ChangeTolerance{.value = value};
}

Workload change_workload(const Analyser& analyser, int threads) {
  const auto create_request = [threads, dense = analyser.executable(),
                               sparing = analyser.change_aware()]() -> Engine::Run {
    return [threads, whole = std::shared_ptr<Request>(dense->create_request()),
            part = std::shared_ptr<Request>(sparing->create_request())](
               Tensors inputs, std::span<const Sampling> pictures, StreamState* state) {
      return (state != nullptr ? part : whole)->run(inputs, pictures, {.threads = threads, .state = state});
    };
  };
  return {.single = {analyser.change_aware().get(), 1, create_request}, .stateful = true};
}

/// The whole frame, or one tile of it.
struct ChangeWatch::View {
  StreamState state;
  ToleranceMap tolerances;
  Drift drift;
  DenseFallback dense_fallback;
  int interval = kShortestInterval;
  int unchecked = 0;  // frames
};

struct ChangeWatch::Views final : StreamState::Part {
  std::deque<View> views;
};

ChangeWatch::ChangeWatch(std::shared_ptr<const Analyser> analyser, ChangeTolerance tolerance)
    : analyser_(std::move(analyser)),
      automatic_(tolerance.automatic),
      ceiling_(!automatic_            ? tolerance.value
               : analyser_->detects() ? kDetectorCeiling
                                      : kCeiling),
      tolerance_(ceiling_) {}

ChangeWatch::View& ChangeWatch::view_of(StreamState& state, size_t number) {
  std::deque<View>& views = state.part<Views>(this).views;
  views.resize(std::max(views.size(), number + 1));
  return views[number];
}

bool ChangeWatch::goes_dense(StreamState& state, size_t number, const Sampling& picture) {
  if (!view_of(state, number).dense_fallback.take(picture)) return false;
  account(1, nullptr);
  return true;
}

ChangeWatch::Outcome ChangeWatch::run(const Engine::Run& request, StreamState& state, size_t number,
                                      const Sampling& picture, Mask& recomputed) {
  View& view = view_of(state, number);
  const std::span pictures(&picture, 1);
  view.state.enter(analyser_->change_aware());
  Changes& changes = Changes::of(view.state);
  changes.tolerance = tolerance_;
  changes.tolerance_scale_near_motion = automatic_ && analyser_->detects() ? kNearMotion : 1;
  Tensors outputs = request({}, pictures, &view.state);
  const PlaneSize plane{Changes::cells(analyser_->width()), Changes::cells(analyser_->height()),
                        analyser_->width(), analyser_->height()};
  recomputed = MaskGrid(box_of(picture.source), picture, plane).nearest([&](int column, int row) {
    return static_cast<uint8_t>(std::clamp(changes.work_map[row * plane.columns + column], 0.0F, 1.0F) * 255);
  });
  double work = changes.work;
  double cost = changes.cost;

  const bool checks =
      ++view.unchecked >= (view.drift.add(changes.motion) ? kShortestInterval : view.interval);
  const bool attends = automatic_ && analyser_->detects() && work > 0;
  Findings findings = checks || attends ? analyser_->survey(outputs, picture) : Findings{};
  if (attends && view.tolerances.update(findings.objects, picture, plane.columns, changes)) {
    outputs = request({}, pictures, &view.state);
    work += changes.work;
    cost += changes.cost;
    findings = analyser_->survey(outputs, picture);
    view.tolerances.correct(findings.objects);
  }
  view.tolerances.spend(work);
  view.dense_fallback.weigh(cost);

  Agreement agreement;
  if (checks) {
    changes.afresh = true;
    outputs = request({}, pictures, &view.state);
    const Findings spared = std::exchange(findings, analyser_->survey(outputs, picture));
    agreement.add(findings, spared);
    judge(view, agreement);
  }
  account(work + (checks ? 1 : 0), checks ? &agreement : nullptr);
  if (!checks && !attends) return {outputs};
  return {outputs, analyser_->sift(std::move(findings))};
}

void ChangeWatch::judge(View& view, const Agreement& agreement) {
  const bool is_good = agreement.share() >= kLeastAgreement && agreement.widest_gap <= kWidestGap;
  view.unchecked = 0;
  view.drift.clear();
  view.interval = is_good      ? std::min(2 * view.interval, kLongestInterval)
                  : automatic_ ? kShortestInterval
                               : view.interval;
  if (!automatic_) return;
  const std::scoped_lock lock(mutex_);
  tolerance_ =
      is_good ? std::min(tolerance_ * kRecovery, ceiling_) : std::max(tolerance_ / 2, kLeastTolerance);
}

void ChangeWatch::account(double work, const Agreement* check) {
  const auto add = [](Recent& recent, double sum, double weight) {
    constexpr double kKept = 1 - 1 / kMemory;
    recent = {recent.sum * kKept + sum, recent.weight * kKept + weight};
  };
  const std::scoped_lock lock(mutex_);
  add(work_, work, 1);
  add(agreement_, check != nullptr ? check->agreed : 0, check != nullptr ? check->total : 0);
  checks_ += check != nullptr ? 1 : 0;
}

ChangeStatistics ChangeWatch::statistics() const {
  // Once all that was ever found is long gone, there is nothing to disagree on.
  const auto mean = [](const Recent& recent) {
    return recent.weight > 1e-3 ? recent.sum / recent.weight : 1;
  };
  const std::scoped_lock lock(mutex_);
  return {mean(agreement_), mean(work_), tolerance_, checks_};
}

}  // namespace sluice
