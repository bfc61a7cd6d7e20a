#pragma once

#include "core/compiler/query.hpp"
#include "core/program/target.hpp"
#include "devices/opencl/kernels/source.hpp"

namespace sluice::opencl {

struct Kernel {
  std::string_view name;
  /// The layouts that it needs at a site, or nothing if it does not run that op there. It is asked only about
  /// types that kernels can compute with.
  std::optional<Ports> (*accept)(const Site& site);
  /// `variant` is less than the `variants` of the first.
  Launch (*generate)(KernelSource& source, size_t variant);
  bool takes_blocks = false;  ///< it works on split channels, so its op may be inside an ops::Blocked
};

inline constexpr std::string_view kDepthwiseName = "depthwise";
inline constexpr std::string_view kPoolName = "pool";

extern const Kernel kDepthwiseKernel;
extern const Kernel kConvKernel;
extern const Kernel kSeparableKernel;
extern const Kernel kMatMulKernel;
extern const Kernel kAttentionKernel;
extern const Kernel kMatVecKernel;
extern const Kernel kCachedAttentionKernel;
extern const Kernel kPoolKernel;
extern const Kernel kRowsKernel;
extern const Kernel kElementwiseKernel;
extern const Kernel kResizeKernel;
extern const Kernel kPadKernel;
extern const Kernel kGatherKernel;
extern const Kernel kGridKernel;
extern const Kernel kRankKernel;
extern const Kernel kSampleKernel;

/// The kernel that a command names, generated.
Launch generate(const Command& command, const Program& program, const Hardware& hardware, size_t variant = 0);

// The rest is what several kernels share.

/// Any layout for every operand and result.
inline Ports free_ports(const Site& site) {
  return {std::vector<Port>(site.operands.size()), std::vector<Port>(site.results.size())};
}

template <class... Ts>
std::optional<Ports> accept_any(const Site& site) {
  return is_one_of<Ts...>(site.op) ? std::optional(free_ports(site)) : std::nullopt;
}

inline bool all_float(const Site& site) {
  return is_float(site.operands[0].type.element) && is_float(site.results[0].element);
}

/// The index space of map.cl over a view, in the order of its memory. With `vectorised`, values are float4
/// unless the innermost axis is one of `except`.
IndexSpace map_space(const View& view, bool vectorised = false, const Ints& except = {});
Launch map_launch(KernelSource& source, const IndexSpace& space, std::string_view body,
                  Extra extra = Extra::nothing);

/// tensor_cores.cl, to go in front of a kernel that uses it.
std::string_view tensor_core_source();

/// Defines the geometry of a window over input 0, whose channels are split.
void define_window(KernelSource& source, const ops::Window& window);

}  // namespace sluice::opencl
