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
std::string quantisation(KernelSource& source, const IndexSpace& space, int64_t axis) {
  const auto read = [&](size_t input) {
    const View& view = source.command.inputs[input];
    Ints strides(space.shape.size(), 0);
    if (view.type.rank() == 1) strides[axis] = view.strides()[0];
    return source.read(input, space, strides);
  };
  return fmt::format("const float scale = {}; const long zero = {};", read(1), read(2));
}

/// Statements that follow the reading of input 0 into `v`, and the value to store.
std::pair<std::string, std::string> computation(KernelSource& source, const IndexSpace& space) {
  const Command& command = source.command;
  const bool real = is_real(command.inputs[0]);
  const Element result = command.outputs[0].type.element;
  const std::string plain = result == Element::boolean ? "v != 0" : "v";
  if (const auto* unary = command.op.as<ops::Unary>()) {
    return {real ? unary_formula(source, *unary, space.real())
                 : integer_formula(unary->kind, result == Element::boolean),
            plain};
  }
  if (const auto* binary = command.op.as<ops::Binary>()) {
    return {fmt::format("const {} u = {}; {}", real ? space.real() : "long", source.read(1, space),
                        real ? binary_formula(binary->kind, space.real()) : integer_formula(binary->kind)),
            plain};
  }
  if (command.op.as<ops::Select>() != nullptr)
    return {"", fmt::format("v ? {} : {}", source.read(1, space), source.read(2, space))};
  if (const auto* dequantize = command.op.as<ops::Dequantize>())
    return {quantisation(source, space, dequantize->axis), "(float)(v - zero) * scale"};
  if (const auto* quantize = command.op.as<ops::Quantize>()) {
    const int64_t span = int64_t{1} << (8 * size_of(result));
    const int64_t lowest = result == Element::i8 || result == Element::i16 ? -span / 2 : 0;
    return {quantisation(source, space, quantize->axis),
            fmt::format("(int)fmin(fmax(rint(v / scale) + zero, {}.0f), {}.0f)", lowest, lowest + span - 1)};
  }
  return {"",
          real && !is_real(command.outputs[0]) && result != Element::boolean ? "convert_long_sat(v)" : plain};
}

Launch generate(KernelSource& source, size_t /*variant*/) {
  const Command& command = source.command;
  const IndexSpace space = map_space(
      command.outputs[0], is_real(command.outputs[0]) && std::ranges::all_of(command.inputs, is_real));
  const std::string first = source.read(0, space);
  const auto [statements, value] = computation(source, space);
  Launch launch =
      map_launch(source, space,
                 fmt::format("{} v = {}; {} {}", is_real(command.inputs[0]) ? space.real() : "long", first,
                             statements, source.write(space, value)));
  launch.exact_division = true;  // a quotient is often rounded next
  return launch;
}

}  // namespace

const Kernel kElementwiseKernel{"elementwise", accept, generate};

IndexSpace map_space(const View& view, bool vectorised, const Ints& except) {
  Ints outer = order_of(view.shape(), view.strides());
  std::erase_if(outer, [&](int64_t axis) { return view.shape()[axis] == 1; });
  if (outer.empty()) return {view.shape(), {{"outer", {}}, {"inner", {}}}};
  const int64_t inner = outer.back();
  outer.pop_back();
  IndexSpace space{view.shape(), {{"outer", outer}, {"inner", {inner}}}};
  if (vectorised && std::ranges::count(except, inner) == 0) {
    space.lane_axis = inner;
    space.full_lanes = view.shape()[inner] % 4 == 0;
  }
  return space;
}

Launch map_launch(KernelSource& source, const IndexSpace& space, std::string_view body, Extra extra) {
  const Ints& innermost = space.indices[1].axes;
  const int64_t inner = innermost.empty() ? 1 : space.shape[innermost[0]];
  const int64_t outer = element_count(space.shape) / inner;
  const int64_t lanes = space.lane_axis ? 4 : 1;
  source.define_number("INNER", inner);
  source.define_number("OUTER", outer);
  source.define_literal("LANES", lanes);
  source.define("BODY", body);
  const int64_t threads = source.default_group_size();
  return source.finish(kMapSource, divide_up(outer * divide_up(inner, lanes), threads), threads, extra);
}

}  // namespace sluice::opencl
