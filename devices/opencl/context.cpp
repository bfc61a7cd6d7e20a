#include "devices/opencl/context.hpp"

namespace sluice::opencl {
namespace {

std::string_view meaning_of(cl_int code) {
  switch (code) {
    case CL_MEM_OBJECT_ALLOCATION_FAILURE: return "the device is out of memory";
    case CL_OUT_OF_HOST_MEMORY: return "the driver is out of host memory";
    case CL_OUT_OF_RESOURCES: return "the device ran out of resources or faulted";
    case CL_DEVICE_NOT_AVAILABLE: return "the device is not available";
    case CL_COMPILER_NOT_AVAILABLE: return "the driver has no compiler";
    case CL_BUILD_PROGRAM_FAILURE: return "the driver could not build a kernel";
    default: return "the driver failed";
  }
}

/// The line of a build log that says most.
std::string first_error(const std::string& log) {
  const size_t error = log.find("error");
  const size_t begin = error == std::string::npos ? 0 : log.rfind('\n', error) + 1;
  return log.substr(begin, log.find('\n', begin) - begin);
}

}  // namespace

void fail_with(const cl::Error& error) {
  const auto* build = dynamic_cast<const cl::BuildError*>(&error);
  const std::string log =
      build != nullptr && !build->getBuildLog().empty() ? first_error(build->getBuildLog()[0].second) : "";
  fail(build != nullptr ? Cause::unknown : Cause::device_lost, "OpenCL: {} ({} gave {}){}{}",
       meaning_of(error.err()), error.what(), error.err(), log.empty() ? "" : ": ", log);
}

Context::Context(const Adapter& of) : adapter(of), handle(of.device) {}

void Context::require_room(uint64_t bytes, std::string_view purpose) const {
  require(bytes <= adapter.largest_buffer,
          "the model needs {} MB of device memory for {}, and the device allows {} MB in one piece",
          bytes >> 20U, purpose, adapter.largest_buffer >> 20U);
}

cl::Buffer Context::allocate(uint64_t bytes, std::string_view purpose, cl_mem_flags flags) const {
  require_room(bytes, purpose);
  return {handle, flags, std::max<uint64_t>(bytes, kAlignment)};
}

std::shared_ptr<Context> ContextProvider::context() {
  const std::lock_guard lock(mutex_);
  if (!context_ || context_->lost) context_ = std::make_shared<Context>(adapter);
  return context_;
}

}  // namespace sluice::opencl
