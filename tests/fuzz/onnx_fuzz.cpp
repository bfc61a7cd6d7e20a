#include <array>
#include <cstring>
#include <random>

#include "tests/fuzz/exercise.hpp"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size,
                                   size_t most);  // NOLINT(readability-identifier-naming)

namespace {

/// A field of protobuf's wire format. `bytes` follow the tag, and the length if there is one.
struct Field {
  uint64_t tag;
  std::string bytes;

  [[nodiscard]] bool is_number() const { return tag % 8 == 0; }
  [[nodiscard]] bool has_length() const { return tag % 8 == 2; }
};

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 128; number >>= 7U) bytes += static_cast<char>(number | 128U);
  return bytes + static_cast<char>(number);
}

uint64_t take_varint(std::string_view& rest) {
  uint64_t number = 0;
  for (unsigned shift = 0; !rest.empty() && shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(rest.front());
    rest.remove_prefix(1);
    number |= uint64_t{byte & 127U} << shift;
    if (byte < 128) break;
  }
  return number;
}

/// Empty if the bytes are not a message.
std::vector<Field> split(std::string_view rest) {
  std::vector<Field> fields;
  while (!rest.empty()) {
    Field& field = fields.emplace_back(Field{take_varint(rest)});
    if (field.is_number()) {
      field.bytes = varint(take_varint(rest));
      continue;
    }
    const uint64_t size = field.has_length() ? take_varint(rest) : field.tag % 8 == 5 ? 4 : UINT64_MAX;
    if (size > rest.size()) return {};
    field.bytes = rest.substr(0, size);
    rest.remove_prefix(size);
  }
  return fields;
}

/// Changes, drops or repeats one field at any depth. The lengths around it stay right, so the file still
/// parses.
std::string mutated(std::string bytes, std::minstd_rand& random) {
  constexpr auto kNumbers = std::to_array<int64_t>(
      {0, 0, 1, 1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 13, -1, -2, -3, 1 << 30, INT32_MAX, INT64_MAX, INT64_MIN});
  const int64_t number = kNumbers.at(random() % kNumbers.size());
  std::vector<Field> fields = split(bytes);
  if (fields.empty()) {
    if (bytes.empty() || bytes.size() % 8 != 0) return bytes;
    std::memcpy(&bytes[random() % bytes.size() / 8 * 8], &number, sizeof number);
    return bytes;
  }
  size_t index = random() % fields.size();
  if (const size_t other = random() % fields.size(); fields[other].bytes.size() > fields[index].bytes.size())
    index = other;
  Field chosen = fields[index];
  const auto action = random() % 24;
  fields.erase(fields.begin() + static_cast<int64_t>(index));
  if (action > 1) chosen.bytes = chosen.is_number() ? varint(number) : mutated(chosen.bytes, random);
  fields.insert(fields.begin() + static_cast<int64_t>(index), action > 1 ? 1 : 2 * action, chosen);
  bytes.clear();
  for (const Field& field : fields)
    bytes += varint(field.tag) + (field.has_length() ? varint(field.bytes.size()) : "") + field.bytes;
  return bytes;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  std::minstd_rand random(seed);
  const std::string_view given(reinterpret_cast<const char*>(data), size);
  for (int tries = seed % 4 == 0 ? 0 : 8; tries > 0; --tries) {
    const std::string changed = mutated(std::string(given), random);
    if (changed != given && changed.size() <= most) return changed.copy(reinterpret_cast<char*>(data), most);
  }
  return LLVMFuzzerMutate(data, size, most);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  sluice::fuzz::allowing_refusal([&] { sluice::fuzz::run_model({{"model.onnx", {data, size}}}); });
  return 0;
}
// NOLINTEND(readability-identifier-naming)
