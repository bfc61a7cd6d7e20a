#pragma once

#include <optional>

#include "core/graph/ops/elementwise.hpp"

// Ops over [batch, channel, spatial axes...].

namespace sluice::ops {

/// A sliding window: one entry per spatial axis in each list. Automatic padding is already resolved.
struct Window {
  Ints size;
  Ints strides;
  Ints dilations;
  Ints pad_before;
  Ints pad_after;
};

/// Operands: data, weights [out, in / groups, window...], bias [out], then the epilogue's.
struct Conv {
  static constexpr std::string_view kName = "Conv";
  static constexpr Locality kLocality = Locality::spatial;
  Window window;
  int64_t groups = 1;
  Epilogue epilogue;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
  [[nodiscard]] Region input_region(Operands operands, size_t operand, const Region& output) const;
  /// With three spatial axes: into convolutions with two.
  std::optional<Values> decompose(Graph& graph, const Values& inputs) const;
};

/// Whether each pixel of the result is a matrix times the same pixel of the data.
bool is_pointwise(const Conv& conv);

enum class PoolKind : uint8_t {
  max,
  average,         ///< over the taps inside the data
  average_padded,  ///< over the taps inside the data or its padding
};
constexpr PoolKind last_value(PoolKind /*tag*/) { return PoolKind::average_padded; }

struct Pool {
  static constexpr std::string_view kName = "Pool";
  static constexpr Locality kLocality = Locality::spatial;
  PoolKind kind{};
  Window window;
  /// Per spatial axis, how far windows may reach past `pad_after` (rounding the output size up does
  /// this). Taps there count for nothing.
  Ints overhang;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
  [[nodiscard]] Region input_region(Operands operands, size_t operand, const Region& output) const;
  /// With three spatial axes: into pools with two.
  std::optional<Values> decompose(Graph& graph, const Values& inputs) const;
};

/// How one axis is resampled: output i is the sum over t < taps of
/// `weights[i * taps + t] * input[sources[i * taps + t]]`. Importers turn every interpolation mode and
/// coordinate convention into such a table.
struct ResampledAxis {
  int64_t axis = 0;
  int64_t taps = 1;
  std::vector<int32_t> sources;
  std::vector<float> weights;

  [[nodiscard]] int64_t size() const { return std::ssize(sources) / taps; }
};

/// Resamples the listed axes, which ascend, and leaves the others alone.
struct Resize {
  static constexpr std::string_view kName = "Resize";
  static constexpr Locality kLocality = Locality::spatial;
  std::vector<ResampledAxis> axes;

  [[nodiscard]] Types infer(Operands operands) const;
  void evaluate(Tensors inputs, Tensors outputs) const;
  [[nodiscard]] Region input_region(Operands operands, size_t operand, const Region& output) const;
};

/// Whether each result is a copy of one element, as with nearest neighbours.
bool only_picks(const Resize& resize);

}  // namespace sluice::ops
