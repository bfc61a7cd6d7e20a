#include "core/program/blob.hpp"
#include "tests/fuzz/exercise.hpp"

// The data is a whole blob, or else the model section of one, which gets a checksum that matches.

extern "C" int LLVMFuzzerTestOneInput(const char* data,
                                      size_t size) {  // NOLINT(readability-identifier-naming)
  using namespace sluice;
  const std::string_view bytes(data, size);
  fuzz::allowing_refusal([&] {
    fuzz::run_blob(is_blob(bytes) ? std::string(bytes) : join_sections({{"model", bytes}}));
  });
  return 0;
}
