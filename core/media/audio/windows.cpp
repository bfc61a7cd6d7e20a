#include "core/media/audio/windows.hpp"

#include <algorithm>

namespace sluice {

Excerpt Windower::push(std::span<const float> samples) {
  kept_.insert(kept_.end(), samples.begin(), samples.end());
  received_ += std::ssize(samples);
  const bool lacks_reflection = framing_.ends == Ends::reflect && received_ <= framing_.context;
  return take_until(lacks_reflection ? 0 : framing_.whole_windows(received_));
}

float Windower::sample_at(int64_t position) const {
  if (framing_.ends == Ends::reflect && (position < 0 || position >= received_))
    position = position < 0 ? -position : 2 * (received_ - 1) - position;
  const int64_t index = position - (received_ - std::ssize(kept_));
  return index >= 0 && index < std::ssize(kept_) ? kept_[index] : 0;
}

Excerpt Windower::take_until(int64_t windows) {
  Excerpt excerpt{.first = taken_, .windows = std::max<int64_t>(windows - taken_, 0)};
  if (excerpt.windows == 0) return excerpt;
  excerpt.samples.resize((excerpt.windows - 1) * framing_.hop + framing_.span());
  int64_t position = taken_ * framing_.hop - framing_.context;
  for (float& sample : excerpt.samples) sample = sample_at(position++);
  taken_ = windows;
  // Enough for the next window, and to reflect at the end, whatever pieces the audio came in.
  const int64_t needed = received_ - taken_ * framing_.hop + 2 * framing_.span();
  kept_.erase(kept_.begin(), kept_.end() - std::clamp<int64_t>(needed, 0, std::ssize(kept_)));
  return excerpt;
}

}  // namespace sluice
