#include "core/runtime/stream_state.hpp"

#include "core/base/error.hpp"
#include "core/program/program.hpp"
#include "core/runtime/executable.hpp"

namespace sluice {

ProgramState& StreamState::enter(const std::shared_ptr<const Executable>& executable) {
  if (owner_ == executable) return *contents_;
  if (owner_ && !owner_->model().state.empty()) {
    report_loss(fmt::format("the stream moved from device {} to {}, so the model's state starts afresh",
                            owner_->device()->name(), executable->device()->name()));
  }
  reset();
  contents_ = executable->create_state();
  owner_ = executable;
  return *contents_;
}

void StreamState::reset() {
  contents_.reset();
  owner_.reset();
}

}  // namespace sluice
