// How the public API's calls fail: with a cause, when interrupted, and after a fork.

#include <pthread.h>

#include <atomic>

#include "core/base/cancel.hpp"
#include "pipelines/library/bridge.hpp"

namespace sluice::library {
namespace {

static_assert(static_cast<int>(v1::Cause::device_lost) == static_cast<int>(Cause::device_lost));

/// The public class cannot gain a member.
struct ErrorWithCause final : v1::Error {
  ErrorWithCause(const std::string& text, v1::Cause given) : v1::Error(text), stated(given) {}
  v1::Cause stated;
};

std::atomic<bool> forked = false;

}  // namespace

void throw_public(const std::string& text, Cause cause) {
  throw ErrorWithCause(text, static_cast<v1::Cause>(cause));
}

bool is_forked() { return forked; }

void use_threads() {
  [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, [] { forked = true; });
  require(!forked,
          "this process was forked from one in which Sluice was running, and lacks its threads: fork before "
          "the first model is loaded, or start a new program, as Python's \"spawn\" method does");
}

}  // namespace sluice::library

namespace sluice::v1 {

Error::~Error() = default;

Cause Error::cause() const noexcept {
  const auto* known = dynamic_cast<const library::ErrorWithCause*>(this);
  return known != nullptr ? known->stated : Cause::unknown;
}

Interruptible::Interruptible(std::function<bool()> should_stop)
    : scope_(std::make_shared<Cancellable>([ask = std::move(should_stop)] { return !ask(); })) {}

Interruptible::~Interruptible() = default;

}  // namespace sluice::v1
