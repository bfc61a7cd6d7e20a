#include "core/base/cancel.hpp"

#include <utility>

#include "core/base/error.hpp"

namespace sluice {
namespace {

thread_local const Cancellable* innermost = nullptr;

}  // namespace

Cancellable::Cancellable(std::function<bool()> wanted)
    : wanted_(std::move(wanted)), outer_(std::exchange(innermost, this)) {}

Cancellable::~Cancellable() { innermost = outer_; }

bool Cancellable::is_in_force() { return innermost != nullptr; }

void Cancellable::check() {
  for (const Cancellable* scope = innermost; scope != nullptr; scope = scope->outer_)
    require(scope->wanted_(), "the run was cancelled");
}

}  // namespace sluice
