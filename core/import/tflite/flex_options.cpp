#include "core/import/tflite/flex_options.hpp"

#include <cmath>
#include <vector>

#include "core/base/error.hpp"
#include "core/graph/ops/support.hpp"

namespace sluice::tflite {

FlexOptions::FlexOptions(std::string_view bytes) : bytes_(bytes) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes_.data());
  std::vector<uint8_t> verified;
  require(flexbuffers::VerifyBuffer(data, bytes_.size(), &verified) &&
              flexbuffers::GetRoot(data, bytes_.size()).IsMap(),
          "its options are missing or damaged");
}

flexbuffers::Reference FlexOptions::find(const char* key, bool is_optional) const {
  const flexbuffers::Reference value =
      flexbuffers::GetRoot(reinterpret_cast<const uint8_t*>(bytes_.data()), bytes_.size()).AsMap()[key];
  require(is_optional || !value.IsNull(), "the option {} is missing", key);
  return value;
}

int64_t FlexOptions::integer(const char* key, int64_t least, std::optional<int64_t> fallback) const {
  const flexbuffers::Reference given = find(key, fallback.has_value());
  const double value = given.IsNull() ? static_cast<double>(fallback.value_or(0)) : given.AsDouble();
  require(value >= static_cast<double>(least) && value <= ops::kMaxExtent, "the option {} cannot be {}", key,
          value);
  return static_cast<int64_t>(value);
}

float FlexOptions::real(const char* key, std::optional<float> fallback) const {
  const flexbuffers::Reference given = find(key, fallback.has_value());
  return given.IsNull() ? fallback.value_or(0) : given.AsFloat();
}

float FlexOptions::scale(const char* key) const {
  const float value = real(key);
  require(value > 0 && std::isfinite(value), "the option {} cannot be {}", key, value);
  return value;
}

Ints FlexOptions::ints(const char* key) const {
  const flexbuffers::TypedVector list = find(key, false).AsTypedVector();
  require(list.size() > 0 && (list[0].IsInt() || list[0].IsUInt()), "the option {} is no list of integers",
          key);
  Ints values;
  for (size_t i = 0; i < list.size(); ++i) values.push_back(list[i].AsInt64());
  return values;
}

}  // namespace sluice::tflite
