#include "core/import/safetensors/checkpoint.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "core/base/error.hpp"

namespace sluice::safetensors {
namespace {

constexpr size_t kLengthBytes = 8;
constexpr uint64_t kMaxIndexBytes = 100'000'000;  // the format's own limit

struct Entry {
  std::string name;
  Type type;
  uint64_t begin = 0;
};

uint64_t index_length(std::string_view contents) {
  uint64_t length = 0;
  std::memcpy(&length, contents.data(), kLengthBytes);
  return length;
}

Element element_of(const JsonConfig& entry) {
  const std::string name = entry.text("dtype");
  if (name == "F32") return Element::f32;
  if (name == "F16") return Element::f16;
  if (name == "BF16") return Element::bf16;
  if (name == "F64") return Element::f64;
  if (name == "I64") return Element::i64;
  entry.refuse("dtype", fmt::format("is \"{}\", and weights must be F32, F16, BF16 or F64", name));
}

Ints sizes_of(const JsonConfig& entry, std::string_view key) {
  constexpr double kHuge = 1e15;
  if (!entry.has(key)) entry.refuse(key, "is missing");
  Ints sizes;
  for (const double value : entry.numbers(key)) {
    if (value < 0 || value > kHuge || value != std::floor(value)) entry.refuse(key, "must hold sizes");
    sizes.push_back(static_cast<int64_t>(value));
  }
  return sizes;
}

Entry parse_entry(const std::string& name, const JsonConfig& entry) {
  const Type type{element_of(entry), sizes_of(entry, "shape")};
  in_context(name, [&] { check_limits(type); });
  const Ints offsets = sizes_of(entry, "data_offsets");
  if (offsets.size() != 2 || offsets[1] - offsets[0] != static_cast<int64_t>(type.bytes()))
    entry.refuse("data_offsets",
                 fmt::format("do not span the {} bytes of {}", type.bytes(), to_string(type)));
  return {name, type, static_cast<uint64_t>(offsets[0])};
}

}  // namespace

bool Checkpoint::has(const std::string& name) const {
  const auto below = tensors.lower_bound(name + ".");
  return tensors.contains(name) || (below != tensors.end() && below->first.starts_with(name + "."));
}

const Tensor& Checkpoint::tensor(const std::string& name) const {
  const auto found = tensors.find(name);
  require(found != tensors.end() && found->second.count() > 0, "the tensor {} is missing", name);
  return found->second;
}

int64_t Checkpoint::size(const std::string& name, size_t axis) const {
  const Shape& shape = tensor(name).shape();
  require(axis < shape.size(), "the tensor {} has too few axes: {}", name, to_string(shape));
  return shape[axis];
}

bool is_safetensors(std::string_view contents) {
  return contents.size() > kLengthBytes && contents[kLengthBytes] == '{' &&
         index_length(contents) <= kMaxIndexBytes;
}

std::map<std::string, Tensor> parse_tensors(std::string_view contents) {
  require(is_safetensors(contents), "this is not a safetensors file");
  const uint64_t length = index_length(contents);
  require(length <= contents.size() - kLengthBytes, "the file is cut short, within its index of {} bytes",
          length);
  const JsonConfig index(contents.substr(kLengthBytes, length), "the index");
  const std::string_view data = contents.substr(kLengthBytes + length);

  std::vector<Entry> entries;
  for (const std::string& name : index.keys()) {
    if (name != "__metadata__") entries.push_back(parse_entry(name, index.object(name)));
  }
  // The tensors must fill the data end to end, so a small file cannot ask for much memory.
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return std::pair(entry.begin, entry.type.bytes()); });
  uint64_t end = 0;
  for (const Entry& entry : entries) {
    require(entry.begin == end, "the tensor {} does not start where the one before it ends", entry.name);
    end += entry.type.bytes();
  }
  require(end == data.size(), "the file is {}: its tensors take {} bytes, and it has {}",
          end > data.size() ? "cut short" : "too long", end, data.size());

  std::map<std::string, Tensor> tensors;
  for (const Entry& entry : entries) {
    if (is_float(entry.type.element))
      tensors.emplace(entry.name, Tensor::copy_of(entry.type, data.data() + entry.begin).cast(Element::f32));
  }
  return tensors;
}

}  // namespace sluice::safetensors
