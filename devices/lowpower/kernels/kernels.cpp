#include "devices/lowpower/kernels/kernels.hpp"

#include "devices/host/loop_nest.hpp"
#include "devices/lowpower/kernels/simd.hpp"

// The kernels that have no weights.

namespace sluice::lowpower {
namespace {

template <class T>
std::optional<Ports> accept_any_layout(const Site& site) {
  if (site.op.as<T>() == nullptr) return std::nullopt;
  return Ports{std::vector<Port>(site.operands.size()), {Port{}}};
}

template <class T>
std::optional<Ports> accept_plain(const Site& site) {
  if (site.op.as<T>() == nullptr) return std::nullopt;
  Ports ports{{Port::plain(site.operands[0].type.rank())}};
  for (const Type& result : site.results) ports.outputs.push_back(Port::plain(result.rank()));
  return ports;
}

/// Evenly spaced elements of a result, and of the one or two operands that it comes from.
template <class Result>
struct Line {
  Result* to;
  const int16_t* a;
  const int16_t* b;
  std::array<int64_t, 3> steps;
  int64_t count;

  [[nodiscard]] bool is_dense() const { return steps == std::array<int64_t, 3>{1, 1, 1}; }

  template <class Function>
  void fill(const Function& function) const {
    for (int64_t i = 0; i < count; ++i) to[i * steps[0]] = function(a[i * steps[1]], b[i * steps[2]]);
  }
};

/// `visit(line, call, saturations)` sees all of the result. `second` is the operand that is `b`.
template <class Result = int16_t, class Visit>
Runner by_lines(const Command& command, size_t second, Visit visit) {
  constexpr int64_t kBlockElements = 4096;
  const View& result = command.outputs[0];
  const auto strides = [&](size_t operand) {
    return broadcast_strides(command.inputs[operand].shape(), command.inputs[operand].strides(),
                             result.shape());
  };
  const host::LoopNest nest(result.shape(), {result.strides(), strides(0), strides(second)}, kBlockElements);
  return [nest, second, visit](const Call& call) {
    uint64_t count = 0;
    for (int64_t index = 0; index < nest.blocks(); ++index) {
      const host::LoopNest::Block block = nest.block(index);
      for (int64_t row = 0; row < block.rows; ++row) {
        const auto start = [&](size_t tensor) {
          return block.offsets[tensor] + row * nest.row_stride(tensor);
        };
        visit(Line<Result>{reinterpret_cast<Result*>(call.outputs[0]) + start(0),
                           shorts_in(call, 0) + start(1),
                           shorts_in(call, second) + start(2),
                           {nest.column_stride(0), nest.column_stride(1), nest.column_stride(2)},
                           block.columns},
              call, count);
      }
    }
    saturations().values += count;
  };
}

Runner bind_encode(const Command& command) {
  return [op = *command.op.as<ops::ToFixed>(), count = command.inputs[0].type.count()](const Call& call) {
    const std::span values(call.input(0), count);
    const int gain = op.raises ? op.gain_for(simd::peak(values)) : 0;
    if (op.raises) *reinterpret_cast<int32_t*>(call.outputs[1]) = gain;
    saturations().values += simd::encode(values, op.scale * static_cast<float>(1 << gain), shorts_out(call));
  };
}

Runner bind_raise(const Command& command) {
  return [op = *command.op.as<ops::Raise>(), count = command.inputs[0].type.count()](const Call& call) {
    saturations().values +=
        simd::raise(op, std::span(reinterpret_cast<const int32_t*>(call.inputs[0]), count), shorts_out(call),
                    *reinterpret_cast<int32_t*>(call.outputs[1]));
  };
}

Runner bind_decode(const Command& command) {
  return by_lines<float>(command, 0,
                         [step = command.op.as<ops::FromFixed>()->step](auto line, const Call&, uint64_t&) {
                           line.fill([step](int16_t x, int16_t) { return static_cast<float>(x) * step; });
                         });
}

Runner bind_requantize(const Command& command) {
  return by_lines(
      command, 0, [op = *command.op.as<ops::Requantize>()](auto line, const Call& call, uint64_t& count) {
        line.fill([op, gain = gain_in(call, 1), &count](int16_t x, int16_t) { return op(x, gain, count); });
      });
}

Runner bind_table(const Command& command) {
  return by_lines(command, 0,
                  [op = command.op.as<ops::PiecewiseLinear>()](auto line, const Call&, uint64_t& count) {
                    line.fill([&](int16_t x, int16_t) { return (*op)(x, count); });
                  });
}

Runner bind_elementwise(const Command& command) {
  return by_lines(command, 1,
                  [op = *command.op.as<ops::FixedBinary>()](auto line, const Call&, uint64_t& count) {
                    line.fill([op, &count](int16_t a, int16_t b) { return op(a, b, count); });
                  });
}

Runner bind_magnitude(const Command& command) {
  return by_lines(command, 1, [](auto line, const Call&, uint64_t& count) {
    if (line.is_dense()) {
      count += simd::magnitudes(line.a, line.b, std::span(line.to, line.count));
    } else {
      line.fill([&](int16_t a, int16_t b) { return fixed::saturate(fixed::magnitude(a, b), count); });
    }
  });
}

Runner bind_pool(const Command& command) {
  return [&command, op = command.op.as<ops::FixedPool>()](const Call& call) {
    saturations().values += op->apply(shorts_in(call, 0), command.inputs[0].shape(), shorts_out(call),
                                      command.outputs[0].shape());
  };
}

}  // namespace

Saturations& saturations() {
  thread_local Saturations counts;
  return counts;
}

const Kernel kEncodeKernel{"encode", accept_plain<ops::ToFixed>, bind_encode};
const Kernel kRaiseKernel{"raise", accept_plain<ops::Raise>, bind_raise};
const Kernel kDecodeKernel{"decode", accept_any_layout<ops::FromFixed>, bind_decode};
const Kernel kRequantizeKernel{"requantize", accept_any_layout<ops::Requantize>, bind_requantize};
const Kernel kTableKernel{"table", accept_any_layout<ops::PiecewiseLinear>, bind_table};
const Kernel kElementwiseKernel{"elementwise", accept_any_layout<ops::FixedBinary>, bind_elementwise};
const Kernel kMagnitudeKernel{"magnitude", accept_any_layout<ops::Magnitude>, bind_magnitude};
const Kernel kPoolKernel{"pool", accept_plain<ops::FixedPool>, bind_pool};

}  // namespace sluice::lowpower
