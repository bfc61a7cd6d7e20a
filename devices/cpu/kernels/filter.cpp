#include "devices/cpu/kernels/filter.hpp"

namespace sluice::cpu {
namespace {

/// Calls `visit(row, start, step)` for each step. Its run starts at that element of a row of taps, channels
/// last.
void each_step(const Filter& filter, const auto& visit) {
  for (int64_t row = 0; row < filter.y.size; ++row) {
    for (int64_t start = 0; start < filter.x.size * filter.channels; start += filter.steps.run) {
      for (int64_t step = 0; step < filter.steps.count; ++step) visit(row, start, step);
    }
  }
}

}  // namespace

std::optional<Filter> Filter::of(const InstructionSet& isa, const Op& op, Element data, const Type& weights) {
  constexpr int64_t kFewChannels = 4;
  const ops::Conv& conv = *ops::conv_of(op);
  const Slide y = Slide::along_y(conv.window);
  const Slide x = Slide::along_x(conv.window);
  const int64_t channels = weights.shape[1];
  const int64_t bytes = simd::bytes_of(data);
  const int64_t joinable = conv.groups == 1 && x.dilation == 1 ? x.size : 1;
  const std::optional<GemmKernel> gemm = find_gemm(isa, data, weights.element, joinable * channels * bytes);
  if (!gemm) return std::nullopt;
  const int64_t most_words = gemm->step_words.end;
  const bool joins =
      joinable > 1 && channels * bytes % (4 * most_words) != 0 && (most_words > 1 || channels < kFewChannels);
  // Padded data is read from a copy, which has room after it.
  const bool may_overrun = gemm->uses_tiles() && (y.padded() || x.padded());
  const Steps steps(*gemm, joins ? joinable * channels : channels, may_overrun);
  if (steps.overruns() && !may_overrun) return std::nullopt;
  return Filter{
      *gemm, y, x, conv.groups, channels, bytes, joins, steps, {weights.shape[0] / conv.groups, gemm->tile}};
}

std::vector<int32_t> Filter::offsets(const std::function<int64_t(const Axes&)>& offset_of) const {
  std::vector<int32_t> result;
  each_step(*this, [&](int64_t row, int64_t start, int64_t step) {
    const int64_t element = start + steps.first(step);
    result.push_back(static_cast<int32_t>(
        offset_of({0, element % channels, row * y.dilation, element / channels * x.dilation})));
  });
  return result;
}

Tensor Filter::pack(const Tensor& weights) const {
  std::vector<int32_t> sources;  // for each element of each step: within one filter, or none
  each_step(*this, [&](int64_t row, int64_t start, int64_t step) {
    for (int64_t place = 0; place < steps.length; ++place) {
      const int64_t in_run = steps.source(step, place);
      const int64_t element = start + in_run;
      const int64_t source = (element % channels * y.size + row) * x.size + element / channels;
      sources.push_back(in_run < 0 ? kNoWeight : static_cast<int32_t>(source));
    }
  });

  Tensor packed({Element::f32, {groups, group_floats()}});
  float* to = packed.as<float>().data();
  for (int64_t group = 0; group < groups; ++group)
    gemm.pack(panels, conv_columns(weights, group * panels.columns, sources), to + group * group_floats());
  return packed;
}

}  // namespace sluice::cpu
