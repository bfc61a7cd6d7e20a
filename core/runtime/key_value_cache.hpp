#pragma once

#include "core/runtime/device.hpp"

namespace sluice {

/// The keys and values of one sequence, as ops::CachedAttention reads them. They stay in the device's memory,
/// where programs read them in place and only new positions are written. The host keeps a copy, so a sequence
/// can go on on another device of a list.
class KeyValueCache {
 public:
  /// `type` is [layers, 2, capacity, width].
  KeyValueCache(const Device& device, const Type& type);

  /// Takes the keys and values of further positions, in the order of [layers, 2, positions, width]. Fails if
  /// there is no room.
  void append(const Tensor& entries);
  void clear() { length_ = 0; }

  /// What lies past `length` is undefined.
  [[nodiscard]] const Tensor& tensor() const { return tensor_; }
  [[nodiscard]] int64_t length() const { return length_; }
  [[nodiscard]] int64_t capacity() const { return tensor_.shape()[2]; }

 private:
  Tensor tensor_;
  int64_t length_ = 0;
};

}  // namespace sluice
