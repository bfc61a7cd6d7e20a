#include "devices/opencl/program_cache.hpp"

#include <algorithm>

#include "core/base/cancel.hpp"
#include "core/base/hash.hpp"
#include "core/runtime/compile_cache.hpp"
#include "devices/opencl/build_helpers.hpp"
#include "devices/opencl/compilation.hpp"
#include "devices/opencl/context.hpp"

namespace sluice::opencl {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxCacheFiles = 16384;
constexpr size_t kMaxProgramsInMemory = 1024;
/// Fewer are built in the time that it takes to start.
constexpr size_t kLeastKernelsForHelper = 7;

std::string binary_of(const cl::Program& program) {
  const std::vector<unsigned char> bytes = program.getInfo<CL_PROGRAM_BINARIES>().at(0);
  return {bytes.begin(), bytes.end()};
}

/// NVIDIA's binaries are PTX. Its compiler has no option for the target that Hopper's own instructions need,
/// and refuses them, so a kernel has them as comments and they are let in here.
std::string for_hopper(std::string ptx, int64_t resident) {
  constexpr std::string_view kTarget = ".target sm_90";
  const size_t target = ptx.find(kTarget);
  require(target != std::string::npos && ptx.find(kHopperOnly) != std::string::npos,
          "OpenCL: the driver's binary is not PTX for sm_90");
  if (ptx[target + kTarget.size()] != 'a') ptx.insert(target + kTarget.size(), "a");
  for (size_t at = 0; (at = ptx.find(kHopperOnly, at)) != std::string::npos;)
    ptx.replace(at, kHopperOnly.size(), kHopperOnly.size(), ' ');
  if (const size_t size = ptx.find(".reqntid"); size != std::string::npos)
    ptx.insert(size, fmt::format(".minnctapersm {}\n", resident));
  return ptx;
}

}  // namespace

/// One call of `build`.
struct ProgramCache::Order {
  std::map<std::string, cl::Program> found;
  std::vector<std::pair<std::string, const Launch*>> missing;
};

cl::Program ProgramCache::from_binary(std::string_view binary, const char* options) const {
  cl::Program program(context_, {adapter_.device}, {{binary.begin(), binary.end()}});
  program.build(adapter_.device, options);
  return program;
}

cl::Program ProgramCache::build_one(const Launch& launch, const std::string& key) const {
  const Compilation compilation;
  const char* options = launch.exact_division && adapter_.exact_division
                            ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
                            : "-cl-std=CL1.2 -w";
  // A CPU driver keeps its own cache, and compiles everything a second time when asked for a binary.
  const bool keeps = adapter_.hardware.traits.gpu;
  if (const std::optional<std::string> binary = keeps ? read_cache_entry(kCacheFolder, key) : std::nullopt) {
    try {
      return from_binary(*binary, options);
    } catch (const cl::Error&) {  // NOLINT(bugprone-empty-catch): the source is still there
    }
  }
  cl::Program program(context_, launch.source);
  program.build(adapter_.device, options);
  if (!keeps) return program;
  std::string binary = binary_of(program);
  if (launch.resident_on_hopper != 0) {
    binary = for_hopper(std::move(binary), launch.resident_on_hopper);
    program = from_binary(binary, options);
  }
  write_cache_entry(kCacheFolder, key, binary);
  return program;
}

void ProgramCache::build_missing(Order& order) {
  std::vector<const Launch*> unbuilt;
  for (const auto& [key, launch] : order.missing) {
    if (adapter_.hardware.traits.gpu && !is_on_disk(*launch)) unbuilt.push_back(launch);
  }
  build_in_helpers(adapter_, unbuilt, unbuilt.size() / kLeastKernelsForHelper);

  const auto leave = [this](Order* ended) {
    const Lock lock(mutex_);
    orders_.remove(ended);
    changed_.notify_all();
  };
  const std::unique_ptr<Order, decltype(leave)> place(&order, leave);
  Lock lock(mutex_);
  orders_.push_front(&order);
  for (const auto& [key, launch] : order.missing) {
    for (Cancellable::check(); orders_.front() != &order; Cancellable::check()) changed_.wait_for(lock, 50ms);
    cl::Program program = programs_[key];  // which a later order may have built meanwhile
    lock.unlock();
    if (program() == nullptr) program = build_one(*launch, key);
    lock.lock();
    order.found[key] = programs_[key] = program;
  }
}

std::vector<cl::Program> ProgramCache::build(const std::vector<const Launch*>& launches) {
  std::vector<std::string> keys;
  for (const Launch* launch : launches) keys.push_back(digest(adapter_.identity + launch->source));
  Order order;
  Lock lock(mutex_);
  if (programs_.size() > kMaxProgramsInMemory) programs_.clear();
  for (size_t i = 0; i < keys.size(); ++i) {
    const auto [entry, is_new] = order.found.emplace(keys[i], programs_[keys[i]]);
    if (is_new && entry->second() == nullptr) order.missing.emplace_back(keys[i], launches[i]);
  }
  lock.unlock();
  if (!order.missing.empty()) {
    build_missing(order);
    if (adapter_.hardware.traits.gpu) trim_cache(kCacheFolder, kMaxCacheFiles);
  }
  std::vector<cl::Program> programs;
  for (const std::string& key : keys) programs.push_back(order.found.at(key));
  return programs;
}

bool ProgramCache::is_on_disk(const Launch& launch) const {
  return read_cache_entry(kCacheFolder, digest(adapter_.identity + launch.source)).has_value();
}

cl::Program ProgramCache::build_alone(const Launch& launch) {
  for (Lock lock(mutex_); !orders_.empty(); changed_.wait_for(lock, 50ms)) Cancellable::check();
  try {
    return build_one(launch, digest(adapter_.identity + launch.source));
  } catch (const cl::Error&) {
    return {};
  }
}

}  // namespace sluice::opencl
