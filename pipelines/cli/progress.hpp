#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace sluice::cli {

/// While it lives, tells standard error what is going on and for how long, once that is over a second.
class Progress {
 public:
  explicit Progress(std::string activity);
  ~Progress();

 private:
  void report();

  std::string activity_;
  std::mutex mutex_;
  std::condition_variable finishing_;
  bool finished_ = false;
  std::thread thread_;
};

}  // namespace sluice::cli
