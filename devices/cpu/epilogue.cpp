#include "devices/cpu/epilogue.hpp"

#include <algorithm>

namespace sluice::cpu {

bool BoundEpilogue::supports(const ops::Epilogue& epilogue) {
  return epilogue.size() <= kMaxSteps &&
         std::all_of(epilogue.begin(), epilogue.end(), [](const ops::EpilogueStep& step) {
           return step.combines ? simd::has_binary(step.combine.kind) : simd::has_unary(step.unary.kind);
         });
}

BoundEpilogue::BoundEpilogue(const ops::Epilogue& epilogue, const Command& command, size_t first_extra)
    : steps_(epilogue), first_extra_(first_extra) {
  for (const View& extra : std::span(command.inputs).subspan(first_extra)) {
    extra_strides_.push_back(broadcast_strides(extra.shape(), extra.strides(), command.outputs[0].shape()));
  }
}

simd::Clamp BoundEpilogue::take_clamp() {
  if (steps_.empty() || steps_[0].combines || steps_[0].unary.kind != ops::UnaryKind::clip) return {};
  const simd::Clamp clamp{steps_[0].unary.alpha, steps_[0].unary.beta};
  steps_ = steps_.subspan(1);
  return clamp;
}

void BoundEpilogue::apply(simd::Out block, const Extras& extras, simd::Extent extent) const {
  const simd::In current{block.data, block.row, block.column};
  size_t next_extra = 0;
  for (const ops::EpilogueStep& step : steps_) {
    if (step.combines) {
      simd::binary(step.combine.kind, block, current, extras[next_extra++], extent);
    } else {
      simd::unary(step.unary, block, current, extent);
    }
  }
}

void add_extra_ports(const Site& site, int64_t column_axis, Ports& ports) {
  for (const Operand& extra : site.operands.subspan(ports.inputs.size())) {
    const int64_t axis = column_axis - static_cast<int64_t>(site.results[0].rank() - extra.type.rank());
    ports.inputs.push_back(axis >= 0 ? Port{{axis}} : Port{});
  }
}

}  // namespace sluice::cpu
