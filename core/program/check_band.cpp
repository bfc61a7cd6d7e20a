#include "core/program/check_band.hpp"

#include <algorithm>

#include "core/base/error.hpp"

namespace sluice {
namespace {

bool contains(Interval outer, Interval inner) { return outer.begin <= inner.begin && inner.end <= outer.end; }

/// The operands of a command, then its result.
const View& port_of(const Command& command, size_t port) {
  return port < command.inputs.size() ? command.inputs[port] : command.outputs[0];
}

/// Compares a rule with the op's `input_region`, row by row. The planner asks the op too, so a wrong
/// `input_region` is not caught here: the tests compare it with the op's `evaluate`.
void check_rule(const Command& command, const RowRule& rule, int64_t images) {
  const size_t ports = command.inputs.size() + 1;
  require(command.outputs.size() == 1 && rule.axes.size() == ports && rule.batched.size() == ports,
          "its rule does not fit its ports");
  const Shape& shape = command.outputs[0].shape();
  const int64_t axis = rule.axes.back();
  require(axis > 0 && axis < std::ssize(shape) && shape[axis] == rule.rows && shape[0] == images &&
              rule.batched.back() == (images > 1) &&
              (rule.reach.empty() || std::ssize(rule.reach) == rule.rows),
          "its rule does not fit its result");

  std::vector<Operand> operands;
  for (const View& view : command.inputs) operands.push_back({view.type});
  for (size_t operand = 0; operand < operands.size(); ++operand) {
    const Shape& own_shape = operands[operand].type.shape;
    const int64_t own_axis = rule.axes[operand];
    require(own_axis < std::ssize(own_shape), "its rule does not fit operand {}", operand);
    Region result = whole_region(shape);
    const auto read_for = [&](int64_t image, int64_t row) {
      result[0] = {image, image + 1};
      result[axis] = {row, row + 1};
      return command.op.input_region(operands, operand, result);
    };
    // A kernel's place in an operand moves with the row and the image, and along no other axis.
    const Region first = read_for(0, 0);
    Region last = read_for(images - 1, rule.rows - 1);
    if (own_axis >= 0) last[own_axis] = first[own_axis];
    if (rule.batched[operand]) last.at(0) = {last.at(0).begin - (images - 1), last.at(0).end - (images - 1)};
    require(first == last, "it moves through operand {} in another way than its rule says", operand);
    for (int64_t row = 0; own_axis >= 0 && row < rule.rows; ++row) {
      const Interval allowed = rule.source(operand, {row, row + 1});
      require(contains({0, own_shape[own_axis]}, allowed) && contains(allowed, read_for(0, row)[own_axis]),
              "row {} reads more of operand {} than its rule says", row, operand);
    }
  }
}

/// The distances in bytes between the rows of a view, and between its images.
struct Spacing {
  int64_t row = 0;
  int64_t image = 0;
  bool operator==(const Spacing&) const = default;
};

/// Fails unless row y of image n lies within the `row` bytes that start at `n * image + y * row`, and no two
/// such ranges meet. Views with one spacing then share memory only where both n and y are the same.
Spacing spacing_of(const View& view, int64_t axis, int64_t images) {
  require(axis > 0 && !view.packed && view.shape()[0] == images, "it does not see a shared tensor as rows");
  int64_t lowest = view.place.offset;
  int64_t highest = view.place.offset;
  for (int64_t other = 1; other < std::ssize(view.shape()); ++other) {
    const int64_t extent = other == axis ? 0 : view.strides()[other] * (view.shape()[other] - 1);
    (extent < 0 ? lowest : highest) += extent;
  }
  const int64_t row = view.strides()[axis];
  const int64_t image = images > 1 ? view.strides()[0] : 0;
  require(lowest >= 0 && highest < row && (images == 1 || image >= row * view.shape()[axis]),
          "a row of a shared tensor reaches into another");
  const auto size = static_cast<int64_t>(size_of(view.type.element));
  return {row * size, image * size};
}

class BandChecker {
 public:
  BandChecker(const Program& program, const Band& band, std::span<const RowRule> rules, const BandPlan& plan)
      : program_(program),
        commands_(std::span(program.commands).subspan(band.first, band.count)),
        rules_(rules),
        plan_(plan),
        images_(commands_[0].outputs.at(0).shape().at(0)) {}

  void run() const {
    require(rules_.size() == commands_.size() && plan_.needs.size() == commands_.size() && plan_.units > 0,
            "a band's plan does not fit its commands");
    for (size_t index = 0; index < commands_.size(); ++index) {
      const Command& command = commands_[index];
      in_context(command.label.empty() ? command.kernel : command.label, [&] {
        check_rule(command, rules_[index], images_);
        check_writes(index);
        for (size_t operand = 0; operand < command.inputs.size(); ++operand) check_reads(index, operand);
      });
    }
  }

 private:
  [[nodiscard]] bool is_local(const View& view) const {
    return program_.storages[view.storage].space == Space::local;
  }

  [[nodiscard]] Spacing spacing(size_t index, size_t port) const {
    return spacing_of(port_of(commands_[index], port), rules_[index].axes[port], images_);
  }

  [[nodiscard]] Spacing result_spacing(size_t index) const {
    return spacing(index, commands_[index].inputs.size());
  }

  void check_writes(size_t index) const {
    const View& result = commands_[index].outputs[0];
    const std::vector<Interval>& needs = plan_.needs[index];
    require(std::ssize(needs) == plan_.units, "it has no rows for some unit");
    Interval last;
    for (const Interval rows : needs) {
      require(rows.begin < rows.end && rows.begin >= last.begin && rows.end >= last.end &&
                  rows.end <= rules_[index].rows,
              "it writes rows out of order, or that its result lacks");
      require(is_local(result) || rows.begin == last.end, "its units leave out a row, or write one twice");
      last = rows;
    }
    if (!is_local(result))
      return require(last.end == rules_[index].rows, "its units leave out the last rows");

    // A window is as high as the rows that its writers make.
    const auto window = std::ranges::find(plan_.windows, result.storage, &RowWindow::storage);
    require(window != plan_.windows.end() && std::ranges::count(window->writers, index) == 1 &&
                window->row_bytes == result_spacing(index).row,
            "it writes outside its window");
  }

  void check_reads(size_t reader, size_t operand) const {
    const View& view = commands_[reader].inputs[operand];
    bool written = false;
    for (size_t writer = 0; writer < reader; ++writer) {
      if (commands_[writer].outputs[0].storage != view.storage) continue;
      written = true;
      require(spacing(reader, operand) == result_spacing(writer),
              "it reads other rows than those that were written");
      for (int64_t unit = 0; unit < plan_.units; ++unit) {
        require(
            contains(plan_.needs[writer][unit], rules_[reader].source(operand, plan_.needs[reader][unit])),
            "it reads a row that its unit has not computed");
      }
    }
    require(written || !is_local(view), "it reads a window that nothing has written");
  }

  const Program& program_;
  std::span<const Command> commands_;
  std::span<const RowRule> rules_;
  const BandPlan& plan_;
  int64_t images_;
};

}  // namespace

void check_band(const Program& program, const Band& band, std::span<const RowRule> rules,
                const BandPlan& plan) {
  BandChecker(program, band, rules, plan).run();
}

}  // namespace sluice
