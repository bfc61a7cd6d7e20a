#include "core/base/half.hpp"

#include <bit>
#include <cmath>

namespace sluice {

float f16_to_float(uint16_t bits) {
  const uint32_t exponent = (bits >> 10U) & 0x1FU;
  const uint32_t fraction = bits & 0x3FFU;
  const float magnitude =
      exponent == 0 ? static_cast<float>(fraction) * 0x1p-24F
                    : std::bit_cast<float>((exponent == 31 ? 255 : exponent + 112) << 23U | fraction << 13U);
  return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
}

uint16_t float_to_f16(float value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return static_cast<uint16_t>(sign | 0x7E00);
  if (magnitude >= 65520.0F) return static_cast<uint16_t>(sign | 0x7C00);
  // Beside 0.5, a float's last place is that of a subnormal half, so the sum does the rounding.
  if (magnitude < 0x1p-14F)
    return static_cast<uint16_t>(sign | (std::bit_cast<int>(magnitude + 0.5F) & 0x7FF));
  // A carry out of the fraction lands in the exponent by itself.
  const int bits = std::bit_cast<int>(magnitude) - (112 << 23);
  return static_cast<uint16_t>(sign | (bits + 0xFFF + (bits >> 13 & 1)) >> 13);
}

float bf16_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16U); }

uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value)) return static_cast<uint16_t>(bits >> 16U | 0x40U);
  return static_cast<uint16_t>((bits + 0x7FFFU + (bits >> 16U & 1U)) >> 16U);
}

}  // namespace sluice
