#include "core/runtime/key_value_cache.hpp"

#include "core/base/buffer.hpp"
#include "core/base/error.hpp"

namespace sluice {

// The memory is not cleared, so positions that are never reached take up none.
KeyValueCache::KeyValueCache(const Device& device, const Type& type)
    : tensor_(device.import({type, allocate_aligned(type.bytes())})) {}

void KeyValueCache::append(const Tensor& entries) {
  const int64_t planes = 2 * tensor_.shape()[0];
  const int64_t width = tensor_.shape()[3];
  const int64_t positions = entries.count() / (planes * width);
  require(entries.element() == tensor_.element() && entries.count() == planes * positions * width &&
              positions <= capacity() - length_,
          "the key-value cache has no room for {}", to_string(entries.type()));
  const size_t row = width * size_of(tensor_.element());
  for (int64_t plane = 0; plane < planes; ++plane) {
    const std::string_view part = entries.bytes().substr(plane * positions * row, positions * row);
    const size_t offset = (plane * capacity() + length_) * row;
    if (tensor_.buffer()) {
      tensor_.buffer()->write(offset, part);
    } else {
      part.copy(reinterpret_cast<char*>(tensor_.data() + offset), part.size());
    }
  }
  length_ += positions;
}

}  // namespace sluice
