#pragma once

#include <cstring>

#include "core/media/results/json.hpp"

namespace sluice {

/// A model's output as it came.
struct RawTensor {
  static constexpr const char* kRecordKey = "tensors";

  std::string name;
  std::string type;  ///< as `sluice inspect` names it: "f32", "i64"...
  std::vector<int64_t> shape;
  SharedList<std::byte> data;  ///< row-major

  void move_positions(const auto& /*motion*/) {}

  [[nodiscard]] double likeness(const RawTensor& other) const {
    if (type != "f32" || data->empty() || other.data->empty()) return *data == *other.data;
    const auto floats = [](const std::vector<std::byte>& bytes) {
      std::vector<float> values(bytes.size() / sizeof(float));
      std::memcpy(values.data(), bytes.data(), bytes.size());
      return values;
    };
    return likeness_of(floats(*data), floats(*other.data));
  }

  [[nodiscard]] std::string to_json() const {
    using namespace record_json;
    return fmt::format(R"({{"type":{},"shape":[{}],"data":"{}"}})", quote(type),
                       listed(shape, [](int64_t size) { return std::to_string(size); }), base64(*data));
  }
};

}  // namespace sluice
