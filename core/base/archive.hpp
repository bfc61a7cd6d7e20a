#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "core/base/error.hpp"

// Binary serialisation of plain structs, field by field, with no code per struct. A type that is not
// a number, enum, string, vector, array, optional or aggregate supplies `void save(Writer&, const T&)`
// and `void load(Reader&, T&)` in its namespace. An enum supplies `constexpr E last_value(E)`.

namespace sluice {

static_assert(std::endian::native == std::endian::little, "archives are little-endian");

namespace archive_detail {

struct AnyField {
  template <class T>
  operator T() const;  // NOLINT(google-explicit-constructor): stands in for a field of any type
};

template <class T, class... Fields>
constexpr size_t field_count() {
  if constexpr (requires { T{Fields{}..., AnyField{}}; }) {
    return field_count<T, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

template <class T, class Visit>
void visit_fields(T& object, Visit visit) {
  constexpr size_t kCount = field_count<std::remove_const_t<T>>();
  static_assert(kCount <= 12, "group some of the fields into a struct");
#define SLUICE_FIELDS(count, ...)    \
  if constexpr (kCount == (count)) { \
    auto& [__VA_ARGS__] = object;    \
    visit(__VA_ARGS__);              \
  }
  SLUICE_FIELDS(1, a)
  SLUICE_FIELDS(2, a, b)
  SLUICE_FIELDS(3, a, b, c)
  SLUICE_FIELDS(4, a, b, c, d)
  SLUICE_FIELDS(5, a, b, c, d, e)
  SLUICE_FIELDS(6, a, b, c, d, e, f)
  SLUICE_FIELDS(7, a, b, c, d, e, f, g)
  SLUICE_FIELDS(8, a, b, c, d, e, f, g, h)
  SLUICE_FIELDS(9, a, b, c, d, e, f, g, h, i)
  SLUICE_FIELDS(10, a, b, c, d, e, f, g, h, i, j)
  SLUICE_FIELDS(11, a, b, c, d, e, f, g, h, i, j, k)
  SLUICE_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
#undef SLUICE_FIELDS
}

template <class T>
concept Optional = requires(T t) {
  t.has_value();
};

template <class T>
concept Sequence = requires(T t) {
  t.begin();
};

template <class T>
concept Growable = requires(T t) {
  t.clear();
};

}  // namespace archive_detail

/// Gives what an archive holds in place of a tensor's data, which may then be kept elsewhere.
using StoreData = std::function<std::string(std::string_view data)>;
/// The reverse: gives memory that holds the tensor's `bytes` bytes.
using LoadData = std::function<std::shared_ptr<std::byte>(std::string_view stored, size_t bytes)>;

class Writer {
 public:
  void raw(const void* data, size_t size) {
    if (size != 0) bytes_.append(static_cast<const char*>(data), size);
  }

  template <class... Ts>
  void put(const Ts&... values) {
    (put_one(values), ...);
  }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }
  std::string take() { return std::move(bytes_); }

  StoreData store_data;  ///< if not set, tensors are written whole

 private:
  template <class T>
  void put_one(const T& value) {
    if constexpr (requires { save(*this, value); }) {
      save(*this, value);
    } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      raw(&value, sizeof value);
    } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view>) {
      put(uint64_t{value.size()});
      raw(value.data(), value.size());
    } else if constexpr (archive_detail::Optional<T>) {
      put(value.has_value());
      if (value) put(*value);
    } else if constexpr (archive_detail::Sequence<T>) {
      if constexpr (archive_detail::Growable<T>) put(uint64_t{value.size()});
      for (const auto& item : value) put(item);
    } else {
      archive_detail::visit_fields(value, [this](const auto&... fields) { this->put(fields...); });
    }
  }

  std::string bytes_;
};

/// Every read is checked against the end of the bytes, which must outlive the reader.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  std::string_view raw(uint64_t size) {
    require(size <= rest_.size(), "the data ends early");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  template <class... Ts>
  void into(Ts&... values) {
    (read_one(values), ...);
  }

  template <class T>
  T get() {
    T value{};
    read_one(value);
    return value;
  }

  [[nodiscard]] bool at_end() const { return rest_.empty(); }

  /// Recursive types count their depth here, so that nesting cannot exhaust the stack.
  int depth = 0;
  LoadData load_data;  ///< if not set, each tensor gets a copy of its own

 private:
  template <class T>
  void read_one(T& value) {
    if constexpr (requires { load(*this, value); }) {
      load(*this, value);
    } else if constexpr (std::is_same_v<T, bool>) {
      value = get<uint8_t>() != 0;
    } else if constexpr (std::is_enum_v<T>) {
      using Number = std::make_unsigned_t<std::underlying_type_t<T>>;
      const auto number = get<Number>();
      require(number <= static_cast<Number>(last_value(T{})), "a stored choice is out of range");
      value = static_cast<T>(number);
    } else if constexpr (std::is_arithmetic_v<T>) {
      raw(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view>) {
      value = raw(get<uint64_t>());
    } else if constexpr (archive_detail::Optional<T>) {
      value.reset();
      if (get<bool>()) value = get<typename T::value_type>();
    } else if constexpr (archive_detail::Growable<T>) {
      const auto count = get<uint64_t>();
      require(count <= rest_.size(), "the data ends early");
      value.clear();
      for (uint64_t i = 0; i < count; ++i) value.push_back(get<typename T::value_type>());
    } else if constexpr (archive_detail::Sequence<T>) {
      for (auto& item : value) read_one(item);
    } else {
      archive_detail::visit_fields(value, [this](auto&... fields) { this->into(fields...); });
    }
  }

  std::string_view rest_;
};

template <class... Ts>
std::string to_bytes(const Ts&... values) {
  Writer writer;
  writer.put(values...);
  return writer.take();
}

}  // namespace sluice
