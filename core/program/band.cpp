#include "core/program/band.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/base/error.hpp"
#include "core/program/reach.hpp"

namespace sluice {
namespace {

constexpr int64_t kMaxRows = 1 << 14;
constexpr int64_t kMaxUnits = 64;
constexpr int64_t kImageRows = 2;  // the axis

/// Whether none is empty, and neither end ever moves back.
bool ascends(const std::vector<Interval>& rows) {
  Interval last;
  return std::ranges::all_of(rows, [&](Interval next) {
    const bool fits = next.begin < next.end && next.begin >= last.begin && next.end >= last.end;
    last = next;
    return fits;
  });
}

/// The outermost axis after the batch.
int64_t outer_axis(const View& view) {
  int64_t outer = -1;
  for (int64_t axis = 1; axis < std::ssize(view.shape()); ++axis) {
    if (view.shape()[axis] > 1 && (outer < 0 || view.strides()[axis] > view.strides()[outer])) outer = axis;
  }
  return outer;
}

/// How a view sees its storage as rows.
struct Pitch {
  int64_t rows = 0;
  int64_t bytes = 0;
  int64_t image_bytes = 0;
  bool operator==(const Pitch&) const = default;
};

/// Nothing unless row y of the view lies within row y of the storage.
std::optional<Pitch> pitch_of(const View& view, int64_t axis, int64_t images) {
  if (axis <= 0 || view.packed || view.shape()[0] != images) return std::nullopt;
  int64_t last = view.place.offset;
  for (int64_t other = 1; other < std::ssize(view.shape()); ++other) {
    if (other == axis || view.shape()[other] == 1) continue;
    if (view.strides()[other] < 0) return std::nullopt;
    last += (view.shape()[other] - 1) * view.strides()[other];
  }
  const auto size = static_cast<int64_t>(size_of(view.type.element));
  const Pitch pitch{view.shape()[axis], view.strides()[axis] * size,
                    images > 1 ? view.strides()[0] * size : 0};
  const bool apart = images == 1 || pitch.image_bytes >= pitch.rows * pitch.bytes;
  return last < view.strides()[axis] && apart ? std::optional(pitch) : std::nullopt;
}

/// The pitch on which all the views of a storage agree.
std::optional<Pitch> common_pitch(std::span<const Command> commands, std::span<const RowRule> rules,
                                  uint32_t storage) {
  std::optional<Pitch> common;
  for (size_t index = 0; index < commands.size(); ++index) {
    const Command& command = commands[index];
    for (size_t port = 0; port <= command.inputs.size(); ++port) {
      const View& view = port < command.inputs.size() ? command.inputs[port] : command.outputs[0];
      if (view.storage != storage) continue;
      const auto pitch = pitch_of(view, rules[index].axes[port], commands[0].outputs[0].shape()[0]);
      if (!pitch || (common && common != pitch) || view.type.rank() != command.outputs[0].type.rank())
        return std::nullopt;
      common = pitch;
    }
  }
  return common;
}

/// The smallest interval that holds both; `a` may be empty.
Interval hull(Interval a, Interval b) {
  return a.begin == a.end ? b : Interval{std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

class BandPlanner {
 public:
  BandPlanner(std::span<const Command> commands, std::span<const RowRule> rules,
              std::span<const uint32_t> locals)
      : commands_(commands), rules_(rules), locals_(locals) {}

  std::optional<BandPlan> run() {
    if (!count_units() || !find_windows()) return std::nullopt;
    plan_.needs.assign(commands_.size(), std::vector<Interval>(plan_.units));
    for (size_t index = commands_.size(); index-- > 0;) {
      if (!assign_rows(index) || !propagate_needs(index)) return std::nullopt;
    }
    return std::move(plan_);
  }

 private:
  [[nodiscard]] uint32_t result(size_t index) const { return commands_[index].outputs[0].storage; }
  [[nodiscard]] bool is_local(uint32_t storage) const { return std::ranges::count(locals_, storage) != 0; }

  /// One unit for each row of the shortest result that is not local. If that is more than kMaxUnits, a unit
  /// takes several rows, provided that they divide evenly.
  bool count_units() {
    int64_t rows = kMaxRows;
    for (size_t index = 0; index < commands_.size(); ++index) {
      if (commands_[index].outputs[0].shape()[0] != commands_[0].outputs[0].shape()[0]) return false;
      if (!is_local(result(index))) rows = std::min(rows, rules_[index].rows);
    }
    plan_.units = rows;
    for (int64_t together = 2; plan_.units > kMaxUnits && together <= rows / (kMaxUnits / 2); ++together) {
      if (rows % together == 0) plan_.units = rows / together;
    }
    return !is_local(result(commands_.size() - 1));
  }

  bool find_windows() {
    for (const uint32_t storage : locals_) {
      const std::optional<Pitch> pitch = common_pitch(commands_, rules_, storage);
      if (!pitch) return false;
      RowWindow& window = plan_.windows.emplace_back(RowWindow{storage, pitch->bytes});
      for (size_t index = 0; index < commands_.size(); ++index) {
        if (result(index) == storage) window.writers.push_back(index);
      }
      if (window.writers.empty()) return false;
    }
    return true;
  }

  /// A local result is computed where its readers need it; any other once, in even shares.
  bool assign_rows(size_t index) {
    std::vector<Interval>& needs = plan_.needs[index];
    const int64_t rows = rules_[index].rows;
    for (int64_t unit = 0; !is_local(result(index)) && unit < plan_.units; ++unit) {
      const Interval share{rows * unit / plan_.units, rows * (unit + 1) / plan_.units};
      if (hull(needs[unit], share) != share) return false;
      needs[unit] = share;
    }
    return ascends(needs);
  }

  /// Adds the rows that a command reads to the needs of the commands that write them.
  bool propagate_needs(size_t reader) {
    for (size_t operand = 0; operand < commands_[reader].inputs.size(); ++operand) {
      const uint32_t storage = commands_[reader].inputs[operand].storage;
      bool written = false;
      for (size_t writer = 0; writer < reader; ++writer) {
        if (result(writer) != storage) continue;
        if (!std::exchange(written, true) && !common_pitch(commands_, rules_, storage)) return false;
        for (int64_t unit = 0; unit < plan_.units; ++unit) {
          Interval& need = plan_.needs[writer][unit];
          need = hull(need, rules_[reader].source(operand, plan_.needs[reader][unit]));
        }
      }
      if (!written && is_local(storage)) return false;
    }
    return true;
  }

  std::span<const Command> commands_;
  std::span<const RowRule> rules_;
  std::span<const uint32_t> locals_;
  BandPlan plan_;
};

}  // namespace

std::optional<RowRule> row_rule(const Command& command) {
  if (command.outputs.size() != 1 || command.inputs.empty()) return std::nullopt;
  const View& result = command.outputs[0];
  const bool spatial = command.op.locality() == Locality::spatial;
  const auto rank = std::ssize(result.shape());
  if (command.op.locality() == Locality::none || (spatial ? rank != 4 : rank < 3) || result.type.count() == 0)
    return std::nullopt;
  const int64_t axis = spatial ? kImageRows : outer_axis(result);
  if (axis < 0 || result.shape()[axis] > kMaxRows) return std::nullopt;

  RowRule rule{result.shape()[axis]};
  if (spatial) rule.reach = reach_along(command, axis);
  for (size_t operand = 0; operand < command.inputs.size(); ++operand) {
    rule.axes.push_back(operand_axis(command, operand, axis));
    rule.batched.push_back(result.shape()[0] > 1 && operand_axis(command, operand, 0) == 0);
  }
  rule.axes.push_back(axis);
  rule.batched.push_back(result.shape()[0] > 1);
  return ascends(rule.reach) ? std::optional(std::move(rule)) : std::nullopt;
}

Interval BandPlan::extent(const RowWindow& window, Interval of_units) const {
  Interval rows;
  for (const size_t writer : window.writers) rows = hull(rows, need(writer, of_units));
  return rows;
}

std::optional<BandPlan> plan_band(std::span<const Command> commands, std::span<const RowRule> rules,
                                  std::span<const uint32_t> locals) {
  return BandPlanner(commands, rules, locals).run();
}

std::pair<std::vector<RowRule>, BandPlan> plan_band(const Program& program, const Band& band) {
  const auto commands = std::span(program.commands).subspan(band.first, band.count);
  std::vector<RowRule> rules;
  std::vector<uint32_t> locals;
  for (const Command& command : commands) {
    std::optional<RowRule> rule = row_rule(command);
    require(rule.has_value(), "a command of a band cannot run by rows");
    rules.push_back(std::move(*rule));
    for (const std::vector<View>* views : {&command.inputs, &command.outputs}) {
      for (const View& view : *views) {
        if (program.storages[view.storage].space == Space::local &&
            std::ranges::count(locals, view.storage) == 0)
          locals.push_back(view.storage);
      }
    }
  }
  std::optional<BandPlan> plan = plan_band(commands, rules, locals);
  require(plan.has_value(), "the commands of a band cannot run together");
  return {std::move(rules), std::move(*plan)};
}

std::vector<size_t> start_times(const Program& program) {
  std::vector<size_t> times(program.commands.size());
  std::iota(times.begin(), times.end(), 0);
  for (const Band& band : program.bands) std::fill_n(times.begin() + band.first, band.count, band.first);
  return times;
}

}  // namespace sluice
