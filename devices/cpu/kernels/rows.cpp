#include <algorithm>

#include "devices/cpu/kernels/epilogue.hpp"
#include "devices/host/loop_nest.hpp"

// Ops that work along some axes, which are laid out as one dense row, at each position of the others.

namespace sluice::cpu {
namespace {

const ops::Epilogue kNoEpilogue;

/// The axes of a row; none if this kernel does not run the op.
Ints row_axes(const Op& op, size_t rank) {
  if (const auto* softmax = op.as<ops::Softmax>()) return {softmax->axis};
  if (const auto* reduce = op.as<ops::Reduce>())
    return reduce->kind == ops::ReduceKind::product ? Ints{} : reduce->axes;
  const auto* normalize = op.as<ops::Normalize>();
  if (normalize == nullptr || !BoundEpilogue::supports(normalize->epilogue)) return {};
  Ints axes = plain_order(rank);
  axes.erase(axes.begin(), axes.begin() + normalize->first_axis);
  return axes;
}

int64_t row_length(const Shape& shape, const Ints& axes) {
  int64_t length = 1;
  for (const int64_t axis : axes) length *= shape[axis];
  return length;
}

/// The row's axes as an operand numbers them that is broadcast to `rank`.
Ints own_axes(const Ints& axes, const Type& operand, size_t rank) {
  Ints own;
  const auto added = static_cast<int64_t>(rank - operand.rank());
  for (const int64_t axis : axes) {
    if (axis >= added) own.push_back(axis - added);
  }
  return own;
}

class RowKernel {
 public:
  explicit RowKernel(const Command& command)
      : command_(&command),
        axes_(row_axes(command.op, command.inputs[0].type.rank())),
        length_(row_length(command.inputs[0].shape(), axes_)),
        epilogue_(command.op.as<ops::Normalize>() != nullptr ? command.op.as<ops::Normalize>()->epilogue
                                                             : kNoEpilogue,
                  command, 1),
        nest_(make_nest()) {
    for (const View& extra : std::span(command.inputs).subspan(1)) {
      const Ints axes = own_axes(axes_, extra.type, command.outputs[0].type.rank());
      extra_columns_.push_back(row_length(extra.shape(), axes) == 1 ? 0 : 1);
    }
  }

  void operator()(const Call& call) const {
    const int threads = call.threads_for(2 * command_->inputs[0].type.count());
    nest_.each_block(threads, [&](const host::LoopNest::Block& block) {
      // The nest's columns are this kernel's rows.
      for (int64_t line = 0; line < block.rows; ++line) compute(call, block, line);
    });
  }

 private:
  [[nodiscard]] host::LoopNest make_nest() const {
    constexpr int64_t kBlockFloats = 4096;
    Shape outer = command_->inputs[0].shape();
    for (const int64_t axis : axes_) outer[axis] = 1;
    std::vector<Ints> strides{command_->outputs[0].strides(), command_->inputs[0].strides()};
    strides.insert(strides.end(), epilogue_.extra_strides().begin(), epilogue_.extra_strides().end());
    return {outer, strides, host::divide_up(kBlockFloats, length_)};
  }

  void compute(const Call& call, const host::LoopNest::Block& block, int64_t line) const {
    const auto offset = [&](size_t tensor) {
      return block.offsets[tensor] + line * nest_.row_stride(tensor);
    };
    const simd::Out out{call.output() + offset(0), nest_.column_stride(0)};
    const simd::In in{call.input(0) + offset(1), nest_.column_stride(1)};
    const simd::Extent extent{block.columns, length_};
    if (const auto* softmax = command_->op.as<ops::Softmax>())
      return simd::softmax(softmax->logarithm, out, in, extent);
    if (const auto* reduce = command_->op.as<ops::Reduce>())
      return simd::reduce(reduce->kind, out, in, extent);
    simd::normalize(command_->op.as<ops::Normalize>()->epsilon, out, in, extent);
    BoundEpilogue::Extras extras;
    for (size_t i = 0; i < extra_columns_.size(); ++i) {
      extras[i] = {epilogue_.extra(call, i) + offset(i + 2), nest_.column_stride(i + 2), extra_columns_[i]};
    }
    epilogue_.apply(out, extras, extent);
  }

  const Command* command_;
  Ints axes_;
  int64_t length_;
  BoundEpilogue epilogue_;
  host::LoopNest nest_;
  Ints extra_columns_;
};

std::optional<Ports> accept(const Site& site) {
  if (!is_plain_f32(site) || site.operands.empty()) return std::nullopt;
  const Type& input = site.operands[0].type;
  const Ints axes = row_axes(site.op, input.rank());
  if (axes.empty()) return std::nullopt;
  Ports ports{{{axes}}, {{axes}}};
  for (const Operand& extra : site.operands.subspan(1)) {
    Ints own = own_axes(axes, extra.type, input.rank());
    const int64_t length = row_length(extra.type.shape, own);
    if (length != 1 && length != row_length(input.shape, axes)) return std::nullopt;
    ports.inputs.push_back({std::move(own)});
  }
  return ports;
}

}  // namespace

const Kernel kRowsKernel{"rows", accept, [](const Command& command) -> Runner { return RowKernel(command); }};

}  // namespace sluice::cpu
