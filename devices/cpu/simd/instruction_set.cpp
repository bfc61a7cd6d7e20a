#include "devices/cpu/simd/instruction_set.hpp"

#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/base/environment.hpp"
#include "core/base/error.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/instruction_set.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "devices/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::simd::HWY_NAMESPACE {

InstructionSet dispatched_target() {
  constexpr const char* kName = HWY_TARGET == HWY_AVX3   ? "avx512"
                                : HWY_TARGET == HWY_AVX2 ? "avx2"
                                : HWY_TARGET == HWY_SSE4 ? "sse4"
                                : HWY_TARGET == HWY_NEON ? "neon"
                                                         : "baseline";
  return {kName, kLanes, kRegisters};
}

}  // namespace sluice::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#if HWY_ARCH_X86
#include <cpuid.h>
#endif

namespace sluice::cpu::simd {
namespace {

HWY_EXPORT(dispatched_target);

#if HWY_ARCH_X86
std::array<unsigned, 4> extended_features(unsigned subleaf) {
  std::array<unsigned, 4> registers{};
  auto& [eax, ebx, ecx, edx] = registers;
  __get_cpuid_count(7, subleaf, &eax, &ebx, &ecx, &edx);
  return registers;
}

/// Linux gives the tile registers only to a process that asks: Documentation/arch/x86/xstate.rst.
bool may_use_amx() {
  constexpr unsigned kBf16TileAndInt8 = 1U << 22U | 1U << 24U | 1U << 25U;
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  static const bool kGranted = (extended_features(0)[3] & kBf16TileAndInt8) == kBf16TileAndInt8 &&
                               syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return kGranted;
}

void add_extensions(InstructionSet& isa, std::string_view limit) {
  constexpr unsigned kAvxVnni = 1U << 4U;
  static const bool kHasAvxVnni = (extended_features(1)[0] & kAvxVnni) != 0;
  if (isa.name == "avx512") {
    isa.has_bytes = true;
    isa.has_vnni = __builtin_cpu_supports("avx512vnni");
    isa.has_bf16 = __builtin_cpu_supports("avx512bf16");
    isa.has_fast_bf16 = isa.has_bf16 && __builtin_cpu_is("amd");
    isa.has_amx = limit != "avx512" && may_use_amx();
  } else if (isa.name == "avx2") {
    isa.has_bytes = true;
    isa.has_vnni = limit != "avx2" && kHasAvxVnni;
  }
}
#else
void add_extensions([[maybe_unused]] InstructionSet& isa, [[maybe_unused]] std::string_view limit) {
#if HWY_ARCH_ARM_A64
  if (isa.name != "neon" || limit == "neon") return;
  isa.has_f16 = (getauxval(AT_HWCAP) & HWCAP_ASIMDHP) != 0;
  isa.has_dotprod = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  isa.has_i8mm = isa.has_dotprod && limit != "dotprod" && (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
#endif
}
#endif

/// The best of Highway's targets that a limit allows.
int64_t best_target(std::string_view limit) {
  if (limit == "baseline") return HWY_STATIC_TARGET;
  if (limit == "sse4") return HWY_SSE4;
  if (limit == "avx2" || limit == "avx-vnni") return HWY_AVX2;
  require(limit.empty() || limit == "avx512" || limit == "neon" || limit == "dotprod",
          "SLUICE_CPU_ISA is '{}': use avx512, avx-vnni, avx2, sse4, dotprod, neon or baseline", limit);
  return 0;
}

}  // namespace

std::string InstructionSet::full_name() const {
  std::string all = name;
  for (const auto& [has, extension] :
       {std::pair(has_vnni, "+vnni"), std::pair(has_bf16, "+bf16"), std::pair(has_amx, "+amx"),
        std::pair(has_dotprod, "+dotprod"), std::pair(has_i8mm, "+i8mm"), std::pair(has_f16, "+f16")}) {
    if (has) all += extension;
  }
  return all;
}

InstructionSet native_instruction_set() {
  const std::string limit = environment("SLUICE_CPU_ISA");
  // Highway gives better targets lower bits.
  if (const int64_t best = best_target(limit); best != 0) hwy::DisableTargets(best - 1);
  InstructionSet isa = HWY_DYNAMIC_DISPATCH(dispatched_target)();
  add_extensions(isa, limit);
  return isa;
}

}  // namespace sluice::cpu::simd
#endif
