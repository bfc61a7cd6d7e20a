#include <cstring>

#include "devices/host/loop_nest.hpp"
#include "devices/lowpower/kernels/kernels.hpp"
#include "devices/lowpower/kernels/simd.hpp"

// The kernels that have weights: operand 1 is those, and operand 2 their scaling.

namespace sluice::lowpower {
namespace {

using simd::kPanel;

bool is_depthwise(const ops::FixedConv& conv, const Shape& weights) {
  return conv.groups > 1 && conv.groups == weights[0] && weights[3] == 1 &&
         weights[1] * weights[2] <= fixed::kSpan;
}

/// Whether a whole row of the window is one run of data, given that pixels are packed without gaps.
bool joins_pixels(const ops::FixedConv& conv) {
  return conv.groups == 1 && conv.window.size[1] > 1 && conv.window.dilations[1] == 1;
}

/// How an op's filters are packed: in groups, each of whole panels. A recurrent layer's groups are its gates.
class Packing {
 public:
  /// `strides` are the data's. They decide only where runs begin.
  Packing(const Op& op, const Type& weights, const Ints& strides = Ints(4, 0)) {
    const auto* conv = op.as<ops::FixedConv>();
    depthwise_ = conv != nullptr && is_depthwise(*conv, weights.shape);
    in_bytes_ = weights.element == Element::i8 && !depthwise_;
    groups_ = conv == nullptr ? gate_count(op.as<ops::FixedRecurrent>()->layer.cell)
              : depthwise_    ? 1
                              : conv->groups;
    filters_ = weights.shape[0] / groups_;
    if (conv == nullptr) {
      add_run(0, weights.shape[1]);
    } else {
      const int64_t pixels = joins_pixels(*conv) ? weights.shape[2] : 1;
      for (int64_t y = 0; y < weights.shape[1]; ++y) {
        for (int64_t x = 0; x < weights.shape[2]; x += pixels) {
          add_run(y * conv->window.dilations[0] * strides[1] + x * conv->window.dilations[1] * strides[2],
                  pixels * weights.shape[3]);
        }
      }
    }
    runs_.back().ends_span = true;
  }

  [[nodiscard]] int64_t groups() const { return groups_; }
  [[nodiscard]] Port weights_port() const { return {{}, weights_type().bytes()}; }
  [[nodiscard]] Port scaling_port() const { return {{}, scaling_type().bytes()}; }

  [[nodiscard]] simd::Filters filters(const Call& call, int64_t group) const {
    return {call.inputs[1] + group * panels() * panel_size_ * (in_bytes_ ? 1 : 2),
            in_bytes_,
            reinterpret_cast<const int32_t*>(call.inputs[2]) + group * panels() * 3 * kPanel,
            runs_,
            panel_size_,
            filters_};
  }

  [[nodiscard]] Tensor pack_weights(const Tensor& weights) const {
    const Tensor wide = weights.cast(Element::i16);
    const Tensor packed({Element::i16, weights_type().shape});
    const int16_t* from = wide.as<int16_t>().data();
    const int64_t together = pairing();
    for (int64_t filter = 0; filter < groups_ * filters_; ++filter) {
      int16_t* to =
          &packed.as<int16_t>()[panel_of(filter) * panel_size_ + filter % filters_ % kPanel * together];
      for (const simd::Run& run : runs_) {
        for (int64_t i = 0; i < run.count; ++i) to[i / together * together * kPanel + i % together] = *from++;
        to += packed_size(run.count);
      }
    }
    return packed.cast(weights_type().element);
  }

  [[nodiscard]] Tensor pack_scaling(const Tensor& scaling) const {
    Tensor packed(scaling_type());
    for (int64_t i = 0; i < scaling.count(); ++i)
      packed.as<int32_t>()[(panel_of(i / 3) * 3 + i % 3) * kPanel + i / 3 % filters_ % kPanel] =
          scaling.as<int32_t>()[i];
    return packed;
  }

 private:
  [[nodiscard]] int64_t pairing() const { return depthwise_ ? 1 : 2; }
  [[nodiscard]] int64_t packed_size(int64_t count) const {
    return host::divide_up(count, pairing()) * pairing() * kPanel;
  }
  [[nodiscard]] int64_t panels() const { return host::divide_up(filters_, kPanel); }
  [[nodiscard]] int64_t panel_of(int64_t filter) const {
    return filter / filters_ * panels() + filter % filters_ / kPanel;
  }
  [[nodiscard]] Type weights_type() const {
    return {in_bytes_ ? Element::i8 : Element::i16, {groups_ * panels(), panel_size_}};
  }
  [[nodiscard]] Type scaling_type() const { return {Element::i32, {groups_ * panels(), 3, kPanel}}; }

  void add_run(int64_t offset, int64_t count) {
    while (count > 0) {
      const int64_t taken = std::min(count, fixed::kSpan - depth_ % fixed::kSpan);
      depth_ += taken;
      runs_.push_back({offset, taken, depth_ % fixed::kSpan == 0});
      panel_size_ += packed_size(taken);
      offset += taken;
      count -= taken;
    }
  }

