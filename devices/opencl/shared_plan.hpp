#pragma once

#include "devices/opencl/plan.hpp"

namespace sluice::opencl {

/// A plan's kernels and constants in one context.
struct DeviceProgram {
  DeviceProgram(const Plan& plan, std::vector<Launch> chosen, std::shared_ptr<Context> in);

  std::shared_ptr<Context> context;
  // For each step.
  std::vector<Launch> launches;
  std::vector<std::shared_ptr<const Constants>> constants;
  std::vector<cl::Program> programs;
  cl::Program gather;
};

/// What the requests of one program share. Thread-safe.
class SharedPlan {
 public:
  SharedPlan(Plan made, std::shared_ptr<ContextProvider> from);

  /// Made anew after the context has been lost.
  std::shared_ptr<const DeviceProgram> resident();
  /// Puts other variants in the place of the steps' launches. Requests take them up before their next run.
  void replace_launches(std::vector<Launch> launches);
  /// Counts those replacements.
  [[nodiscard]] uint64_t revision() const { return revision_; }

  const Plan plan;
  const std::shared_ptr<ContextProvider> provider;

 private:
  std::mutex mutex_;
  std::vector<Launch> launches_;
  std::shared_ptr<const DeviceProgram> resident_;
  std::atomic<uint64_t> revision_ = 0;
};

}  // namespace sluice::opencl
