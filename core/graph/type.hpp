#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sluice {

enum class Element : uint8_t { f32, f16, bf16, f64, i8, u8, i16, u16, i32, u32, i64, u64, boolean };
constexpr Element last_value(Element /*tag*/) { return Element::boolean; }

size_t size_of(Element element);
std::string_view name_of(Element element);
constexpr bool is_float(Element element) { return element <= Element::f64; }

using Ints = std::vector<int64_t>;

/// The rank is always known. Rank 0 and size 0 are legal; a size known only at run time is kDynamic.
using Shape = Ints;
inline constexpr int64_t kDynamic = -1;

inline constexpr size_t kMaxRank = 12;
inline constexpr int64_t kMaxTensorBytes = int64_t{1} << 32;

bool is_static(std::span<const int64_t> shape);

/// The product of static sizes. Fails where that is absurd, so it cannot overflow.
int64_t element_count(std::span<const int64_t> shape);

/// Row-major strides, in elements.
Ints dense_strides(std::span<const int64_t> shape);

/// "[1,3,?,?]"
std::string to_string(std::span<const int64_t> shape);

struct Type {
  Element element = Element::f32;
  Shape shape;

  [[nodiscard]] size_t rank() const { return shape.size(); }
  [[nodiscard]] bool is_static() const { return sluice::is_static(shape); }
  [[nodiscard]] int64_t count() const { return element_count(shape); }
  [[nodiscard]] size_t bytes() const { return static_cast<size_t>(count()) * size_of(element); }
  bool operator==(const Type&) const = default;
};

/// "f32[1,3,?,?]"
std::string to_string(const Type& type);

/// Fails on a negative size, or past kMaxRank or kMaxTensorBytes.
void check_limits(const Type& type);

}  // namespace sluice
