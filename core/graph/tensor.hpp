#pragma once

#include <memory>
#include <span>

#include "core/graph/type.hpp"

namespace sluice {

class Buffer;
class Reader;
class Writer;

inline constexpr size_t kAlignment = 64;

/// Uninitialised memory aligned to kAlignment.
std::shared_ptr<std::byte> allocate_aligned(size_t bytes);

/// Dense row-major data, in host memory or in a Buffer. A handle: copies share the data, and const does not
/// protect it. A boolean is one byte, 0 or 1.
class Tensor {
 public:
  Tensor() = default;
  /// Allocates, filled with zeros.
  explicit Tensor(Type type);
  Tensor(Type type, std::shared_ptr<std::byte> data) : type_(std::move(type)), data_(std::move(data)) {}

  /// All of a buffer, which is mapped only if `data` is called. The host must not write to it.
  static Tensor in_buffer(Type type, std::shared_ptr<Buffer> buffer);
  /// Over memory that the caller keeps alive.
  static Tensor borrow(Type type, void* data);
  /// Copies `type.bytes()` bytes.
  static Tensor copy_of(Type type, const void* data);
  static Tensor floats(Shape shape, std::span<const float> values);
  /// An i64 vector.
  static Tensor ints(const Ints& values);
  /// Rank 0, converted to `element`.
  static Tensor scalar(Element element, double value);

  explicit operator bool() const { return data_ != nullptr || buffer_ != nullptr; }
  [[nodiscard]] const Type& type() const { return type_; }
  [[nodiscard]] Element element() const { return type_.element; }
  [[nodiscard]] const Shape& shape() const { return type_.shape; }
  [[nodiscard]] int64_t count() const { return type_.count(); }
  [[nodiscard]] std::byte* data() const { return buffer_ ? map() : data_.get(); }
  /// Null for host memory.
  [[nodiscard]] const std::shared_ptr<Buffer>& buffer() const { return buffer_; }
  [[nodiscard]] std::string_view bytes() const {
    return {reinterpret_cast<const char*>(data()), type_.bytes()};
  }

  /// T must be the element's own C++ type.
  template <class T>
  [[nodiscard]] std::span<T> as() const {
    return {reinterpret_cast<T*>(data()), type_.bytes() / sizeof(T)};
  }

  /// The same data under another shape of equal count.
  [[nodiscard]] Tensor reshaped(Shape shape) const;
  /// Row `index` of the first axis, which is kept with size 1. Shares the data.
  [[nodiscard]] Tensor row(int64_t index) const;
  /// Converts as `convert` does; shares the data if the element type is already `element`.
  [[nodiscard]] Tensor cast(Element element) const;
  [[nodiscard]] Ints to_ints() const;
  [[nodiscard]] std::vector<float> to_floats() const;

 private:
  [[nodiscard]] std::byte* map() const;

  Type type_;
  std::shared_ptr<std::byte> data_;
  std::shared_ptr<Buffer> buffer_;
};

/// Converts between tensors of equal count. Integers wrap; a float becomes an integer by truncation
/// (NaN gives 0, and what is past 64 bits saturates first); anything but 0 is true.
void convert(const Tensor& from, const Tensor& to);

void save(Writer& writer, const Tensor& tensor);
void load(Reader& reader, Tensor& tensor);

}  // namespace sluice
