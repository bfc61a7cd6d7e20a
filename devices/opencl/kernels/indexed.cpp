#include <algorithm>
#include <bit>
#include <utility>

#include "core/base/error.hpp"
#include "core/graph/ops/indexing.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/ordering.hpp"
#include "core/graph/ops/warp.hpp"
#include "devices/opencl/kernels/kernels.hpp"

// Ops that work out where to read. Each is a few generated lines in map.cl, and takes any layout.

namespace sluice::opencl {
namespace {

Ints without_axis(Ints strides, int64_t axis) {
  strides[axis] = 0;
  return strides;
}

std::string_view value_type(const View& view) { return is_float(view.type.element) ? "float" : "long"; }

Launch generate_resize(KernelSource& source, size_t /*variant*/) {
  const Command& command = source.command;
  const View& data = command.inputs[0];
  const std::vector<ops::ResampledAxis>& tables = command.op.as<ops::Resize>()->axes;
  const bool real = is_float(data.type.element);
  Ints axes;
  for (const ops::ResampledAxis& table : tables) axes.push_back(table.axis);
  const IndexSpace space = map_space(command.outputs[0], real, axes);

  Ints strides = data.strides();
  std::string loops;
  std::string beyond = "0";
  std::string weight = "1.0f";
  for (const ops::ResampledAxis& table : tables) {
    std::vector<int32_t> weights;
    for (const float value : table.weights) weights.push_back(std::bit_cast<int32_t>(value));
    const std::string taps = source.number(table.taps);
    const std::string entry =
        fmt::format("{} * {} + t{}", source.coordinate(space, table.axis), taps, table.axis);
    loops += fmt::format("for (int t{0} = 0; t{0} < {1}; ++t{0}) ", table.axis, taps);
    beyond += fmt::format(" + {}[{}] * {}", source.table(table.sources), entry,
                          source.number(std::exchange(strides[table.axis], 0)));
    weight += fmt::format(" * as_float({}[{}])", source.table(weights), entry);
  }
  const std::string element = source.read(0, space, strides, beyond);
  return map_launch(source, space,
                    fmt::format("{} v = 0; {} v += {} * {}; {}", real ? space.real() : "long", loops,
                                real ? weight : "1", element, source.write(space, "v")));
}

/// What to do to `i` when it lies outside `n` elements.
std::string_view pad_rule(ops::PadMode mode) {
  switch (mode) {
    case ops::PadMode::constant: break;
    case ops::PadMode::edge: return "i = clamp(i, 0, n - 1);";
    case ops::PadMode::wrap: return "i = (i % n + n) % n;";
    case ops::PadMode::reflect:
      return "const int p = max(2 * n - 2, 1); i = (int)abs(i) % p; i = min(i, p - i);";
    case ops::PadMode::symmetric: return "i = (i < 0 ? -i - 1 : i) % (2 * n); i = min(i, 2 * n - 1 - i);";
  }
  return "inside = false;";
}

Launch generate_pad(KernelSource& source, size_t /*variant*/) {
  const Command& command = source.command;
  const ops::Pad& pad = *command.op.as<ops::Pad>();
  const View& data = command.inputs[0];
  Ints axes;
  for (int64_t axis = 0; axis < std::ssize(pad.before); ++axis) {
    if (pad.before[axis] != 0 || pad.after[axis] != 0) axes.push_back(axis);
  }
  const IndexSpace space = map_space(command.outputs[0], is_float(data.type.element), axes);
  Ints strides = data.strides();
  std::string body = "bool inside = true; int beyond = 0;";
  for (const int64_t axis : axes) {
    const int64_t cut = -std::min<int64_t>(pad.before[axis], 0);
    const int64_t kept = data.shape()[axis] - cut + std::min<int64_t>(pad.after[axis], 0);
    body += fmt::format(
        "{{ int i = {} - {}; const int n = {}; if (i < 0 || i >= n) {{ {} }} beyond += (i + {}) * {}; }}",
        source.coordinate(space, axis), source.number(pad.before[axis] + cut), source.number(kept),
        pad_rule(pad.mode), source.number(cut), source.number(std::exchange(strides[axis], 0)));
  }
  const std::string value =
      fmt::format("inside ? {} : {}", source.read(0, space, strides, "beyond"), source.read(1, space));
  return map_launch(source, space, body + source.write(space, value));
}

/// The three gathers in one form: the strides of the data and of the indices under the result's axes, and
/// the axes of the data that each place in the indices names.
struct Gathering {
  Ints data_strides;
  Ints index_strides;
  Ints axes;
};

Gathering gathering(const Command& command) {
  const Ints& data = command.inputs[0].strides();
  const Ints& indices = command.inputs[1].strides();
  if (const auto* op = command.op.as<ops::GatherElements>())
    return {without_axis(data, op->axis), indices, {op->axis}};

  // The result has the data's first axes, then the indices' own, then the data's last.
  const auto* gather = command.op.as<ops::Gather>();
  const int64_t shared = gather != nullptr ? gather->batch_axes : command.op.as<ops::GatherND>()->batch_axes;
  const int64_t first = gather != nullptr ? gather->axis : shared;
  const int64_t depth = gather != nullptr ? 1 : command.inputs[1].shape().back();
  const int64_t own = std::ssize(indices) - shared - (gather != nullptr ? 0 : 1);
  Gathering result{{data.begin(), data.begin() + first},
                   Ints(command.outputs[0].type.rank(), 0),
                   ops::counting(first, first + depth)};
  result.data_strides.resize(first + own, 0);
  result.data_strides.insert(result.data_strides.end(), data.begin() + first + depth, data.end());
  std::copy_n(indices.begin(), shared, result.index_strides.begin());
  std::copy_n(indices.begin() + shared, own, result.index_strides.begin() + first);
  return result;
}

Launch generate_gather(KernelSource& source, size_t /*variant*/) {
  const Command& command = source.command;
  const View& data = command.inputs[0];
  const Gathering g = gathering(command);
  const IndexSpace space = map_space(command.outputs[0]);
  std::string body = "int beyond = 0;";
  for (int64_t i = 0; i < std::ssize(g.axes); ++i) {
    const int64_t next = i == 0 ? 0 : i * command.inputs[1].strides().back();
    body += fmt::format(
        "{{ const long i = {}, n = {}; if (i < -n || i >= n) {{ *extra = 1; return; }} beyond += (int)(i < 0 "
        "? i + n : i) * {}; }}",
        source.read(1, space, g.index_strides, source.number(next)), source.number(data.shape()[g.axes[i]]),
        source.number(data.strides()[g.axes[i]]));
  }
  return map_launch(source, space,
                    body + source.write(space, source.read(0, space, g.data_strides, "beyond")),
                    Extra::error_flag);
}

std::optional<Ports> accept_grid(const Site& site) {
  const auto* grid = site.op.as<ops::GridSample>();
  if (grid == nullptr || site.results[0].rank() != 4 || grid->filter == ops::GridFilter::cubic ||
      grid->padding == ops::GridPadding::reflection) {
    return std::nullopt;
  }
  return free_ports(site);
}

Launch generate_grid(KernelSource& source, size_t /*variant*/) {
  const Command& command = source.command;
  const ops::GridSample& op = *command.op.as<ops::GridSample>();
  const View& data = command.inputs[0];
  const Ints& grid = command.inputs[1].strides();
  const IndexSpace space = map_space(command.outputs[0]);
  const Ints grid_strides{grid[0], 0, grid[1], grid[2]};
  const bool nearest = op.filter == ops::GridFilter::nearest;
  return map_launch(
      source, space,
      fmt::format(
          "const int2 size = (int2)({width}, {height}); const float2 last = convert_float2(size - 1);"
          "float2 at = (float2)({x}, {y});"
          "if ({relative}) at = (at + 1.0f) / 2.0f * (last + 2 * {margin}) - {margin};"
          "at = fmin(fmax(at, {low}), {high}); const float2 first = {round}(at);"
          "float v = 0.0f;"
          "for (int tap = 0; tap < {taps}; ++tap) {{"
          "  const int2 i = convert_int2(first) + (int2)(tap % 2, tap / 2);"
          "  const float2 share = {taps} == 1 ? (float2)(1.0f) : 1.0f - fabs(at - convert_float2(i));"
          "  if (all(i >= 0 & i < size)) v += share.x * share.y * {element};"
          "}} {store}",
          fmt::arg("width", source.number(data.shape()[3])),
          fmt::arg("height", source.number(data.shape()[2])),
          fmt::arg("x", source.read(1, space, grid_strides)),
          fmt::arg("y", source.read(1, space, grid_strides, source.number(grid[3]))),
          fmt::arg("relative", source.number(op.in_elements ? 0 : 1)),
          fmt::arg("margin", op.align_corners ? "0.0f" : "0.5f"),
          fmt::arg("low", op.padding == ops::GridPadding::zeros ? "-1e9f" : "0.0f"),
          fmt::arg("high", op.padding == ops::GridPadding::zeros ? "1e9f" : "last"),
          fmt::arg("round", nearest ? "rint" : "floor"), fmt::arg("taps", nearest ? 1 : 4),
          fmt::arg("element", source.read(0, space, {data.strides()[0], data.strides()[1], 0, 0},
                                          fmt::format("i.y * {} + i.x * {}", source.number(data.strides()[2]),
                                                      source.number(data.strides()[3])))),
          fmt::arg("store", source.write(space, "v"))));
}

std::optional<Ports> accept_rank(const Site& site) {
  constexpr int64_t kLongestRanking = 32768;  // each element may be compared with all the others
  const auto* top = site.op.as<ops::TopK>();
  if (top != nullptr && site.operands[0].type.shape[top->axis] > kLongestRanking) return std::nullopt;
  return accept_any<ops::TopK, ops::ArgReduce>(site);
}

/// Defines BEFORE, and ELEMENT as element `i` of the line along `axis` through the current position.
void define_line(KernelSource& source, const IndexSpace& space, int64_t axis, bool largest) {
  const View& data = source.command.inputs[0];
  source.define(largest ? "BEFORE(a, b)" : "BEFORE(b, a)", "(a > b || (a != a && b == b))");
  source.define("ELEMENT(i)", source.read(0, space, without_axis(data.strides(), axis),
                                          "(i) * " + source.number(data.strides()[axis])));
  source.define_number("LENGTH", data.shape()[axis]);
  source.define("VALUE", value_type(data));
}

Launch generate_rank(KernelSource& source, size_t /*variant*/) {
  const Command& command = source.command;
  if (const auto* op = command.op.as<ops::ArgReduce>()) {
    const IndexSpace space = map_space(command.outputs[0]);
    define_line(source, space, op->axis, op->largest);
    return map_launch(
        source, space,
        fmt::format("VALUE best = ELEMENT(0); int where = 0;"
                    "for (int i = 1; i < LENGTH; ++i) {{"
                    "  const VALUE v = ELEMENT(i); if ({}) {{ best = v; where = i; }}"
                    "}} {}",
                    op->last ? "!BEFORE(best, v)" : "BEFORE(v, best)", source.write(space, "where")));
  }
  // Each element counts those that come before it, which is its place among the results. It gives up between
  // batches only, so that the loads of a batch overlap.
  const ops::TopK& op = *command.op.as<ops::TopK>();
  const IndexSpace space = map_space(command.inputs[0]);
  define_line(source, space, op.axis, op.largest);
  const auto store = [&](size_t output, std::string_view value) {
    const Ints& strides = command.outputs[output].strides();
    return source.store(output,
                        fmt::format("{} + place * {}", source.offset(space, without_axis(strides, op.axis)),
                                    source.number(strides[op.axis])),
                        value);
  };
  return map_launch(
      source, space,
      fmt::format("const int own = {}; const VALUE v = ELEMENT(own); int place = 0;"
                  "for (int first = 0; first < LENGTH; first += 32) {{"
                  "  UNROLL for (int j = 0; j < 32; ++j) {{"
                  "    const int i = first + j; const VALUE u = ELEMENT(min(i, LENGTH - 1));"
                  "    place += (i < LENGTH) & (i < own ? !BEFORE(v, u) : BEFORE(u, v));"
                  "  }}"
                  "  if (place >= {}) return;"
                  "}} {} {}",
                  source.coordinate(space, op.axis), source.number(command.outputs[0].shape()[op.axis]),
                  store(0, "v"), store(1, "own")));
}

}  // namespace

const Kernel kResizeKernel{"resize", accept_any<ops::Resize>, generate_resize};
const Kernel kPadKernel{"pad", accept_any<ops::Pad>, generate_pad};
const Kernel kGatherKernel{"gather", accept_any<ops::Gather, ops::GatherElements, ops::GatherND>,
                           generate_gather};
const Kernel kGridKernel{"grid", accept_grid, generate_grid};
const Kernel kRankKernel{"rank", accept_rank, generate_rank};

}  // namespace sluice::opencl
