#include "devices/opencl/compilation.hpp"

#include <set>

#include "devices/opencl/context.hpp"

namespace sluice::opencl {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kLongestCompilation(30);

std::atomic<int> under_way = 0;
std::atomic<Clock::time_point> last_change{Clock::time_point::min()};

/// For the whole process, as the driver's own cache outlives a lost context.
bool is_first_launch(size_t source_hash, const cl::NDRange& global, const cl::NDRange& local) {
  struct Launched {
    std::mutex mutex;
    std::set<std::array<size_t, 4>> forms;
  };
  static Launched& launched = *new Launched;  // a run may outlast the statics
  const std::lock_guard lock(launched.mutex);
  return launched.forms.insert({source_hash, global.get()[0], global.get()[1], local.get()[0]}).second;
}

}  // namespace

Compilation::Compilation() {
  last_change = Clock::now();
  ++under_way;
}

Compilation::~Compilation() {
  last_change = Clock::now();
  --under_way;
}

bool Compilation::was_within(Clock::duration time) {
  const Clock::duration span = under_way > 0 ? std::max<Clock::duration>(time, kLongestCompilation) : time;
  return last_change.load() > Clock::now() - span;
}

Launcher::Launcher(const Adapter& adapter, std::string_view source) {
  if (adapter.compiles_at_launch) source_hash_ = std::hash<std::string_view>{}(source);
}

void Launcher::enqueue(const cl::CommandQueue& queue, const cl::Kernel& kernel, const cl::NDRange& global,
                       const cl::NDRange& local, cl::Event* event) const {
  std::optional<Compilation> compilation;
  if (source_hash_ && is_first_launch(*source_hash_, global, local)) compilation.emplace();
  queue.enqueueNDRangeKernel(kernel, cl::NullRange, global, local, nullptr, event);
  if (compilation) queue.finish();
}

}  // namespace sluice::opencl
