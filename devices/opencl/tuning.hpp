#pragma once

#include <stop_token>

#include "core/runtime/worker.hpp"
#include "devices/opencl/shared_plan.hpp"

namespace sluice::opencl {

/// The variants of some steps that are alike, the likeliest best first.
struct Candidates {
  std::string key;    ///< under which the cache keeps the winner
  std::string title;  ///< for people
  std::vector<size_t> steps;
  std::vector<Launch> launches;
};

/// Gives each step the variant that timing has found best on this device, if the cache knows one, and returns
/// what is left to be timed in idle time. With SLUICE_OPENCL_TUNE=N that is nothing: the N likeliest variants
/// are timed here and now. SLUICE_OPENCL_VARIANT=N takes each step's Nth instead, for tests.
std::vector<Candidates> apply_tuning(Plan& plan, const Program& program, ContextProvider& provider);

/// Once a program has been in use for a while, times its variants in the gaps between the device's runs,
/// keeps the winners, and has the program use them.
class IdleTuner {
 public:
  IdleTuner(std::shared_ptr<SharedPlan> shared, std::vector<Candidates> untuned);
  /// Waits only briefly for the thread, which a driver may be holding.
  ~IdleTuner();

 private:
  std::stop_source stop_;
  Worker worker_;
};

}  // namespace sluice::opencl
