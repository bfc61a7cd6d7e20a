#include "devices/cpu/passes/form_bands.hpp"

#include <algorithm>

#include "core/graph/ops/narrow.hpp"
#include "core/program/band.hpp"

// The cheapest way to cut the list of commands into bands, by dynamic programming. Costs are rough cycles on
// a core with 64-byte vectors and a second-level cache of about a megabyte.

namespace sluice::cpu {
namespace {

constexpr double kLineBytes = 64;
constexpr double kWaitCycles = 3000;       // for all threads to finish
constexpr double kCallCycles = 300;        // for one command in one step
constexpr double kRepeatedShare = 0.7;     // of the cost of rows computed twice: a single thread repeats none
constexpr int64_t kStepBytes = 320 << 10;  // what one step should touch
constexpr int64_t kMaxStepBytes = 700 << 10;
constexpr uint64_t kMaxWeightBytes = 320 << 10;  // every step reads all of them
constexpr int64_t kLeastUnits = 4;

/// What it costs to read or write a tensor in the arena, beyond a local one.
double memory_cycles(const View& view) {
  constexpr double kCached = 200 << 10;
  constexpr double kLarge = 800 << 10;
  const auto bytes = static_cast<double>(view.type.bytes());
  return bytes / kLineBytes * (bytes > kLarge ? 3 : bytes > kCached ? 1.5 : 0.3);
}

double compute_cycles(const Command& command) {
  const double vectors = static_cast<double>(command.outputs[0].type.count()) * sizeof(float) / kLineBytes;
  if (ops::conv_of(command.op) == nullptr) return 4 * vectors;
  const Type& weights = command.inputs[1].type;
  return vectors * (4 + static_cast<double>(weights.bytes()) / sizeof(float) / weights.shape[0]);
}

struct Choice {
  double cost = 0;
  Band band;
  std::vector<uint32_t> locals;
};

class BandPartitioner {
 public:
  BandPartitioner(Program& program, const Target& target)
      : program_(program), live_ranges_(program.storages.size(), {-1, 0}) {
    for (const Command& command : program.commands) {
      const int64_t index = std::ssize(rules_);
      std::optional<RowRule> rule = target.runs_by_rows(command.kernel) ? row_rule(command) : std::nullopt;
      rules_.push_back(rule ? std::move(*rule) : RowRule{});
      for (const std::vector<View>* views : {&command.inputs, &command.outputs}) {
        for (const View& view : *views) {
          Interval& live = live_ranges_[view.storage];
          live = {live.begin < 0 ? index : live.begin, index + 1};
        }
      }
    }
    for (const View& view : program.outputs) live_ranges_[view.storage].end = INT64_MAX;
  }

  void run() {
    // Entry i has the least cost of the commands before i, and the last band of that partition.
    std::vector<Choice> best(rules_.size() + 1);
    for (uint32_t end = 1; end < best.size(); ++end) {
      best[end] = {best[end - 1].cost + kWaitCycles, {end - 1, 1}};
      if (rules_[end - 1].rows < kLeastUnits) continue;
      for (uint32_t count = 2; count <= std::min<size_t>(end, kMaxBandCommands); ++count) {
        if (rules_[end - count].rows < kLeastUnits) break;
        std::optional<Choice> choice = cost_of({end - count, count});
        if (!choice) continue;
        choice->cost += best[end - count].cost;
        if (choice->cost < best[end].cost) best[end] = std::move(*choice);
      }
    }
    for (size_t end = rules_.size(); end > 0; end = best[end].band.first) {
      if (best[end].band.count > 1) program_.bands.push_back(best[end].band);
      for (const uint32_t storage : best[end].locals) program_.storages[storage].space = Space::local;
    }
    std::ranges::reverse(program_.bands);
  }

 private:
  /// The cost is that of waiting and of running as a band, less the traffic saved.
  [[nodiscard]] std::optional<Choice> cost_of(Band band) const {
    const auto commands = std::span(program_.commands).subspan(band.first, band.count);
    Choice choice{kWaitCycles, band};
    uint64_t weight_bytes = 0;
    for (const Command& command : commands) {
      for (const View& view : command.inputs) {
        weight_bytes += view.packed ? program_.storages[view.storage].bytes : 0;
        if (std::ranges::count(choice.locals, view.storage) != 0) choice.cost -= memory_cycles(view);
      }
      const View& result = command.outputs[0];
      const Interval live = live_ranges_[result.storage];
      if (live.begin < band.first || live.end > band.first + band.count) continue;
      choice.cost -= memory_cycles(result);
      if (std::ranges::count(choice.locals, result.storage) == 0) choice.locals.push_back(result.storage);
    }
    if (weight_bytes > kMaxWeightBytes) return std::nullopt;
    const std::optional<BandPlan> plan =
        plan_band(commands, std::span(rules_).subspan(band.first, band.count), choice.locals);
    if (!plan || plan->units < kLeastUnits) return std::nullopt;
    return add_overhead(*plan, choice) ? std::optional(std::move(choice)) : std::nullopt;
  }

  /// Chooses the step. False if even one unit does not fit in the cache.
  bool add_overhead(const BandPlan& plan, Choice& choice) const {
    const int64_t middle = plan.units / 2;
    const Interval above{middle - 1, middle};
    const Interval below{middle, middle + 1};
    int64_t kept_bytes = 0;  // from one step to the next
    int64_t unit_bytes = 0;
    for (const RowWindow& window : plan.windows) {
      const Interval rows = plan.extent(window, below);
      const int64_t kept = std::max<int64_t>(plan.extent(window, above).end - rows.begin, 0);
      kept_bytes += kept * window.row_bytes;
      unit_bytes += (rows.end - rows.begin - kept) * window.row_bytes;
    }
    for (size_t index = 0; index < choice.band.count; ++index) {
      const Command& command = program_.commands[choice.band.first + index];
      const int64_t repeated = plan.need(index, above).end - plan.need(index, below).begin;
      choice.cost += kRepeatedShare * compute_cycles(command) *
                     static_cast<double>(std::max<int64_t>(repeated, 0)) /
                     static_cast<double>(rules_[choice.band.first + index].rows);
      // Only spatial kernels take several rows in one call.
      const RowRule& rule = rules_[choice.band.first + index];
      if (rule.reach.empty())
        choice.cost += kCallCycles * static_cast<double>(rule.rows * command.outputs[0].shape()[0]);
      if (std::ranges::count(choice.locals, command.outputs[0].storage) == 0)
        unit_bytes += static_cast<int64_t>(command.outputs[0].type.bytes()) / command.outputs[0].shape()[0] /
                      plan.units;
    }
    const int64_t step =
        std::clamp<int64_t>((kStepBytes - kept_bytes) / std::max<int64_t>(unit_bytes, 1), 1, plan.units);
    const int64_t steps = std::max((plan.units + step - 1) / step, kLeastUnits);
    choice.band.step = static_cast<uint32_t>(step);
    choice.cost += static_cast<double>(steps) *
                   (kCallCycles * choice.band.count + 3 * static_cast<double>(kept_bytes) / kLineBytes);
    return kept_bytes + unit_bytes <= kMaxStepBytes;
  }

  Program& program_;
  std::vector<Interval> live_ranges_;  // of each storage, in commands
  std::vector<RowRule> rules_;         // with no rows where there is none
};

void form_bands(Program& program, const Target& target, Precision /*precision*/) {
  BandPartitioner(program, target).run();
}

}  // namespace

Passes own_passes() { return {.program = {{"form-bands", form_bands}}}; }

}  // namespace sluice::cpu
