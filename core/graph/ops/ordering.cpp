#include "core/graph/ops/ordering.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

#include "core/graph/ops/support.hpp"

namespace sluice::ops {
namespace {

constexpr uint64_t kTopBit = uint64_t{1} << 63U;

/// For each element, a number that is smaller the better the element ranks.
std::vector<uint64_t> sort_keys(const Tensor& tensor, bool largest) {
  const bool real = is_float(tensor.element());
  const Tensor wide = tensor.cast(real ? Element::f64 : compute_element(tensor.element()));
  std::vector<uint64_t> keys(wide.count());
  const uint64_t flip = (largest ? UINT64_MAX : 0) ^ (wide.element() == Element::u64 ? 0 : kTopBit);
  if (real) {
    std::ranges::transform(wide.as<double>(), keys.begin(), [flip](double value) {
      const uint64_t magnitude = std::isnan(value) ? kTopBit - 1 : std::bit_cast<uint64_t>(value) & ~kTopBit;
      return (value < 0 ? -magnitude : magnitude) ^ flip;
    });
  } else {
    std::ranges::transform(wide.as<uint64_t>(), keys.begin(),
                           [flip](uint64_t value) { return value ^ flip; });
  }
  return keys;
}

template <class T, class Better>
void find_best(const AroundAxis& around, const T* values, bool last, std::span<int64_t> indices,
               Better better) {
  for (int64_t line = 0; line < around.lines(); ++line) {
    const T* start = values + around.line_start(line);
    T best = *start;
    int64_t where = 0;
    for (int64_t index = 1; index < around.size; ++index) {
      const T value = start[index * around.inner];
      if (last ? better(best, value) : !better(value, best)) continue;
      best = value;
      where = index;
    }
    indices[line] = where;
  }
}

Type with_size(Type type, int64_t axis, int64_t size) {
  type.shape[require_axis(axis, type)] = size;
  return type;
}

}  // namespace

Types TopK::infer(Operands operands) const {
  require_operands(operands, 1);
  const Type& data = operands[0].type;
  const int64_t size = data.shape[require_axis(axis, data)];
  if (k && (*k < 0 || (size != kDynamic && *k > size)))
    fail("cannot take the best {} on axis {} of {}", *k, axis, to_string(data));
  const Type values = with_size(data, axis, k.value_or(size));
  return {values, {Element::i64, values.shape}};
}

// Candidates gather until there are twice as many as wanted; the best then set a cutoff that rejects most.
void TopK::evaluate(Tensors inputs, Tensors outputs) const {
  if (outputs[0].count() == 0) return;
  const AroundAxis from(inputs[0].shape(), axis);
  const AroundAxis to(outputs[0].shape(), axis);
  const std::vector<uint64_t> keys = sort_keys(inputs[0], largest);
  const auto indices = outputs[1].as<int64_t>();
  std::vector<std::pair<uint64_t, int64_t>> best;
  for (int64_t line = 0; line < from.lines(); ++line) {
    const int64_t start = from.line_start(line);
    best.clear();
    uint64_t cutoff = UINT64_MAX;
    for (int64_t index = 0; index < from.size; ++index) {
      const uint64_t key = keys[start + index * from.inner];
      if (key <= cutoff) best.emplace_back(key, index);
      if (std::ssize(best) < 2 * to.size) continue;
      std::nth_element(best.begin(), best.begin() + to.size - 1, best.end());
      best.resize(to.size);
      cutoff = best.back().first;
    }
    std::sort(best.begin(), best.end());
    for (int64_t i = 0, target = to.line_start(line); i < to.size; ++i, target += to.inner) {
      indices[target] = best[i].second;
      copy_elements(inputs[0], start + best[i].second * from.inner, outputs[0], target);
    }
  }
}

Types ArgReduce::infer(Operands operands) const {
  require_operands(operands, 1);
  const Type result = with_size(operands[0].type, axis, 1);
  require(operands[0].type.shape[axis] != 0, "an empty axis has no best element");
  return {{Element::i64, result.shape}};
}

void ArgReduce::evaluate(Tensors inputs, Tensors outputs) const {
  const AroundAxis around(inputs[0].shape(), axis);
  const auto indices = outputs[0].as<int64_t>();
  // Floats, which segmentation models give by the million, are compared as they are.
  if (inputs[0].element() == Element::f32) {
    const float sign = largest ? 1 : -1;
    return find_best(around, inputs[0].as<float>().data(), last, indices, [this, sign](float a, float b) {
      return sign * a > sign * b || (std::isnan(a) != std::isnan(b) && std::isnan(a) == largest);
    });
  }
  find_best(around, sort_keys(inputs[0], largest).data(), last, indices, std::less());
}

Types Cumulate::infer(Operands operands) const {
  require_operands(operands, 1);
  require_axis(axis, operands[0].type);
  return {operands[0].type};
}

void Cumulate::evaluate(Tensors inputs, Tensors outputs) const {
  if (outputs[0].count() == 0) return;
  const AroundAxis around(inputs[0].shape(), axis);
  compute_as(inputs[0].element(), outputs[0], [&]<class T>(T /*tag*/, const Tensor& result) {
    convert(inputs[0], result);
    const auto values = result.as<Wrapping<T>>();
    for (int64_t line = 0; line < around.lines(); ++line) {
      const int64_t start = around.line_start(line);
      Wrapping<T> total = product ? 1 : 0;
      for (int64_t i = 0; i < around.size; ++i) {
        auto& value = values[start + (reverse ? around.size - 1 - i : i) * around.inner];
        const Wrapping<T> next = product ? total * value : total + value;
        value = exclusive ? total : next;
        total = next;
      }
    }
  });
}

Exprs top_k(Expr x, int64_t axis, std::optional<int64_t> k, bool largest) {
  return emit_all(TopK{x.axis(axis), k, largest}, {x});
}

Expr arg_reduce(Expr x, int64_t axis, bool largest, bool last) {
  return emit(ArgReduce{x.axis(axis), largest, last}, {x});
}

Expr cumulative_sum(Expr x, int64_t axis, bool exclusive, bool reverse) {
  return emit(Cumulate{x.axis(axis), false, exclusive, reverse}, {x});
}

}  // namespace sluice::ops
