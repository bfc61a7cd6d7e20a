#include <algorithm>

#include "core/base/error.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/graph/ops/quantize.hpp"
#include "devices/opencl/kernels/kernels.hpp"

// Ops in which each element of the result comes from the same place in every operand, copies among them.

namespace sluice::opencl {
namespace {

constexpr std::string_view kMapSource =
#include "devices/opencl/kernels/map.cl.inc"
    ;

std::optional<Ports> accept(const Site& site) {
  const auto* binary = site.op.as<ops::Binary>();
  if (binary != nullptr && binary->kind == ops::BinaryKind::pow && !all_float(site)) return std::nullopt;
  return accept_any<ops::Binary, ops::Broadcast, ops::Unary, ops::Select, ops::Cast, ops::Quantize,
                    ops::Dequantize>(site);
}

bool is_real(const View& view) {
  return view.type.element == Element::f32 || view.type.element == Element::f16;
}

/// Declares the scale and the zero point, which lie along `axis` if they are not single.
std::string quantisation(KernelSource& source, const Walk& walk, int64_t axis) {
  const auto read = [&](size_t input) {
    const View& view = source.command.inputs[input];
    Ints strides(walk.shape.size(), 0);
    if (view.type.rank() == 1) strides[axis] = view.strides()[0];
    return source.read(input, walk, strides);
  };
  return fmt::format("const float scale = {}; const long zero = {};", read(1), read(2));
}

/// Statements that follow the reading of input 0 into `v`, and the value to store.
std::pair<std::string, std::string> computation(KernelSource& source, const Walk& walk) {
  const Command& command = source.command;
  const bool real = is_real(command.inputs[0]);
  const Element result = command.outputs[0].type.element;
  const std::string plain = result == Element::boolean ? "v != 0" : "v";
  if (const auto* unary = command.op.as<ops::Unary>()) {
    return {real ? unary_formula(source, *unary, walk.real())
                 : integer_formula(unary->kind, result == Element::boolean),
            plain};
  }
  if (const auto* binary = command.op.as<ops::Binary>()) {
    return {fmt::format("const {} u = {}; {}", real ? walk.real() : "long", source.read(1, walk),
                        real ? binary_formula(binary->kind, walk.real()) : integer_formula(binary->kind)),
            plain};
  }
  if (command.op.as<ops::Select>() != nullptr)
    return {"", fmt::format("v ? {} : {}", source.read(1, walk), source.read(2, walk))};
  if (const auto* dequantize = command.op.as<ops::Dequantize>())
    return {quantisation(source, walk, dequantize->axis), "(float)(v - zero) * scale"};
  if (const auto* quantize = command.op.as<ops::Quantize>()) {
    const int64_t span = int64_t{1} << (8 * size_of(result));
    const int64_t lowest = result == Element::i8 || result == Element::i16 ? -span / 2 : 0;
    return {quantisation(source, walk, quantize->axis),
            fmt::format("(int)fmin(fmax(rint(v / scale) + zero, {}.0f), {}.0f)", lowest, lowest + span - 1)};
  }
  return {"",
          real && !is_real(command.outputs[0]) && result != Element::boolean ? "convert_long_sat(v)" : plain};
}

Launch generate(KernelSource& source, size_t /*variant*/) {
  const Command& command = source.command;
  const Walk walk = map_walk(command.outputs[0],
                             is_real(command.outputs[0]) && std::ranges::all_of(command.inputs, is_real));
  const std::string first = source.read(0, walk);
  const auto [statements, value] = computation(source, walk);
  Launch launch =
      map_launch(source, walk,
                 fmt::format("{} v = {}; {} {}", is_real(command.inputs[0]) ? walk.real() : "long", first,
                             statements, source.write(walk, value)));
  launch.exact_division = true;  // a quotient is often rounded next
  return launch;
}

}  // namespace

const Kernel kElementwiseKernel{"elementwise", accept, generate};

Walk map_walk(const View& view, bool in_fours, const Ints& except) {
  Ints outer = order_of(view.shape(), view.strides());
  std::erase_if(outer, [&](int64_t axis) { return view.shape()[axis] == 1; });
  if (outer.empty()) return {view.shape(), {{"outer", {}}, {"inner", {}}}};
  const int64_t inner = outer.back();
  outer.pop_back();
  Walk walk{view.shape(), {{"outer", outer}, {"inner", {inner}}}};
  if (in_fours && std::ranges::count(except, inner) == 0) {
    walk.lane_axis = inner;
    walk.whole = view.shape()[inner] % 4 == 0;
  }
  return walk;
}

Launch map_launch(KernelSource& source, const Walk& walk, std::string_view body, Extra extra) {
  const Ints& innermost = walk.counters[1].axes;
  const int64_t inner = innermost.empty() ? 1 : walk.shape[innermost[0]];
  const int64_t outer = element_count(walk.shape) / inner;
  const int64_t lanes = walk.lane_axis ? 4 : 1;
  source.set("INNER", inner);
  source.set("OUTER", outer);
  source.fix("LANES", lanes);
  source.define("BODY", body);
  const int64_t threads = source.usual_threads();
  return source.finish(kMapSource, divide_up(outer * divide_up(inner, lanes), threads), threads, extra);
}

}  // namespace sluice::opencl
