#include "core/graph/tensor.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/base/archive.hpp"
#include "core/base/buffer.hpp"
#include "core/base/half.hpp"

namespace sluice {
namespace {

struct F16 {
  uint16_t bits;
};
struct Bf16 {
  uint16_t bits;
};
struct Bool {
  uint8_t bits;
};

template <class Visit>
void with_storage_type(Element element, Visit visit) {
  switch (element) {
    case Element::f32: return visit(float{});
    case Element::f16: return visit(F16{});
    case Element::bf16: return visit(Bf16{});
    case Element::f64: return visit(double{});
    case Element::i8: return visit(int8_t{});
    case Element::u8: return visit(uint8_t{});
    case Element::i16: return visit(int16_t{});
    case Element::u16: return visit(uint16_t{});
    case Element::i32: return visit(int32_t{});
    case Element::u32: return visit(uint32_t{});
    case Element::i64: return visit(int64_t{});
    case Element::u64: return visit(uint64_t{});
    case Element::boolean: return visit(Bool{});
  }
}

float widen(F16 value) { return f16_to_float(value.bits); }
float widen(Bf16 value) { return bf16_to_float(value.bits); }
bool widen(Bool value) { return value.bits != 0; }
template <class T>
T widen(T value) {
  return value;
}

template <class To, class From>
To narrow(From value) {
  if constexpr (std::is_same_v<To, F16>) {
    return {float_to_f16(static_cast<float>(value))};
  } else if constexpr (std::is_same_v<To, Bf16>) {
    return {float_to_bf16(static_cast<float>(value))};
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {static_cast<uint8_t>(value != From{})};
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Wide = std::conditional_t<std::is_same_v<To, uint64_t>, uint64_t, int64_t>;
    using Limits = std::numeric_limits<Wide>;
    if (std::isnan(value)) return 0;
    if (value >= static_cast<From>(Limits::max())) return static_cast<To>(Limits::max());
    if (value <= static_cast<From>(Limits::min())) return static_cast<To>(Limits::min());
    return static_cast<To>(static_cast<Wide>(value));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace

std::shared_ptr<std::byte> allocate_aligned(size_t bytes) {
  // Large tensors are walked in strides, and with small pages most of that walking misses the TLB.
  constexpr size_t kHugePage = size_t{2} << 20U;
  const std::align_val_t align{bytes >= kHugePage ? kHugePage : kAlignment};
  auto* memory = static_cast<std::byte*>(::operator new(std::max<size_t>(bytes, 1), align, std::nothrow));
  require(memory != nullptr, Cause::no_space, "out of memory: {} bytes were needed", bytes);
  if (bytes >= kHugePage) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {memory, [align](std::byte* data) { ::operator delete(data, align); }};
}

Tensor::Tensor(Type type) : type_(std::move(type)) {
  check_limits(type_);
  data_ = allocate_aligned(type_.bytes());
  std::memset(data(), 0, type_.bytes());
}

Tensor Tensor::in_buffer(Type type, std::shared_ptr<Buffer> buffer) {
  Tensor tensor(std::move(type), nullptr);
  tensor.buffer_ = std::move(buffer);
  return tensor;
}

std::byte* Tensor::map() const { return buffer_->map(); }

Tensor Tensor::borrow(Type type, void* data) {
  return {std::move(type),
          std::shared_ptr<std::byte>(std::shared_ptr<void>(), static_cast<std::byte*>(data))};
}

Tensor Tensor::copy_of(Type type, const void* data) {
  check_limits(type);
  const size_t bytes = type.bytes();
  Tensor tensor(std::move(type), allocate_aligned(bytes));
  if (bytes != 0) std::memcpy(tensor.data(), data, bytes);
  return tensor;
}

Tensor Tensor::floats(Shape shape, std::span<const float> values) {
  require(element_count(shape) == std::ssize(values), "{} values do not fill their shape", values.size());
  return copy_of({Element::f32, std::move(shape)}, values.data());
}

Tensor Tensor::ints(const Ints& values) {
  return copy_of({Element::i64, {std::ssize(values)}}, values.data());
}

Tensor Tensor::scalar(Element element, double value) {
  return copy_of({Element::f64, {}}, &value).cast(element);
}

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != count()) fail("cannot reshape {} to {}", to_string(type_), to_string(shape));
  Tensor result = *this;
  result.type_.shape = std::move(shape);
  return result;
}

Tensor Tensor::row(int64_t index) const {
  require(!shape().empty() && index >= 0 && index < shape()[0], "a tensor has no row {}", index);
  Type type = type_;
  type.shape[0] = 1;
  std::byte* start = data() + type.bytes() * static_cast<size_t>(index);
  return {std::move(type),
          buffer_ ? std::shared_ptr<std::byte>(buffer_, start) : std::shared_ptr<std::byte>(data_, start)};
}

Tensor Tensor::cast(Element element) const {
  if (element == type_.element) return *this;
  Tensor result({element, shape()});
  convert(*this, result);
  return result;
}

Ints Tensor::to_ints() const {
  const Tensor wide = cast(Element::i64);
  const auto values = wide.as<int64_t>();
  return {values.begin(), values.end()};
}

std::vector<float> Tensor::to_floats() const {
  const Tensor single = cast(Element::f32);
  const auto values = single.as<float>();
  return {values.begin(), values.end()};
}

void convert(const Tensor& from, const Tensor& to) {
  const int64_t count = from.count();
  require(count == to.count(), "cannot convert {} values into {}", count, to.count());
  if (from.element() == to.element()) {
    if (count != 0) std::memmove(to.data(), from.data(), from.type().bytes());
    return;
  }
  with_storage_type(from.element(), [&]<class From>(From /*tag*/) {
    with_storage_type(to.element(), [&]<class To>(To /*tag*/) {
      const auto* source = reinterpret_cast<const From*>(from.data());
      auto* target = reinterpret_cast<To*>(to.data());
      for (int64_t i = 0; i < count; ++i) target[i] = narrow<To>(widen(source[i]));
    });
  });
}

void save(Writer& writer, const Tensor& tensor) {
  writer.put(static_cast<bool>(tensor));
  if (!tensor) return;
  writer.put(tensor.type());
  writer.store_data ? writer.put(writer.store_data(tensor.bytes())) : writer.put(tensor.bytes());
}

void load(Reader& reader, Tensor& tensor) {
  tensor = {};
  if (!reader.get<bool>()) return;
  auto type = reader.get<Type>();
  const auto bytes = reader.get<std::string_view>();
  if (reader.load_data) {
    tensor = Tensor(type, reader.load_data(bytes, type.bytes()));
    return;
  }
  require(bytes.size() == type.bytes(), "a stored tensor's size does not match its shape");
  tensor = Tensor::copy_of(std::move(type), bytes.data());
}

}  // namespace sluice
