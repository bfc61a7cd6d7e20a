#include "devices/cpu/changes/plan.hpp"

#include <algorithm>

#include "core/graph/ops/narrow.hpp"
#include "core/graph/ops/sample.hpp"
#include "core/program/reach.hpp"
#include "core/runtime/changes.hpp"
#include "devices/host/loop_nest.hpp"

namespace sluice::cpu::changes {
namespace {

Size image_size(const View& view) { return {view.shape()[2], view.shape()[3]}; }

/// A rough cost, for comparing commands.
double cycles_of(const Command& command) {
  constexpr double kLanes = 16;
  constexpr double kOverhead = 8;  // loads, stores and the activation, for each vector
  const Type& result = command.outputs[0].type;
  const auto count = [](const View& view) { return static_cast<double>(view.type.count()); };
  double depth = 0;
  if (ops::conv_of(command.op) != nullptr) depth = count(command.inputs[1]) / command.inputs[1].shape()[0];
  if (command.kernel == "matmul") depth = command.inputs[0].shape().back();
  return static_cast<double>(result.count()) / kLanes * (kOverhead + depth);
}

/// For each position of the first operand along `axis`, the positions of the result that read it.
std::vector<Interval> readers_along(const Command& command, int64_t axis) {
  std::vector<Interval> readers(command.inputs[0].shape()[axis], {command.outputs[0].shape()[axis], 0});
  for (int64_t position = 0; const Interval read : reach_along(command, axis)) {
    for (int64_t i = read.begin; i < read.end; ++i)
      readers[i] = {std::min(readers[i].begin, position), position + 1};
    ++position;
  }
  for (size_t i = 1; i < readers.size(); ++i) readers[i].end = std::max(readers[i].end, readers[i - 1].end);
  for (size_t i = readers.size() - 1; i-- > 0;)
    readers[i].begin = std::min(readers[i].begin, readers[i + 1].begin);
  return readers;
}

/// For each of `cells` equal parts of an axis, the positions that it covers.
std::vector<Interval> even_parts(int64_t cells, int64_t size) {
  std::vector<Interval> under;
  for (int64_t i = 0; i < cells; ++i)
    under.push_back({i * size / cells, host::divide_up((i + 1) * size, cells)});
  return under;
}

std::vector<Interval> group_by_cell(const std::vector<Interval>& pixels) {
  std::vector<Interval> cells;
  for (size_t i = 0; i < pixels.size(); i += Changes::kCell)
    cells.push_back({pixels[i].begin, pixels[std::min(i + Changes::kCell, pixels.size()) - 1].end});
  return cells;
}

class BlockPlanner {
 public:
  BlockPlanner(const Program& program, const host::BandRunner::KernelFinder& find)
      : program_(program),
        find_(find),
        uses_(program.storages.size()),
        writes_(program.storages.size()),
        pinned_(program.storages.size()) {
    for (const Command& command : program.commands) {
      for (const View& view : command.inputs) ++uses_[view.storage];
      for (const View& view : command.outputs) ++uses_[view.storage];
    }
    for (const View& view : program.outputs) {
      ++uses_[view.storage];
      pinned_[view.storage] = true;
    }
  }

  Plan run() {
    for (size_t index = 0; index < program_.commands.size(); index += plan_.blocks.back().count)
      add(block_at(index));
    for (size_t storage = 0; storage < pinned_.size(); ++storage) {
      const Storage& of = program_.storages[storage];
      const bool pins = pinned_[storage] && of.space == Space::arena;
      plan_.pins.push_back(pins ? plan_.pinned_bytes : kNotPinned);
      if (pins)
        plan_.pinned_bytes += host::divide_up(static_cast<int64_t>(of.bytes), kAlignment) * kAlignment;
    }
    return std::move(plan_);
  }

 private:
  struct Write {
    size_t block = 0;
    const View* view = nullptr;
    std::optional<Pixels> pixels;
  };

  [[nodiscard]] host::Rows rows_of(const Command& command) const {
    return command.bodies.empty() ? find_(command.kernel).rows : host::Rows::all_at_once;
  }

  [[nodiscard]] bool takes_spans(const Command& command) const {
    const Shape& shape = command.outputs[0].shape();
    return command.op.locality() == Locality::spatial && rows_of(command) == host::Rows::in_ranges &&
           shape.size() == 4 && shape[0] == 1;
  }

  /// Whether `command` is a 1x1 convolution and the only reader of the result of `before`.
  [[nodiscard]] bool can_chain(const Command& before, const Command& command) const {
    const View& result = before.outputs[0];
    if (!takes_spans(command) || command.kernel != "conv" || !is_pointwise(*ops::conv_of(command.op)))
      return false;
    const View& data = command.inputs[0];
    return uses_[result.storage] == 2 && data.storage == result.storage && data.type == result.type &&
           data.place.offset == result.place.offset &&
           same_strides(data.shape(), data.strides(), result.strides());
  }

