#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace sluice::opencl {

/// All that depends on who made the device.
struct Traits {
  std::string_view name;
  /// Many work-items share each piece of work, and shapes are compiled into the kernels. Without it they are
  /// read at run time, so that a driver that compiles slowly has few programs to build.
  bool gpu = false;
  /// Inline PTX of compute capability 8.0: tensor cores, and copies straight into local memory.
  bool ptx = false;
  /// That of 9.0 alone: products by groups of four warps, straight from local memory.
  bool hopper = false;
  int requests = 1;  ///< worth running at once
  /// How many channels lie together around depthwise convolutions and pools; 0 for all, as channels last.
  int64_t channel_block = 0;
  /// A depthwise convolution that costs no more than this is computed inside the pointwise one after it, to
  /// save a launch. The unit is one tap of one element, for every 32 filters of the pointwise layer.
  int64_t separable_work = 0;
};

/// What kernels are generated for.
struct Hardware {
  Traits traits;
  int64_t compute_units = 1;
  int64_t local_bytes = 0;
  int64_t max_group_size = 1;  ///< in a work-group
};

/// Fails if there is no such row.
const Traits& traits_named(std::string_view name);

/// A setting from the environment; nothing if the variable is not set.
std::optional<size_t> number_from(const char* variable);

}  // namespace sluice::opencl
