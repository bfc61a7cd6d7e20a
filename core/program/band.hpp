#pragma once

#include "core/program/program.hpp"

// A band is a run of commands that advance together, a few rows of their images at a time, so that what they
// pass to each other stays in a core's cache and no thread waits between them. Its work is cut into *units*
// from top to bottom; threads take different units, and each computes the local rows that its own need.

namespace sluice {

/// How the rows of one command's result depend on the rows of its operands.
struct RowRule {
  int64_t rows = 0;
  /// For each operand, then the result: the axis along which its rows lie; -1 if every row reads all of it.
  Ints axes;
  /// For the same: whether axis 0 runs over more than one image.
  std::vector<bool> batched;
  /// For a window or a resampling, the rows of the first operand that each row reads. Else empty, and row y
  /// reads row y.
  std::vector<Interval> reach;

  /// The rows of an operand that `wanted`, which is not empty, reads.
  [[nodiscard]] Interval source(size_t operand, Interval wanted) const {
    return operand != 0 || reach.empty() ? wanted
                                         : Interval{reach[wanted.begin].begin, reach[wanted.end - 1].end};
  }
};

/// Nothing if the op cannot be computed by rows. Axis 0 is the batch.
std::optional<RowRule> row_rule(const Command& command);

/// A storage that exists only inside a band, as a window of rows in each thread's working memory.
struct RowWindow {
  uint32_t storage = 0;
  int64_t row_bytes = 0;
  std::vector<size_t> writers;  ///< commands, counted from the band's first
};

struct BandPlan {
  int64_t units = 0;
  /// For each command and unit, the rows to compute when starting afresh. Both ends ascend.
  std::vector<std::vector<Interval>> needs;
  std::vector<RowWindow> windows;

  [[nodiscard]] Interval need(size_t command, Interval of_units) const {
    return {needs[command][of_units.begin].begin, needs[command][of_units.end - 1].end};
  }
  /// The rows that a window must hold for some units.
  [[nodiscard]] Interval extent(const RowWindow& window, Interval of_units) const;
};

/// Nothing unless the commands can run as one band with these storages local: every row that a unit reads is
/// there, and no two units write the same row of any other storage. There is one rule for each command.
std::optional<BandPlan> plan_band(std::span<const Command> commands, std::span<const RowRule> rules,
                                  std::span<const uint32_t> locals);

/// The rules and the plan of one of a program's bands. Fails if there are none.
std::pair<std::vector<RowRule>, BandPlan> plan_band(const Program& program, const Band& band);

/// For each command, the first of those that run together with it: itself, outside a band.
std::vector<size_t> start_times(const Program& program);

inline constexpr size_t kMaxBandCommands = 12;

}  // namespace sluice
