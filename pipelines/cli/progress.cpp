#include "pipelines/cli/progress.hpp"

#include <unistd.h>

#include <cstdio>

namespace sluice::cli {

Progress::Progress(std::string activity) : activity_(std::move(activity)), thread_([this] { report(); }) {}

Progress::~Progress() {
  {
    const std::lock_guard lock(mutex_);
    finished_ = true;
  }
  finishing_.notify_one();
  thread_.join();
}

void Progress::report() {
  // A terminal shows one line that counts up; a log gains a line now and then.
  const bool terminal = isatty(STDERR_FILENO) != 0;
  const int step = terminal ? 1 : 10;
  std::unique_lock lock(mutex_);
  int seconds = 0;
  while (!finishing_.wait_for(lock, std::chrono::seconds(step), [this] { return finished_; })) {
    seconds += step;
    std::fprintf(stderr, "%s: %d s%c", activity_.c_str(), seconds, terminal ? '\r' : '\n');
  }
  if (terminal && seconds > 0) std::fputs("\x1b[K", stderr);
}

}  // namespace sluice::cli
