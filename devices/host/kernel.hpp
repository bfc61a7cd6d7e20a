#pragma once

#include <functional>

#include "core/frame/frame.hpp"
#include "core/program/program.hpp"
#include "core/program/target.hpp"

// What the devices that compute in host memory have in common.

namespace sluice::host {

/// Neighbouring pixels of one row.
struct Span {
  int32_t y = 0;
  int32_t x = 0;
  int32_t count = 0;
};

/// The most pixels in the spans of one call.
inline constexpr int64_t kMaxSpanPixels = 288;

/// One run of one command. Each pointer is to its view's first element.
struct Call {
  std::span<std::byte* const> inputs;
  std::span<std::byte* const> outputs;
  std::span<const Sampling> frames;
  int threads = 1;
  /// In a band: the rows of the result to compute. Only the rows that they depend on may be read.
  std::optional<Interval> rows;
  /// If there are any, only these pixels of a single image are computed, and are stored one after another.
  std::span<const Span> spans;
  /// With `spans`: a 1x1 convolution finds its data stored in that way too.
  bool chained = false;

  [[nodiscard]] const float* input(size_t index) const {
    return reinterpret_cast<const float*>(inputs[index]);
  }
  [[nodiscard]] float* output() const { return reinterpret_cast<float*>(outputs[0]); }

  /// The threads worth using for work of about this many cycles: handing work over costs a thousand or two.
  [[nodiscard]] int threads_for(int64_t cycles) const {
    constexpr int64_t kLeastCyclesAThread = 3000;
    const int64_t worthwhile = cycles / kLeastCyclesAThread;
    return worthwhile >= threads ? threads : worthwhile > 1 ? static_cast<int>(worthwhile) : 1;
  }
};

/// A command with all that its shapes decide worked out. Each request runs its own copy.
using Runner = std::function<void(const Call&)>;

/// How a kernel takes part in a band.
enum class Rows : uint8_t {
  all_at_once,  ///< it does not
  one_by_one,   ///< it is bound to views of a single row
  in_ranges,    ///< it heeds `Call::rows` and `Call::spans`
};

struct Kernel {
  std::string_view name;
  /// The layouts that it needs at a site, or nothing if it does not run that op there.
  std::function<std::optional<Ports>(const Site&)> accept;
  /// The command outlives the runner.
  std::function<Runner(const Command&)> bind;
  /// For the operands whose ports have `packed_bytes`.
  std::function<Tensor(const Site&, size_t operand)> pack;
  Rows rows = Rows::all_at_once;
};

}  // namespace sluice::host
