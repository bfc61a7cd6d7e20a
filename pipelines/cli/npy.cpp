#include "pipelines/cli/npy.hpp"

#include <algorithm>
#include <array>
#include <sstream>

#include "core/base/archive.hpp"
#include "core/base/file.hpp"
#include "core/graph/ops/movement.hpp"
#include "core/program/layout.hpp"

namespace sluice::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
// In the order of Element.
constexpr std::array<std::string_view, 13> kCodes{"f4", "f2", "V2", "f8", "i1", "u1", "i2",
                                                  "u2", "i4", "u4", "i8", "u8", "b1"};

/// What lies between `open` and `close` after a key of the header, which is a Python dictionary.
std::string_view field(std::string_view header, std::string_view key, char open, char close) {
  const size_t at = header.find(key);
  const size_t begin = at == std::string_view::npos ? at : header.find(open, at + key.size());
  const size_t end = begin == std::string_view::npos ? begin : header.find(close, begin + 1);
  require(end != std::string_view::npos, "its header has no {}", key);
  return header.substr(begin + 1, end - begin - 1);
}

Element parse_element(std::string_view code) {
  const auto* found = std::ranges::find(kCodes, code.substr(code.empty() ? 0 : 1));
  require(found != kCodes.end() && code[0] != '>', "its dtype is '{}', not a little-endian number or bool",
          code);
  return static_cast<Element>(found - kCodes.begin());
}

Shape parse_shape(std::string text) {
  std::ranges::replace(text, ',', ' ');
  std::istringstream sizes(text);
  Shape shape;
  for (int64_t size = 0; sizes >> size;) shape.push_back(size);
  require(sizes.eof(), "its shape is not a list of numbers");
  return shape;
}

Tensor parse(std::string_view bytes) {
  require(bytes.starts_with(kMagic), "it is not a .npy file");
  Reader reader(bytes.substr(kMagic.size()));
  const auto version = reader.get<std::array<uint8_t, 2>>();
  const std::string_view header =
      reader.raw(version[0] == 1 ? reader.get<uint16_t>() : reader.get<uint32_t>());
  Type type{parse_element(field(header, "'descr'", '\'', '\'')),
            parse_shape(std::string(field(header, "'shape'", '(', ')')))};
  const char* data = reader.raw(type.bytes()).data();
  if (field(header, "'fortran_order'", ':', ',').find("True") == std::string_view::npos)
    return Tensor::copy_of(type, data);

  Ints reversed = plain_order(type.rank());
  std::ranges::reverse(reversed);
  std::ranges::reverse(type.shape);
  const Tensor stored = Tensor::copy_of(type, data);
  return Op(ops::Transpose{reversed}).run({&stored, 1}).front();
}

}  // namespace

bool is_npy(const std::string& path) { return path.ends_with(".npy") || path.ends_with(".NPY"); }

Tensor read_npy(const std::string& path) {
  const std::string bytes = read_file(path, 2 * kMaxTensorBytes);
  return in_context(path, [&] { return parse(bytes); });
}

void write_npy(const std::string& path, const Tensor& tensor) {
  std::string sizes;
  for (const int64_t size : tensor.shape()) sizes += fmt::format("{},", size);
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}), }}",
                                   kCodes.at(static_cast<size_t>(tensor.element())), sizes);
  const size_t preamble = kMagic.size() + 4;
  header.append(kAlignment - 1 - (preamble + header.size()) % kAlignment, ' ') += '\n';

  Writer writer;
  writer.raw(kMagic.data(), kMagic.size());
  writer.put(uint8_t{1}, uint8_t{0}, static_cast<uint16_t>(header.size()));
  writer.raw(header.data(), header.size());
  writer.raw(tensor.data(), tensor.type().bytes());
  write_file(path, writer.bytes());
}

}  // namespace sluice::cli
