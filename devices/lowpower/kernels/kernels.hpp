#pragma once

#include "devices/host/kernel.hpp"

namespace sluice::lowpower {

using host::Call;
using host::Kernel;
using host::Runner;

extern const Kernel kEncodeKernel;
extern const Kernel kRaiseKernel;
extern const Kernel kDecodeKernel;
extern const Kernel kRequantizeKernel;
extern const Kernel kTableKernel;
extern const Kernel kElementwiseKernel;
extern const Kernel kMagnitudeKernel;
extern const Kernel kPoolKernel;
extern const Kernel kDepthwiseKernel;
extern const Kernel kAffineKernel;
extern const Kernel kRecurrentKernel;

struct Saturations {
  uint64_t values = 0;
  uint64_t cells = 0;
};

/// Kernels add to these. A program runs on one thread from its start to its end, so they are that thread's.
Saturations& saturations();

inline const int16_t* shorts_in(const Call& call, size_t operand) {
  return reinterpret_cast<const int16_t*>(call.inputs[operand]);
}

inline int16_t* shorts_out(const Call& call, size_t result = 0) {
  return reinterpret_cast<int16_t*>(call.outputs[result]);
}

/// 0 if the op has no such operand.
inline int gain_in(const Call& call, size_t operand) {
  return operand < call.inputs.size() ? *reinterpret_cast<const int32_t*>(call.inputs[operand]) & 15 : 0;
}

}  // namespace sluice::lowpower
