#include "core/compiler/quantise/signals.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

namespace sluice {

std::vector<float> generated_signal(uint32_t number, int64_t length) {
  constexpr uint32_t kKinds = 8;
  std::mt19937 random(number);
  // The standard's distributions differ from one library to the next.
  const auto noise = [&] { return static_cast<double>(random()) * 0x1p-31 - 1; };
  const double period = std::exp2(5 + 3.9 * noise());
  const double level = number % 2 == 0 ? 1 : std::exp2(-1.0 - static_cast<double>(random() % 6));
  double phase = noise();
  double last = 0;
  double slope = 0;
  std::vector<float> signal(length);
  float peak = 1e-9F;
  for (float& value : signal) {
    phase += 1 / period;
    const double turn = phase - std::floor(phase);
    switch (number / 2 % kKinds) {
      case 0: last = noise(); break;
      case 1: last = noise() < 0 ? -1 : 1; break;
      case 2: last = number / 2 / kKinds % 2 == 0 ? (1 + noise()) / 2 : (noise() - 1) / 2; break;
      case 3: last += (noise() - last) / period; break;
      case 4: last = std::sin(2 * std::numbers::pi * turn); break;
      case 5: last = turn < 0.5 ? 1 : -1; break;
      case 6: last = 2 * turn - 1; break;
      default:  // pulses that ring, as a voice does
        slope = 0.95 * slope - 0.1 * last + (turn < 1 / period ? 1 : 0.02 * noise());
        last += slope;
    }
    value = static_cast<float>(last);
    peak = std::max(peak, std::abs(value));
  }
  for (float& value : signal) value = static_cast<float>(value / peak * level);
  return signal;
}

}  // namespace sluice
