#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sluice {

enum class Precision : uint8_t { as_file, f32, bf16, f16, int8 };
constexpr Precision last_value(Precision /*tag*/) { return Precision::int8; }

/// From "f32", "bf16", "f16" or "int8"; an empty name is `as_file`. Fails on any other.
Precision parse_precision(std::string_view name);
std::string_view name_of(Precision precision);

/// The largest magnitude that one value of a graph must hold. Saved models store these fields in this order.
struct ValueRange {
  std::string label;
  std::string op;
  uint32_t occurrence = 0;  ///< among the results of the nodes with that label and op
  float peak = 0;
};

/// A stream's runs from its start: for each model input, their values one after another, or none.
using Example = std::vector<std::vector<float>>;

/// What a fixed-point target is told of the values that a model will meet. It works out the rest by itself.
struct Scaling {
  std::vector<float> factors;  ///< for each model input, the integer that stands for 1; 0 if it is not given
  std::vector<ValueRange> ranges;
  std::vector<Example> examples;  ///< to observe in the place of generated signals
};

struct CompileOptions {
  Precision precision = Precision::as_file;
  std::vector<std::string> disabled_passes;  ///< may name passes that only other targets have
  std::string dump_directory;                ///< if set, the graph is written there after each pass
  Scaling scaling;
  /// On a list of devices, a later one runs the model while one that is slow to load it does so. Only for a
  /// model without state, which a move would lose.
  bool start_on_standby = false;
};

}  // namespace sluice
