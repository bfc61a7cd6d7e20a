#pragma once

#include <gst/gst.h>

#include <atomic>
#include <chrono>
#include <list>
#include <mutex>
#include <set>
#include <string>
#include <thread>

namespace sluice::process {

/// Standard error during a job: messages, and below them a progress bar or, in a log, a line now and then.
/// Thread-safe.
class Console {
 public:
  Console();
  ~Console();

  void say(const std::string& text);
  /// Passes on a pipeline's warning about that input. One about a model is given once for all.
  void relay(GstMessage* message, const std::string& input);

  /// More files to do. Time is taken to go by their bytes.
  void expect(uint64_t bytes);

  /// One file, while it is being worked on.
  class Work {
   public:
    Work(Console& console, uint64_t bytes);
    ~Work();
    Work(const Work&) = delete;
    Work& operator=(const Work&) = delete;

    std::atomic<double> share = 0;  ///< that is done
    std::atomic<uint64_t> frames = 0;

   private:
    friend Console;
    Console& console_;
    double weight_;
  };

 private:
  void show(const std::stop_token& stop);
  [[nodiscard]] std::string status() const;

  const bool terminal_;
  std::mutex mutex_;
  std::chrono::steady_clock::time_point start_;
  size_t files_ = 0;
  size_t files_done_ = 0;
  double weight_ = 0;
  double weight_done_ = 0;
  uint64_t frames_done_ = 0;
  std::list<const Work*> working_;
  std::set<std::string> said_once_;
  std::jthread thread_;
};

}  // namespace sluice::process
