#pragma once

#include <CL/opencl.hpp>
#include <atomic>
#include <mutex>

#include "core/base/error.hpp"
#include "devices/cuda/driver.hpp"
#include "devices/opencl/constants.hpp"
#include "devices/opencl/program_cache.hpp"

namespace sluice::opencl {

[[noreturn]] void fail_with(const cl::Error& error);

/// Runs `action`; an OpenCL error that leaves it becomes an Error.
template <class Action>
decltype(auto) translate_errors(Action&& action) {
  try {
    return action();
  } catch (const cl::Error& error) {
    fail_with(error);
  }
}

/// A device, and what does not change when it is lost.
struct Adapter {
  cl::Device device;
  Hardware hardware;
  std::string identity;  ///< of the device and its driver
  uint64_t largest_buffer = 0;
  bool exact_division = false;
  /// A kernel that faults makes every later command of its context fail, so the download after it tells. That
  /// is so on NVIDIA's driver, where an event for each kernel would cost 40% of a small model's speed.
  bool sticky_faults = false;
  /// PoCL makes a kernel's machine code only when it knows the sizes of a launch.
  bool compiles_at_launch = false;
  std::optional<cuda::Uuid> uuid;  ///< if it can import the memory of CUDA's device of that name
};

/// An OpenCL context with the programs built in it. Thread-safe.
class Context {
 public:
  explicit Context(const Adapter& of);

  /// Fails if the device has no buffers of that size.
  void require_room(uint64_t bytes, std::string_view purpose) const;
  [[nodiscard]] cl::Buffer allocate(uint64_t bytes, std::string_view purpose,
                                    cl_mem_flags flags = CL_MEM_READ_WRITE) const;

  const Adapter adapter;
  const cl::Context handle;
  /// Set after an error or a hang, which may have ruined the context.
  std::atomic<bool> lost = false;
  ConstantCache constants;
  ProgramCache programs{adapter, handle};
  /// Held while a request's kernels are queued. Drivers take launches one at a time anyway, and more slowly
  /// from threads that compete.
  std::mutex launching;
  std::atomic<int> running = 0;  ///< the requests that are in a run
  std::atomic<uint64_t> runs_begun = 0;
};

/// Hands out a device's context, and a new one after that is lost. Thread-safe.
class ContextProvider {
 public:
  explicit ContextProvider(Adapter to) : adapter(std::move(to)) {}
  std::shared_ptr<Context> context();

  const Adapter adapter;

 private:
  std::mutex mutex_;
  std::shared_ptr<Context> context_;
};

}  // namespace sluice::opencl
