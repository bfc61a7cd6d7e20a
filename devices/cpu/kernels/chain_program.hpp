#pragma once

#include "devices/cpu/simd/chain.hpp"

namespace sluice::cpu {

/// Whether `compile_chain` takes these steps and extra operands.
bool can_compile(const ops::Chain& chain, Operands extras);

/// The program points into `chain`. `data` may also be the type of sums, where the chain starts from f32.
simd::ChainProgram compile_chain(const ops::Chain& chain, Element data,
                                 std::vector<simd::ChainProgram::Extra> extras);

}  // namespace sluice::cpu