  bool depthwise_;
  bool in_bytes_;
  int64_t groups_;
  int64_t filters_;  // of one group
  int64_t depth_ = 0;
  int64_t panel_size_ = 0;
  std::vector<simd::Run> runs_;
};

Tensor pack(const Site& site, size_t operand) {
  const Packing packing(site.op, site.operands[1].type);
  const Tensor& constant = site.operands[operand].constant;
  return operand == 1 ? packing.pack_weights(constant) : packing.pack_scaling(constant);
}

/// The ports of the first three operands.
std::optional<std::vector<Port>> first_ports(const Site& site, const Port& data) {
  if (!site.operands[1].constant || !site.operands[2].constant) return std::nullopt;
  const Packing packing(site.op, site.operands[1].type);
  return std::vector{data, packing.weights_port(), packing.scaling_port()};
}

template <bool kDepthwise>
std::optional<Ports> accept_conv(const Site& site) {
  const auto* conv = site.op.as<ops::FixedConv>();
  if (conv == nullptr || is_depthwise(*conv, site.operands[1].type.shape) != kDepthwise) return std::nullopt;
  std::optional<std::vector<Port>> inputs = first_ports(site, joins_pixels(*conv) ? Port{{2, 3}} : Port{{3}});
  if (!inputs) return std::nullopt;
  inputs->resize(site.operands.size());
  return Ports{*inputs, {Port{{3}}}};
}

template <uint64_t (*kApply)(const simd::Filters&, const simd::Positions&)>
Runner bind_conv(const Command& command) {
  const View& from = command.inputs[0];
  const View& to = command.outputs[0];
  const ops::FixedConv& conv = *command.op.as<ops::FixedConv>();
  // Rows of positions run along the width, unless there is none.
  const size_t along = to.shape()[2] > 1 ? 2 : to.shape()[1] > 1 ? 1 : 0;
  Shape lines = to.shape();
  lines[along] = 1;
  const Ints steps{from.strides()[0], from.strides()[1] * conv.window.strides[0],
                   from.strides()[2] * conv.window.strides[1]};
  return [&to, &conv, along, lines, steps, channels = command.inputs[1].shape()[3],
          packing = std::make_shared<const Packing>(command.op, command.inputs[1].type, from.strides())](
             const Call& call) {
    uint64_t count = 0;
    for (int64_t group = 0; group < packing->groups(); ++group) {
      const simd::Filters filters = packing->filters(call, group);
      for (int64_t image = 0; image < lines[0]; ++image) {
        for (int64_t y = 0; y < lines[1]; ++y) {
          count +=
              kApply(filters,
                     {shorts_in(call, 0) + image * steps[0] + y * steps[1] + group * channels, steps[along],
                      call.outputs[0], image * to.strides()[0] + y * to.strides()[1] + group * filters.count,
                      to.strides()[along], to.shape()[along], gain_in(call, 3), conv.limits, conv.wide});
        }
      }
    }
    saturations().values += count;
  };
}

std::optional<Ports> accept_recurrent(const Site& site) {
  if (site.op.as<ops::FixedRecurrent>() == nullptr) return std::nullopt;
  std::optional<std::vector<Port>> inputs = first_ports(site, Port{{2}});
  if (!inputs) return std::nullopt;
  inputs->resize(site.operands.size(), Port{{1}});
  Ports ports{*inputs, {Port{{2}}}};
  ports.outputs.resize(site.results.size(), Port{{1}});
  return ports;
}

Runner bind_recurrent(const Command& command) {
  return [&command, op = command.op.as<ops::FixedRecurrent>(),
          packing = std::make_shared<const Packing>(command.op, command.inputs[1].type)](const Call& call) {
    std::array<simd::Filters, 4> gates;
    for (int64_t gate = 0; gate < packing->groups(); ++gate) gates[gate] = packing->filters(call, gate);
    const Ints& given = command.inputs[0].strides();
    const View& all = command.outputs[0];
    const int64_t steps = all.shape()[0];
    for (int64_t row = 0; row < all.shape()[1]; ++row) {
      simd::Step step{std::span(gates).first(packing->groups())};
      step.state = shorts_in(call, 3) + row * command.inputs[3].strides()[0];
      if (op->layer.cell == ops::Cell::lstm) {
        step.cell = shorts_out(call, 1) + row * command.outputs[1].strides()[0];
        std::memmove(step.cell, shorts_in(call, 4) + row * command.inputs[4].strides()[0],
                     all.shape()[2] * sizeof(int16_t));
      }
      for (int64_t turn = 0; turn < steps; ++turn) {
        const int64_t time = op->layer.backwards ? steps - 1 - turn : turn;
        step.given = shorts_in(call, 0) + time * given[0] + row * given[1];
        step.next = shorts_out(call) + time * all.strides()[0] + row * all.strides()[1];
        saturations().cells += simd::advance(*op, step);
        step.state = step.next;
      }
    }
  };
}

}  // namespace

const Kernel kDepthwiseKernel{"depthwise", accept_conv<true>, bind_conv<simd::depthwise>, pack};
const Kernel kAffineKernel{"affine", accept_conv<false>, bind_conv<simd::affine>, pack};
const Kernel kRecurrentKernel{"recurrent", accept_recurrent, bind_recurrent, pack};

}  // namespace sluice::lowpower
