#pragma once

#include <CL/opencl.hpp>
#include <chrono>
#include <optional>
#include <string_view>

// A driver that compiles may hold up all other calls of the process, which must not be taken for a hang.

namespace sluice::opencl {

struct Adapter;

/// Lives while a driver compiles one kernel.
class Compilation {
 public:
  Compilation();
  Compilation(const Compilation&) = delete;
  Compilation& operator=(const Compilation&) = delete;
  ~Compilation();

  /// Whether one, for any device, ended within that time or is under way and not itself overdue.
  static bool was_within(std::chrono::steady_clock::duration time);
};

/// Queues one kernel. Where the driver compiles at launch, the first launch of each size is a Compilation,
/// and is waited for.
class Launcher {
 public:
  Launcher(const Adapter& adapter, std::string_view source);

  void enqueue(const cl::CommandQueue& queue, const cl::Kernel& kernel, const cl::NDRange& global,
               const cl::NDRange& local, cl::Event* event) const;

 private:
  std::optional<size_t> source_hash_;  ///< if the driver does
};

}  // namespace sluice::opencl
