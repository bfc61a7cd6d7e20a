#include "pipelines/cli/progress.hpp"

#include <unistd.h>

#include <condition_variable>
#include <cstdio>
#include <mutex>

namespace sluice::cli {
namespace {

void report(const std::stop_token& stop, const std::string& activity) {
  // A terminal shows one line that counts up; a log gains a line now and then.
  const bool terminal = isatty(STDERR_FILENO) != 0;
  const int step = terminal ? 1 : 10;
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any timer;
  int seconds = 0;
  while (!timer.wait_for(lock, stop, std::chrono::seconds(step), [&] { return stop.stop_requested(); })) {
    seconds += step;
    std::fprintf(stderr, "%s: %d s%c", activity.c_str(), seconds, terminal ? '\r' : '\n');
  }
  if (terminal && seconds > 0) std::fputs("\x1b[K", stderr);
}

}  // namespace

Progress::Progress(std::string activity) : thread_(report, std::move(activity)) {}

}  // namespace sluice::cli
