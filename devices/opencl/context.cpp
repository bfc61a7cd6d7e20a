#include "devices/opencl/context.hpp"

#include <utility>

#include "core/base/file.hpp"
#include "core/base/hash.hpp"
#include "core/runtime/compile_cache.hpp"

namespace sluice::opencl {
namespace {

constexpr size_t kMaxCacheFiles = 16384;
constexpr size_t kMaxProgramsInMemory = 1024;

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

cl::Program Context::build_one(const Launch& launch, const std::string& key) {
  const char* options = launch.exact_division && adapter.exact_division
                            ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
                            : "-cl-std=CL1.2 -w";
  // A CPU driver keeps its own cache, and compiles everything a second time when asked for a binary.
  const bool keeps = adapter.hardware.traits.gpu;
  if (const std::optional<std::string> binary = keeps ? read_cache_entry(kCacheFolder, key) : std::nullopt) {
    try {
      cl::Program program(handle, {adapter.device}, {{binary->begin(), binary->end()}});
      program.build(adapter.device, options);
      return program;
    } catch (const cl::Error&) {  // NOLINT(bugprone-empty-catch): the source is still there
    }
  }
  cl::Program program(handle, launch.source);
  program.build(adapter.device, options);
  if (keeps) {
    const std::vector<unsigned char> binary = program.getInfo<CL_PROGRAM_BINARIES>().at(0);
    write_cache_entry(kCacheFolder, key, {reinterpret_cast<const char*>(binary.data()), binary.size()});
    stored_ = true;
  }
  return program;
}

std::vector<cl::Program> Context::build(const std::vector<const Launch*>& launches, bool lenient) {
  const std::lock_guard lock(mutex_);
  if (programs_.size() > kMaxProgramsInMemory) programs_.clear();
  std::vector<cl::Program> programs;
  for (const Launch* launch : launches) {
    const std::string key = digest(adapter.identity + launch->source);
    cl::Program& program = programs_[key];
    try {
      if (program() == nullptr) program = build_one(*launch, key);
    } catch (const cl::Error&) {
      if (!lenient) throw;
    }
    programs.push_back(program);
  }
  if (std::exchange(stored_, false)) trim_cache(kCacheFolder, kMaxCacheFiles);
  return programs;
}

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
