#pragma once

#include "devices/cpu/kernels/table.hpp"
#include "devices/host/loop_nest.hpp"

namespace sluice::cpu {

/// How a run of neighbouring elements is cut into the steps that a microkernel takes. Where those do not come
/// out even, the last is moved back to end with the run, and has zero weights for what it repeats.
struct Steps {
  /// `may_overrun`: a step may read up to three bytes after the run, which then have zero weights too.
  Steps(const GemmKernel& gemm, int64_t elements, bool may_overrun = false) : run(elements) {
    const int64_t bytes = run * simd::bytes_of(gemm.data);
    const int64_t least = 4 * gemm.step_words.begin;
    const auto cut_into = [&](int64_t parts) { return host::divide_up(bytes, parts * least) * least; };
    int64_t step = cut_into(host::divide_up(bytes, 4 * gemm.step_words.end));
    if (step > bytes && !may_overrun) step = cut_into(2);
    words = step / 4;
    length = step / simd::bytes_of(gemm.data);
    count = host::divide_up(run, length);
  }

  [[nodiscard]] bool overruns() const { return length > run; }
  [[nodiscard]] int64_t first(int64_t step) const {
    return std::min(step * length, std::max<int64_t>(run - length, 0));
  }
  /// The element whose weight lies at a place in a step, or -1 for a weight of zero.
  [[nodiscard]] int64_t source(int64_t step, int64_t place) const {
    const int64_t element = first(step) + place;
    return element < step * length || element >= run ? -1 : element;
  }

  int64_t run;
  int64_t words = 0;   ///< of a step
  int64_t length = 0;  ///< of a step, in elements
  int64_t count = 0;
};

}  // namespace sluice::cpu
