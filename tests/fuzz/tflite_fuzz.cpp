#include <array>
#include <cstring>
#include <random>

#include "tests/fuzz/exercise.hpp"

// NOLINTBEGIN(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

/// Mostly replaces one small number, such as a size, an axis or a tensor's index. Nothing moves, so the
/// FlatBuffer usually still passes its verifier.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  constexpr auto kNumbers = std::to_array<int32_t>(
      {0, 0, 1, 1, 2, 3, 4, 5, 7, 9, 16, -1, -2, -5, 1 << 16, 1 << 30, INT32_MAX, INT32_MIN});
  constexpr int32_t kSmall = 64;
  std::minstd_rand random(seed);
  for (int tries = seed % 4 == 0 || size < sizeof(int32_t) ? 0 : 64; tries > 0; --tries) {
    uint8_t* place = data + random() % (size / sizeof(int32_t)) * sizeof(int32_t);
    int32_t number = 0;
    std::memcpy(&number, place, sizeof number);
    if (number < -kSmall || number > kSmall) continue;
    std::memcpy(place, &kNumbers.at(random() % kNumbers.size()), sizeof number);
    return size;
  }
  return LLVMFuzzerMutate(data, size, most);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  sluice::fuzz::allowing_refusal([&] { sluice::fuzz::run_model({{"model.tflite", {data, size}}}); });
  return 0;
}
// NOLINTEND(readability-identifier-naming)
