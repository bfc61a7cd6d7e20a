#pragma once

#include <CL/opencl.hpp>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>

#include "devices/opencl/kernels/source.hpp"

namespace sluice::opencl {

struct Adapter;

/// Where the cache on disk keeps binaries and the results of tuning.
inline constexpr std::string_view kCacheFolder = "opencl";

/// The programs built in one context. Thread-safe.
///
/// Drivers compile little of two programs at once, so callers take turns, and the latest goes first: a large
/// batch is asked for after its model, and does more for a load that is waiting.
class ProgramCache {
 public:
  ProgramCache(const Adapter& adapter, const cl::Context& context) : adapter_(adapter), context_(context) {}

  /// One for each launch: from memory, else from a binary in the cache, else from source. It can be
  /// cancelled.
  std::vector<cl::Program> build(const std::vector<const Launch*>& launches);
  /// For a kernel that is only to be timed, or put in the cache on disk. It waits for all other builds, and
  /// is not kept in memory. Null if it cannot be built.
  cl::Program build_alone(const Launch& launch);
  [[nodiscard]] bool is_on_disk(const Launch& launch) const;

 private:
  using Lock = std::unique_lock<std::mutex>;
  struct Order;

  void build_missing(Order& order);
  [[nodiscard]] cl::Program build_one(const Launch& launch, const std::string& key) const;
  [[nodiscard]] cl::Program from_binary(std::string_view binary, const char* options) const;

  const Adapter& adapter_;
  const cl::Context& context_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<const Order*> orders_;  ///< the first has the turn
  std::map<std::string, cl::Program> programs_;
};

}  // namespace sluice::opencl