  [[nodiscard]] Block block_at(size_t index) const {
    const std::vector<Command>& commands = program_.commands;
    const Command& command = commands[index];
    if (command.op.as<ops::Sample>() != nullptr)
      return {BlockKind::frame, index, 1, image_size(command.outputs[0])};
    if (takes_spans(command)) {
      size_t end = index + 1;
      while (end < commands.size() && can_chain(commands[end - 1], commands[end])) ++end;
      return {BlockKind::gated, index, end - index, image_size(command.outputs[0])};
    }
    return (rows_of(command) == host::Rows::one_by_one ? direct_block(index) : std::nullopt)
        .value_or(Block{BlockKind::whole, index});
  }

  /// An element-by-element command takes its pixels from the first operand that has some.
  [[nodiscard]] std::optional<Block> direct_block(size_t index) const {
    const Command& command = program_.commands[index];
    for (const View& view : command.inputs) {
      for (const Write& write : writes_[view.storage]) {
        std::optional<PixelAxes> axes = write.pixels ? axes_along(view, *write.pixels) : std::nullopt;
        if (!axes) continue;
        const auto added = static_cast<int64_t>(command.outputs[0].type.rank() - view.type.rank());
        axes = {axes->y + added, axes->x + added};
        return Block{BlockKind::direct, index, 1, write.pixels->size, *axes};
      }
    }
    return std::nullopt;
  }

  void add(Block block) {
    const auto commands = std::span(program_.commands).subspan(block.first, block.count);
    for (const Command& command : commands) {
      block.cycles += cycles_of(command);
      for (size_t operand = &command == commands.data() ? 0 : 1; operand < command.inputs.size(); ++operand)
        add_sources(block, command, operand);
    }
    for (const View& view : commands.back().outputs) {
      const bool whole = block.kind == BlockKind::whole;
      writes_[view.storage].push_back(
          {plan_.blocks.size(), &view, whole ? std::nullopt : pixels_of(view, block.axes, block.size)});
      if (!whole) pinned_[view.storage] = true;
    }
    if (block.kind == BlockKind::frame)
      block.size = {Changes::cells(block.size.rows), Changes::cells(block.size.columns)};
    if (block.kind == BlockKind::gated) {
      const Size cells = plan_.blocks[0].size;
      block.cells = {0, even_parts(cells.rows, block.size.rows),
                     even_parts(cells.columns, block.size.columns)};
    }
    plan_.blocks.push_back(std::move(block));
  }

  void add_sources(Block& block, const Command& command, size_t operand) {
    const View& view = command.inputs[operand];
    if (writes_[view.storage].empty()) return;
    const bool windowed = block.kind == BlockKind::gated && operand == 0;
    std::optional<Pixels> pixels;
    if (block.kind != BlockKind::whole) {
      pinned_[view.storage] = true;
      pixels = windowed ? pixels_of(view, {}, image_size(view))
                        : pixels_of(view, operand_axes(command, operand, block.axes), block.size);
    }
    for (const Write& write : writes_[view.storage]) {
      const Overlap overlap = overlap_of(view, pixels, *write.view, write.pixels);
      if (overlap == Overlap::none) continue;
      plan_.blocks[write.block].is_read = true;
      Source& source = block.sources.emplace_back(Source{write.block});
      if (overlap == Overlap::other) continue;
      source.down = windowed ? readers_along(command, 2) : even_parts(block.size.rows, block.size.rows);
      source.across =
          windowed ? readers_along(command, 3) : even_parts(block.size.columns, block.size.columns);
      if (plan_.blocks[write.block].kind == BlockKind::frame)
        source = {write.block, group_by_cell(source.down), group_by_cell(source.across)};
    }
  }

  const Program& program_;
  const host::BandRunner::KernelFinder& find_;
  std::vector<int> uses_;
  std::vector<std::vector<Write>> writes_;  // for each storage, so far
  std::vector<bool> pinned_;
  Plan plan_;
};

}  // namespace

PixelAxes operand_axes(const Command& command, size_t operand, PixelAxes result) {
  return {operand_axis(command, operand, result.y), operand_axis(command, operand, result.x)};
}

std::optional<Plan> plan_changes(const Program& program, const host::BandRunner::KernelFinder& find) {
  const ops::Sample* sample = program.commands.empty() ? nullptr : program.commands[0].op.as<ops::Sample>();
  if (sample == nullptr || sample->batch != 1 || !program.inputs.empty()) return std::nullopt;
  return BlockPlanner(program, find).run();
}

}  // namespace sluice::cpu::changes
