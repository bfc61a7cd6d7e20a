#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "core/runtime/changes.hpp"
#include "core/runtime/loaded_program.hpp"

namespace sluice {

class Executable;

/// The memory that one stream owns and that each of its runs updates in place: carried values, pinned
/// activations. It serves one request at a time. It belongs to the executable that last ran it, and starts
/// afresh on any other.
class StreamState {
 public:
  /// For a request that is about to use the state.
  ProgramState& enter(const std::shared_ptr<const Executable>& executable);
  /// The next run is like the stream's first.
  void reset();
  /// Leaves a sentence for the stream's user, that the state was lost against their will.
  void report_loss(std::string sentence) { loss_ = std::move(sentence); }
  [[nodiscard]] std::optional<std::string> take_loss() { return std::exchange(loss_, std::nullopt); }

  Changes changes;  ///< for a change-aware executable

 private:
  std::shared_ptr<const Executable> owner_;  ///< outlives the contents, which may point into it
  std::unique_ptr<ProgramState> contents_;
  std::optional<std::string> loss_;
};

}  // namespace sluice
