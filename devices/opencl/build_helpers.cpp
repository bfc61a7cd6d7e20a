#include "devices/opencl/build_helpers.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "core/base/archive.hpp"
#include "core/base/cancel.hpp"
#include "core/base/cores.hpp"
#include "core/runtime/compile_cache.hpp"
#include "devices/opencl/context.hpp"

namespace sluice::opencl {
namespace {

constexpr size_t kMostHelpers = 8;
/// A context takes half a gigabyte of an NVIDIA card.
constexpr uint64_t kDeviceBytesEach = uint64_t{4} << 30U;
constexpr std::chrono::seconds kLongestBuild(5);

/// 0 if it cannot be started.
pid_t start_helper(const std::string& order) {
  const int input = memfd_create("kernels", MFD_CLOEXEC);
  if (input < 0) return 0;
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
  for (const int output : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_addopen(&files, output, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  std::string program = "sluice";
  std::string command = "build-kernels";
  const std::array<char*, 3> words{program.data(), command.data(), nullptr};
  std::vector<std::string> settings = helpers_environment();
  std::vector<char*> environment(settings.size() + 1);
  std::ranges::transform(settings, environment.begin(), [](std::string& setting) { return setting.data(); });
  pid_t process = 0;
  const bool started =
      pwrite(input, order.data(), order.size(), 0) == std::ssize(order) &&
      posix_spawnp(&process, words[0], &files, nullptr, words.data(), environment.data()) == 0;
  posix_spawn_file_actions_destroy(&files);
  close(input);
  return started ? process : 0;
}

/// Ends those that still run.
class Processes {
 public:
  Processes() = default;
  Processes(const Processes&) = delete;
  Processes& operator=(const Processes&) = delete;
  ~Processes() {
    if (!any_runs()) return;
    for (const pid_t process : running_) kill(process, SIGKILL);
    for (const pid_t process : running_) TEMP_FAILURE_RETRY(waitpid(process, nullptr, 0));
  }

  void add(pid_t process) { running_.push_back(process); }
  bool any_runs() {
    std::erase_if(running_, [](pid_t process) { return waitpid(process, nullptr, WNOHANG) != 0; });
    return !running_.empty();
  }

 private:
  std::vector<pid_t> running_;
};

}  // namespace

const std::vector<std::string>& helpers_environment() {
  static const auto& settings = *[] {  // a build may outlast the statics
    auto* copy = new std::vector<std::string>;
    for (char* const* setting = environ; *setting != nullptr; ++setting) copy->emplace_back(*setting);
    return copy;
  }();
  return settings;
}

void build_in_helpers(const Adapter& adapter, const std::vector<const Launch*>& launches, size_t most) {
  if (!can_write_cache()) return;
  const uint64_t device_bytes = adapter.device.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>();
  const size_t count = std::min({kMostHelpers, most, launches.size(), static_cast<size_t>(available_cores()),
                                 size_t{device_bytes / kDeviceBytesEach}});
  Processes helpers;
  for (size_t helper = 0; helper < count; ++helper) {
    BuildOrder order{fingerprint_of("devices/opencl"), adapter.identity};
    for (size_t index = helper; index < launches.size(); index += count) {
      const Launch& launch = *launches[index];
      order.kernels.push_back({launch.source, launch.exact_division, launch.resident_on_hopper});
    }
    if (const pid_t process = start_helper(to_bytes(order))) helpers.add(process);
  }
  const auto end = std::chrono::steady_clock::now() + std::ssize(launches) * kLongestBuild;
  while (helpers.any_runs() && std::chrono::steady_clock::now() < end) {
    Cancellable::check();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

}  // namespace sluice::opencl
