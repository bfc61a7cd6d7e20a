#include "devices/cpu/kernels/filter.hpp"

#include <algorithm>

#include "devices/host/loop_nest.hpp"

namespace sluice::cpu {

Filter::Filter(const GemmKernel& microkernel, const Op& op, const Shape& weights)
    : gemm(microkernel),
      y(Slide::along_y(ops::conv_of(op)->window)),
      x(Slide::along_x(ops::conv_of(op)->window)),
      groups(ops::conv_of(op)->groups),
      channels(weights[1]),
      bytes(static_cast<int64_t>(size_of(gemm.data))),
      panels(weights[0] / groups, gemm.tile) {}

bool Filter::joins_taps() const {
  return channels < 4 && channels * bytes % 4 != 0 && groups == 1 && x.dilation == 1;
}

int64_t Filter::depth() const {
  return y.size * (x.size * channels / run()) * host::divide_up(run() * bytes, 4);
}

template <class Visit>
void Filter::each_step(Visit visit) const {
  const int64_t word = 4 / bytes;
  const int64_t length = run();
  for (int64_t row = 0; row < y.size; ++row) {
    for (int64_t start = 0; start < x.size * channels; start += length) {
      for (int64_t i = 0; i < length; i += word) {
        const int64_t first = std::min(i, length - word);
        visit(row, start + first, i - first);
      }
    }
  }
}

std::vector<int32_t> Filter::offsets(const Axes& strides) const {
  std::vector<int32_t> result;
  each_step([&](int64_t row, int64_t element, int64_t /*repeated*/) {
    result.push_back(static_cast<int32_t>(
        strides.offset({0, element % channels, row * y.dilation, element / channels * x.dilation})));
  });
  return result;
}

Tensor Filter::pack(const Site& site) const {
  std::vector<int32_t> sources;  // for each element of each step: within one filter, or -1
  each_step([&](int64_t row, int64_t first, int64_t repeated) {
    for (int64_t element = first; element < first + 4 / bytes; ++element) {
      const int64_t source = (element % channels * y.size + row) * x.size + element / channels;
      sources.push_back(element < first + repeated ? -1 : static_cast<int32_t>(source));
    }
  });

  Tensor packed({Element::f32, {groups, group_floats()}});
  float* to = packed.as<float>().data();
  for (int64_t group = 0; group < groups; ++group)
    gemm.pack(panels, conv_columns(site, group * panels.columns, sources), to + group * group_floats());
  return packed;
}

}  // namespace sluice::cpu
