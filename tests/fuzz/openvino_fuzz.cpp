#include <algorithm>
#include <array>
#include <random>

#include "tests/fuzz/exercise.hpp"

// The data is the XML, a zero byte, then the weights.

// NOLINTBEGIN(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

/// Mostly replaces one number, which leaves the XML well formed.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  constexpr auto kNumbers = std::to_array<std::string_view>({"0", "1", "2", "3", "4", "5", "8", "-1", "-2",
                                                             "", "1,1", "nan", "1073741824", "2147483647",
                                                             "9223372036854775807", "-9223372036854775808"});
  std::minstd_rand random(seed);
  std::string text(reinterpret_cast<const char*>(data), size);
  const size_t xml_size = std::min(text.find('\0'), size);
  size_t begin = random() % (xml_size + 1);
  if (seed % 2 == 0) begin = text.find("<data", begin);
  begin = text.find_first_of("0123456789", begin);
  if (seed % 3 == 0 || begin >= xml_size) return LLVMFuzzerMutate(data, size, most);
  text.replace(begin, text.find_first_not_of("0123456789", begin) - begin,
               kNumbers.at(random() % kNumbers.size()));
  return text.copy(reinterpret_cast<char*>(data), most);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const char* end = data + size;
  const char* zero = std::find(data, end, '\0');
  sluice::fuzz::allowing_refusal([&] {
    sluice::fuzz::run_model(
        {{"model.xml", {data, zero}}, {"model.bin", {zero == end ? end : zero + 1, end}}});
  });
  return 0;
}
// NOLINTEND(readability-identifier-naming)
