#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/graph/ops/expr.hpp"
#include "devices/opencl/kernels/kernels.hpp"

namespace sluice::opencl {
namespace {

constexpr std::string_view kRowsSource =
#include "devices/opencl/kernels/rows.cl.inc"
    ;

/// The axes that a line runs along; nothing for any other op.
std::optional<Ints> line_axes(const Op& op, size_t rank) {
  if (const auto* reduce = op.as<ops::Reduce>()) return reduce->axes;
  if (const auto* softmax = op.as<ops::Softmax>()) return Ints{softmax->axis};
  if (const auto* normalize = op.as<ops::Normalize>())
    return ops::counting(normalize->first_axis, static_cast<int64_t>(rank));
  return std::nullopt;
}

std::optional<Ports> accept(const Site& site) {
  if (!line_axes(site.op, site.results[0].rank()) || !all_float(site)) return std::nullopt;
  return free_ports(site);
}

void define_reduction(KernelSource& source, ops::ReduceKind kind, int64_t length) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kRules{{{"ADD", "0.0f"},
                                                                                 {"ADD", "0.0f"},
                                                                                 {"GREATEST", "-INFINITY"},
                                                                                 {"LEAST", "INFINITY"},
                                                                                 {"MULTIPLY", "1.0f"}}};
  const auto& [combine, identity] = kRules.at(static_cast<size_t>(kind));
  source.define("COMBINE", combine);
  source.define("IDENTITY", identity);
  source.define_number("DIVISOR", kind == ops::ReduceKind::mean ? length : 1);
}

Launch generate(KernelSource& source, size_t /*variant*/) {
  const Command& command = source.command;
  const View& data = command.inputs[0];
  const Ints axes = line_axes(command.op, data.type.rank()).value();
  IndexSpace space{data.shape(), {{"line", {}}, {"along", {}}}};
  int64_t length = 1;
  bool along_first = false;
  for (const int64_t axis : order_of(data.shape(), data.strides())) {
    if (data.shape()[axis] == 1) continue;
    along_first = std::ranges::count(axes, axis) != 0;
    space.indices[along_first ? 1 : 0].axes.push_back(axis);
    length *= along_first ? data.shape()[axis] : 1;
  }
  const int64_t lines = data.type.count() / length;
  source.define("STORED", source.read(0, space));

  if (const auto* reduce = command.op.as<ops::Reduce>()) {
    define_reduction(source, reduce->kind, length);
    source.define_epilogue({data.shape(), {space.indices[0]}});
  } else if (const auto* softmax = command.op.as<ops::Softmax>()) {
    source.define_literal("LOGARITHM", softmax->logarithm ? 1 : 0);
    source.define_epilogue(space);
  } else {
    const ops::Normalize& normalize = *command.op.as<ops::Normalize>();
    source.define("EPSILON", source.real(normalize.epsilon));
    source.define_epilogue(space, normalize.epilogue, 1);
  }

  // `sharers` work-items reduce one line together. Each reads its own elements and then all their partial
  // results, so about the square root of the length is best. That also keeps a long sum's rounding error
  // small.
  constexpr int64_t kLongLine = 4096;
  const int64_t threads = source.default_group_size();
  const auto balanced = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::sqrt(length))));
  const int64_t sharers = source.hardware.traits.gpu ? std::min(balanced, threads)
                          : length > kLongLine       ? threads
                                                     : 1;
  constexpr int64_t kMostHeld = 32;
  const int64_t turns = divide_up(length, sharers);
  source.define_literal("HELD", source.hardware.traits.gpu && turns <= kMostHeld ? turns : 0);
  source.define_literal("SHARERS", sharers);
  source.define_literal("ALONG_FIRST", along_first || sharers == 1 ? 1 : 0);
  source.define_number("LENGTH", length);
  source.define_number("LINES", lines);
  return source.finish(kRowsSource, divide_up(lines, threads / sharers), threads);
}

}  // namespace

const Kernel kRowsKernel{"rows", accept, generate};

}  // namespace sluice::opencl
