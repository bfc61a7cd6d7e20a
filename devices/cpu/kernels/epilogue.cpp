#include "devices/cpu/kernels/epilogue.hpp"

#include <algorithm>
#include <utility>

namespace sluice::cpu {
namespace {

simd::Clamp leading_clamp(std::span<const ops::EpilogueStep>& steps) {
  const auto take = [&](ops::UnaryKind kind) -> const ops::Unary* {
    if (steps.empty() || steps[0].combines || steps[0].unary.kind != kind) return nullptr;
    return &std::exchange(steps, steps.subspan(1))[0].unary;
  };
  simd::Clamp clamp;
  if (const ops::Unary* leaky = take(ops::UnaryKind::leaky_relu)) clamp.slope = leaky->alpha;
  if (const ops::Unary* clip = take(ops::UnaryKind::clip)) clamp = {clip->alpha, clip->beta, clamp.slope};
  return clamp;
}

}  // namespace

bool BoundEpilogue::supports(const ops::Epilogue& epilogue) {
  return epilogue.size() <= kMaxSteps && std::ranges::all_of(epilogue, [](const ops::EpilogueStep& step) {
           return step.combines ? simd::has_binary(step.combine.kind) : simd::has_unary(step.unary.kind);
         });
}

BoundEpilogue::BoundEpilogue(const ops::Epilogue& epilogue, const Command& command, size_t first_extra)
    : steps_(epilogue), first_extra_(first_extra) {
  for (const View& extra : std::span(command.inputs).subspan(first_extra)) {
    extra_strides_.push_back(broadcast_strides(extra.shape(), extra.strides(), command.outputs[0].shape()));
  }
}

std::optional<BoundEpilogue::Addend> BoundEpilogue::take_addend(size_t column_axis, bool only_columns) {
  if (steps_.empty() || !steps_[0].combines || steps_[0].combine.kind != ops::BinaryKind::add)
    return std::nullopt;
  const Ints& strides = extra_strides_[0];
  if (strides[column_axis] != 1 ||
      (only_columns && std::ranges::count(strides, 0) + 1 != std::ssize(strides)))
    return std::nullopt;
  Addend addend{first_extra_++, strides};
  extra_strides_.erase(extra_strides_.begin());
  steps_ = steps_.subspan(1);
  return addend;
}

simd::Clamp BoundEpilogue::take_clamp() { return leading_clamp(steps_); }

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
