#include "core/import/safetensors/narrow_weights.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/error.hpp"
#include "core/graph/ops/indexing.hpp"
#include "core/graph/ops/quantize.hpp"
#include "core/graph/ops/token.hpp"

namespace sluice::safetensors {
namespace {

using ops::Expr;

constexpr double kLevels = 127;
/// A scale is never smaller, so that zeros stay zeros.
constexpr float kLeastScale = 1e-20F;

struct Integers {
  Expr weights;
  Expr scales;  ///< [outputs, groups]
};

Integers quantised(Expr weights, int64_t group) {
  const Tensor real = weights.constant();
  const Tensor integers({Element::i8, real.shape()});
  const Tensor scales({Element::f32, {weights.size(0), weights.size(1) / group}});
  int8_t* next = integers.as<int8_t>().data();
  for (int64_t index = 0; index < scales.count(); ++index) {
    const std::span<const float> own = real.as<float>().subspan(index * group, group);
    float peak = 0;
    for (const float weight : own) {
      require(std::isfinite(weight), "a weight is NaN or infinite");
      peak = std::max(peak, std::abs(weight));
    }
    const float scale = scales.as<float>()[index] = std::max(peak / static_cast<float>(kLevels), kLeastScale);
    for (const float weight : own) *next++ = static_cast<int8_t>(std::lrint(weight / scale));
  }
  return {weights.with(integers), weights.with(scales)};
}

void require_matrix(Expr weights) {
  require(weights.rank() == 2, "the weights {} are not a matrix", to_string(weights.shape()));
}

}  // namespace

Expr integer_product(Expr x, Expr weights) {
  require_matrix(weights);
  const auto [integers, scales] = quantised(weights, weights.size(1));
  const Ints last{x.rank() - 1};
  const Expr peak = binary(ops::BinaryKind::max, reduce(ops::ReduceKind::max, x, last),
                           reduce(ops::ReduceKind::min, x, last) * -1);
  const Expr scale = binary(ops::BinaryKind::max, peak / kLevels, x.scalar(kLeastScale));
  const Expr one = x.scalar(1);
  const Expr zero = x.with(Tensor::scalar(Element::u8, kLevels + 1));
  const Expr levels = ops::dequantize(ops::quantize(x * (one / scale), one, zero), one, zero);
  const Expr real = ops::dequantize(integers, ops::reshape(scales, {-1}), {}, 0);
  return matmul(levels, ops::transpose(real, {1, 0})) * scale;
}

StepMatrix::StepMatrix(Expr weights, bool in_int8) : weights_(weights) {
  constexpr int64_t kGroup = 64;
  require_matrix(weights);
  if (in_int8) {
    const Integers narrow = quantised(weights, weights.size(1) % kGroup == 0 ? kGroup : weights.size(1));
    weights_ = narrow.weights;
    scales_ = narrow.scales;
    return;
  }
  const Tensor real = weights.constant();
  const Tensor halves = real.cast(Element::f16);
  for (int64_t row = 0; row < weights.size(0); ++row) {
    if (halves.row(row).cast(Element::f32).bytes() != real.row(row).bytes()) return;
  }
  weights_ = weights.with(halves);
}

Expr StepMatrix::times(Expr rows, Expr bias) const {
  ops::Exprs operands{rows, weights_, bias ? bias : rows.with(Tensor({Element::f32, {weights_.size(0)}}))};
  if (scales_) operands.push_back(scales_);
  return ops::emit(ops::MatVec{}, operands);
}

Expr StepMatrix::look_up(Expr numbers) const {
  const Expr rows = ops::cast(ops::emit(ops::Gather{}, {weights_, numbers}), Element::f32);
  if (!scales_) return rows;
  const Expr scales = ops::unsqueeze(ops::emit(ops::Gather{}, {scales_, numbers}), {2});
  return ops::reshape(ops::reshape(rows, {rows.size(0), scales.size(1), -1}) * scales, rows.shape());
}

}  // namespace sluice::safetensors
