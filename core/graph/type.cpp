#include "core/graph/type.hpp"

#include <algorithm>
#include <array>

#include "core/base/error.hpp"

namespace sluice {

size_t size_of(Element element) {
  constexpr std::array<size_t, 13> kSizes{4, 2, 2, 8, 1, 1, 2, 2, 4, 4, 8, 8, 1};
  return kSizes.at(static_cast<size_t>(element));
}

std::string_view name_of(Element element) {
  constexpr std::array<std::string_view, 13> kNames{"f32", "f16", "bf16", "f64", "i8",  "u8",  "i16",
                                                    "u16", "i32", "u32",  "i64", "u64", "bool"};
  return kNames.at(static_cast<size_t>(element));
}

bool is_static(std::span<const int64_t> shape) { return std::ranges::find(shape, kDynamic) == shape.end(); }

int64_t element_count(std::span<const int64_t> shape) {
  // Empty axes are left out of the bound, so that the strides of an empty tensor cannot overflow either.
  int64_t bound = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail("the shape {} has an unknown or negative size", to_string(shape));
    if (size > kMaxTensorBytes / bound)
      fail("a tensor of shape {} is over the limit of 4 GiB", to_string(shape));
    bound *= std::max<int64_t>(size, 1);
    empty |= size == 0;
  }
  return empty ? 0 : bound;
}

Ints dense_strides(std::span<const int64_t> shape) {
  Ints strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

std::string to_string(std::span<const int64_t> shape) {
  std::string text = "[";
  for (const int64_t size : shape) {
    if (text.size() > 1) text += ',';
    text += size == kDynamic ? "?" : std::to_string(size);
  }
  return text + ']';
}

std::string to_string(const Type& type) { return std::string(name_of(type.element)) + to_string(type.shape); }

void check_limits(const Type& type) {
  require(type.rank() <= kMaxRank, "a tensor has {} axes; the limit is {}", type.rank(), kMaxRank);
  Shape known = type.shape;
  std::ranges::replace(known, kDynamic, int64_t{1});
  if (element_count(known) * static_cast<int64_t>(size_of(type.element)) > kMaxTensorBytes) {
    fail("a tensor of type {} is over the limit of 4 GiB", to_string(type));
  }
}

}  // namespace sluice
