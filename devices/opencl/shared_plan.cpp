#include "devices/opencl/shared_plan.hpp"

namespace sluice::opencl {

DeviceProgram::DeviceProgram(const Plan& plan, std::vector<Launch> chosen, std::shared_ptr<Context> in)
    : context(std::move(in)),
      launches(std::move(chosen)),
      constants(context->constants.upload(plan.steps, *context)) {
  std::vector<const Launch*> wanted;
  for (const Launch& launch : launches) wanted.push_back(&launch);
  if (plan.gather) wanted.push_back(&plan.gather->launch);
  programs = context->programs.build(wanted);
  if (plan.gather) gather = programs.back();
}

SharedPlan::SharedPlan(Plan made, std::shared_ptr<ContextProvider> from)
    : plan(std::move(made)), provider(std::move(from)) {
  for (const Step& step : plan.steps) launches_.push_back(step.launch);
}

std::shared_ptr<const DeviceProgram> SharedPlan::resident() {
  const std::lock_guard lock(mutex_);
  if (!resident_ || resident_->context->lost) {
    resident_.reset();
    const std::shared_ptr<Context> context = provider->context();
    try {
      resident_ = std::make_shared<const DeviceProgram>(plan, launches_, context);
    } catch (const cl::Error&) {
      context->lost = true;
      throw;
    }
  }
  return resident_;
}

void SharedPlan::replace_launches(std::vector<Launch> launches) {
  // Outside the lock, so that no request waits for a build.
  auto replacement = std::make_shared<const DeviceProgram>(plan, launches, provider->context());
  const std::lock_guard lock(mutex_);
  launches_ = std::move(launches);
  resident_.swap(replacement);
  ++revision_;
}

}  // namespace sluice::opencl
