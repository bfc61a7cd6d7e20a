#include "core/graph/ops/token.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/graph/ops/support.hpp"

namespace sluice::ops {
namespace {

bool is_sized(const Type& type, size_t rank) {
  return type.rank() == rank && type.is_static() && type.count() > 0;
}

double dot(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

Types MatVec::infer(Operands operands) const {
  require_operands(operands, operands.size() > 1 && operands[1].type.element == Element::i8 ? 4 : 3);
  const Type& rows = operands[0].type;
  const Type& weights = operands[1].type;
  require(is_sized(rows, 2) && rows.element == Element::f32 && is_sized(weights, 2) &&
              weights.shape[1] == rows.shape[1] &&
              (weights.element <= Element::f16 || weights.element == Element::i8),
          "MatVec cannot multiply {} by {}", to_string(rows), to_string(weights));
  const int64_t columns = weights.shape[0];
  require(operands[2].type == Type{Element::f32, {columns}}, "the bias does not fit {}", to_string(weights));
  if (operands.size() > kScales) {
    const Type& scales = operands[kScales].type;
    require(is_sized(scales, 2) && scales.element == Element::f32 && scales.shape[0] == columns &&
                weights.shape[1] % scales.shape[1] == 0,
            "the scales {} do not fit {}", to_string(scales), to_string(weights));
  }
  return {{Element::f32, {rows.shape[0], columns}}};
}

void MatVec::evaluate(Tensors inputs, Tensors outputs) const {
  const int64_t columns = inputs[1].shape()[0];
  const int64_t depth = inputs[1].shape()[1];
  const int64_t group = inputs.size() > kScales ? depth / inputs[kScales].shape()[1] : 0;
  for (int64_t column = 0; column < columns; ++column) {
    std::vector<float> weights = inputs[1].row(column).to_floats();
    for (int64_t k = 0; k < depth && group != 0; ++k)
      weights[k] *= inputs[kScales].as<float>()[(column * depth + k) / group];
    for (int64_t row = 0; row < inputs[0].shape()[0]; ++row) {
      outputs[0].as<float>()[row * columns + column] = static_cast<float>(
          dot(weights, inputs[0].as<float>().subspan(row * depth)) + inputs[2].as<float>()[column]);
    }
  }
}

Types CachedAttention::infer(Operands operands) const {
  require_operands(operands, operands.size() > kKey ? kKey + 2 : kKey);
  const Type& cache = operands[1].type;
  require(is_sized(cache, 4) && cache.element <= Element::f16 && cache.shape[1] == 2 && layer >= 0 &&
              layer < cache.shape[0] && heads > 0 && cache.shape[3] % heads == 0,
          "{} is not a cache with a layer {} of {} heads", to_string(cache), layer, heads);
  require(operands[kLength].type == Type{Element::i32, {1}}, "a cache's length must be one i32");
  const Type row{Element::f32, {1, cache.shape[3]}};
  for (size_t i = 0; i < operands.size(); i = std::max(i + 1, kKey))
    require(operands[i].type == row, "{} does not fit the cache {}", to_string(operands[i].type),
            to_string(cache));
  return {row};
}

void CachedAttention::evaluate(Tensors inputs, Tensors outputs) const {
  const Shape& shape = inputs[1].shape();
  const int64_t width = shape[3];
  const int64_t depth = width / heads;
  const int64_t length = std::clamp<int64_t>(inputs[kLength].as<int32_t>()[0], 0, shape[2]);
  const auto positions = [&](int64_t part) {
    const Tensor whole = inputs[1].reshaped({2 * shape[0], shape[2], width}).row(2 * layer + part);
    std::vector<float> all = Tensor::borrow({whole.element(), {length, width}}, whole.data()).to_floats();
    if (inputs.size() > kKey) std::ranges::copy(inputs[kKey + part].as<float>(), std::back_inserter(all));
    return all;
  };
  const std::vector<float> keys = positions(0);
  const std::vector<float> values = positions(1);
  std::vector<double> shares(keys.size() / width);
  for (int64_t first = 0; first < width; first += depth) {
    double peak = -INFINITY;
    for (size_t at = 0; at < shares.size(); ++at) {
      shares[at] =
          dot(inputs[0].as<float>().subspan(first, depth), std::span(keys).subspan(at * width + first)) /
          std::sqrt(depth);
      peak = std::max(peak, shares[at]);
    }
    double total = 0;
    for (double& share : shares) total += share = std::exp(share - peak);
    for (int64_t column = first; column < first + depth; ++column) {
      double sum = 0;
      for (size_t at = 0; at < shares.size(); ++at) sum += shares[at] / total * values[at * width + column];
      outputs[0].as<float>()[column] = static_cast<float>(sum);
    }
  }
}

}  // namespace sluice::ops
