#include "devices/cpu/kernels/filter.hpp"

#include <algorithm>
#include <cstring>

#include "devices/host/loop_nest.hpp"

namespace sluice::cpu {

Filter::Filter(const Op& op, const Type& weights, Element data)
    : y(Slide::along_y(ops::conv_of(op)->window)),
      x(Slide::along_x(ops::conv_of(op)->window)),
      groups(ops::conv_of(op)->groups),
      channels(weights.shape[1]),
      bytes(static_cast<int64_t>(size_of(data))),
      panels(weights.shape[0] / groups, simd::instruction_set()) {}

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

Tensor Filter::pack(const Tensor& weights, int32_t zero) const {
  const int64_t filter = y.size * x.size * channels;
  std::vector<int32_t> sources;  // for each element of each step: within one filter, or -1
  each_step([&](int64_t row, int64_t first, int64_t repeated) {
    for (int64_t element = first; element < first + 4 / bytes; ++element) {
      const int64_t source = (element % channels * y.size + row) * x.size + element / channels;
      sources.push_back(element < first + repeated ? -1 : static_cast<int32_t>(source));
    }
  });

  Tensor packed({Element::f32, {groups, group_floats()}});
  float* to = packed.as<float>().data();
  if (bytes == sizeof(float)) {
    for (int64_t group = 0; group < groups; ++group)
      pack_columns(panels, sources, weights.as<float>().data() + group * panels.columns * filter, filter,
                   to + group * group_floats());
    return packed;
  }

  // Narrow weights are first gathered into words, which are then moved as if they were floats.
  const int64_t words = depth() + (bytes == 1 ? 1 : 0);
  const Tensor gathered({Element::f32, {groups * panels.columns, words}});
  const auto gather = [&]<class T>(const T* from) {
    for (int64_t column = 0; column < groups * panels.columns; ++column, from += filter) {
      std::byte* row = gathered.data() + column * words * 4;
      T* next = reinterpret_cast<T*>(row + (words - depth()) * 4);
      for (const int32_t source : sources) *next++ = source < 0 ? T{0} : from[source];
      if constexpr (sizeof(T) == 1) {
        uint32_t start = 0;  // wraps as the kernel's sums do
        for (int64_t i = 0; i < filter; ++i) start -= static_cast<uint32_t>(from[i] * zero);
        std::memcpy(row, &start, sizeof start);
      }
    }
  };
  bytes == 1 ? gather(weights.as<const int8_t>().data()) : gather(weights.as<const uint16_t>().data());
  for (int64_t group = 0; group < groups; ++group) {
    pack_columns(panels, even_offsets(words, 1), gathered.as<float>().data() + group * panels.columns * words,
                 words, to + group * group_floats());
  }
  return packed;
}

}  // namespace sluice::cpu
