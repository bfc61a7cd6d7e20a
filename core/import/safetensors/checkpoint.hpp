#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/graph/tensor.hpp"
#include "core/import/json_config.hpp"

namespace sluice::safetensors {

/// A trained network without its graph: weights by name, and the settings that say how they are connected.
struct Checkpoint {
  std::map<std::string, Tensor> tensors;  ///< as f32
  JsonConfig config;

  /// Whether there is a tensor of that name, or any below it, as "fc.weight" is below "fc".
  [[nodiscard]] bool has(const std::string& name) const;
  /// Fails if there is none.
  [[nodiscard]] const Tensor& tensor(const std::string& name) const;
  /// Of one axis of a tensor. Fails if there is none.
  [[nodiscard]] int64_t size(const std::string& name, size_t axis) const;
};

/// Whether a file starts as a safetensors file does.
bool is_safetensors(std::string_view contents);

/// The file is the length of a JSON index in 8 bytes, that index, and then the data. Counters and other
/// tensors of 64-bit integers are left out. Fails if the index is not true to the data.
std::map<std::string, Tensor> parse_tensors(std::string_view contents);

}  // namespace sluice::safetensors
