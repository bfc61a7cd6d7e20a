#pragma once

#include <string>
#include <thread>

namespace sluice::cli {

/// While it lives, tells standard error what is going on and for how long, once that is over a second.
class Progress {
 public:
  explicit Progress(std::string activity);

 private:
  std::jthread thread_;
};

}  // namespace sluice::cli
