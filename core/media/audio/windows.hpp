#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace sluice {

/// What stands in for the samples before the first and after the last.
enum class Ends : uint8_t { zeros, reflect };

/// How audio is cut up for a model, in samples. Window k starts at sample k * hop.
struct Framing {
  int rate = 0;
  int64_t window = 0;
  int64_t hop = 0;      ///< at most `window`
  int64_t context = 0;  ///< the earlier samples that the model also sees
  Ends ends{};

  /// What the model sees in one run.
  [[nodiscard]] int64_t span() const { return context + window; }
  /// The windows that lie wholly within that many samples.
  [[nodiscard]] int64_t whole_windows(int64_t samples) const {
    return samples < window ? 0 : (samples - window) / hop + 1;
  }
  /// The fewest windows that leave none of that many samples out.
  [[nodiscard]] int64_t covering_windows(int64_t samples) const {
    return samples == 0 ? 0 : whole_windows(samples + hop - 1) + (samples + hop - 1 < window ? 1 : 0);
  }
};

/// The samples of consecutive windows, with their context.
struct Excerpt {
  int64_t first = 0;  ///< the number of the first window
  int64_t windows = 0;
  std::vector<float> samples;

  /// `index` counts from `first`.
  [[nodiscard]] std::span<const float> span_of(int64_t index, const Framing& framing) const {
    return std::span(samples).subspan(index * framing.hop, framing.span());
  }
};

/// Cuts one unbroken run of audio into windows, which do not depend on the pieces that it comes in.
class Windower {
 public:
  explicit Windower(const Framing& framing) : framing_(framing) {}

  /// Gives the windows that these samples complete.
  Excerpt push(std::span<const float> samples);
  /// Ends the run: makes up the samples after its last, and gives what is missing from `windows` windows.
  Excerpt finish(int64_t windows) { return take_until(windows); }

  [[nodiscard]] int64_t received() const { return received_; }

 private:
  [[nodiscard]] float sample_at(int64_t position) const;
  Excerpt take_until(int64_t windows);

  Framing framing_;
  std::vector<float> kept_;  ///< the latest samples
  int64_t received_ = 0;
  int64_t taken_ = 0;  ///< windows
};

}  // namespace sluice
