#include "elements/publish/brokers/background.hpp"

#include <csignal>

namespace sluice::brokers {

std::thread writing_thread(std::function<void()> work) {
  return std::thread([work = std::move(work)] {
    sigset_t signals{};
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    work();
  });
}

void wait_briefly_for(std::function<void()> work) {
  std::future<void> result = in_background(std::move(work));
  if (result.wait_for(kShortWait) == std::future_status::ready) result.get();
}

}  // namespace sluice::brokers
