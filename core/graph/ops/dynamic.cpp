#include "core/graph/ops/dynamic.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/graph/interpret.hpp"
#include "core/graph/ops/support.hpp"

namespace sluice::ops {
namespace {

void require_sizes(const Type& type, size_t most) {
  if (type.element != Element::i64 || type.rank() != 1 || !type.is_static() ||
      std::cmp_greater(type.shape[0], most))
    fail("expected up to {} sizes but got {}", most, to_string(type));
}

void require_number(const Type& type, Element element) {
  if (type.element != element || !type.is_static() || type.count() != 1)
    fail("expected one {} but got {}", name_of(element), to_string(type));
}

/// Later ops were checked against the sizes that were known.
void require_expected(Element element, const Shape& actual, const Shape& expected) {
  if (!conforms({element, actual}, {element, expected}))
    fail("the shape {} does not match {}", to_string(actual), to_string(expected));
}

/// Orders equally long runs of numbers as a dictionary does, with NaN last.
template <class T>
bool comes_before(std::span<const T> a, std::span<const T> b) {
  return std::ranges::lexicographical_compare(
      a, b, [](T x, T y) { return x < y || (std::isnan(y) && !std::isnan(x)); });
}

/// For each slice of `data` along the axis, the first that equals it; and those firsts in ascending order.
template <class T>
std::pair<Ints, Ints> group_slices(const Tensor& data, int64_t axis, Element wide) {
  const AroundAxis around(data.shape(), axis);
  const Tensor blocks = data.cast(wide).reshaped({around.outer, around.size, around.inner});
  const Tensor rows = Op(Transpose{{1, 0, 2}}).run({&blocks, 1}).front();
  const auto before = [&, length = around.outer * around.inner](int64_t a, int64_t b) {
    return comes_before<T>(rows.as<T>().subspan(a * length, length),
                           rows.as<T>().subspan(b * length, length));
  };
  Ints order(around.size);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, before);
  Ints representatives(around.size);
  Ints firsts;
  for (const int64_t slice : order) {
    if (firsts.empty() || before(firsts.back(), slice)) firsts.push_back(slice);
    representatives[slice] = firsts.back();
  }
  return {representatives, firsts};
}

}  // namespace

Types ShapeOf::infer(Operands operands) const {
  require_operands(operands, 1);
  return {{Element::i64, {std::ssize(operands[0].type.shape)}}};
}

void ShapeOf::evaluate(Tensors inputs, Tensors outputs) const {
  convert(Tensor::ints(inputs[0].shape()), outputs[0]);
}

Types ReshapeTo::infer(Operands operands) const {
  require_operands(operands, 2);
  require_sizes(operands[1].type, shape.size());
  return {{operands[0].type.element, shape}};
}

std::vector<Tensor> ReshapeTo::run(Tensors inputs) const {
  Shape sizes = inputs[1].to_ints();
  if (const auto rest = std::ranges::find(sizes, -1); rest != sizes.end()) {
    *rest = 1;
    *rest = inputs[0].count() / std::max<int64_t>(element_count(sizes), 1);
  }
  require_expected(inputs[0].element(), sizes, shape);
  return {inputs[0].reshaped(sizes)};
}

Types BroadcastTo::infer(Operands operands) const {
  require_operands(operands, 2);
  require_sizes(operands[1].type, shape.size());
  return {{operands[0].type.element, shape}};
}

std::vector<Tensor> BroadcastTo::run(Tensors inputs) const {
  const Shape wanted = inputs[1].to_ints();
  static_cast<void>(element_count(wanted));
  const Shape sizes = broadcast_shapes(inputs[0].shape(), wanted);
  require_expected(inputs[0].element(), sizes, shape);
  return Op(Broadcast{sizes}).run(inputs.first(1));
}

SliceBetween::Span SliceBetween::span(int64_t extent, int64_t start, int64_t end) const {
  const int64_t back = step < 0 ? 1 : 0;
  start = std::max<int64_t>(std::min(start < 0 ? start + extent : start, extent - back), 0);
  end = std::max(std::min(end < 0 ? end + extent : end, extent - back), -back);
  return {start, std::clamp<int64_t>((end - start + step - 1 + 2 * back) / step, 0, extent)};
}

Types SliceBetween::infer(Operands operands) const {
  require_operands(operands, 3);
  require(step != 0 && step >= -kMaxExtent && step <= kMaxExtent, "cannot slice in steps of {}", step);
  require_number(operands[1].type, Element::i64);
  require_number(operands[2].type, Element::i64);
  Type result = operands[0].type;
  int64_t& size = result.shape[require_axis(axis, result)];
  const bool known = size != kDynamic && operands[1].constant && operands[2].constant;
  size = known ? span(size, operands[1].constant.to_ints()[0], operands[2].constant.to_ints()[0]).count
               : kDynamic;
  return {result};
}

std::vector<Tensor> SliceBetween::run(Tensors inputs) const {
  const Shape& whole = inputs[0].shape();
  const Span taken = span(whole[axis], inputs[1].to_ints()[0], inputs[2].to_ints()[0]);
  Slice slice{Ints(whole.size(), 0), Ints(whole.size(), 1), whole};
  slice.starts[axis] = taken.start;
  slice.steps[axis] = step;
  slice.sizes[axis] = taken.count;
  return Op(slice).run(inputs.first(1));
}

Types PadBy::infer(Operands operands) const {
  require_operands(operands, 3);
  require_sizes(operands[2].type, 2 * shape.size());
  return {{operands[0].type.element, shape}};
}

std::vector<Tensor> PadBy::run(Tensors inputs) const {
  const Ints amounts = inputs[2].to_ints();
  const Pad pad{axes_between(amounts, 0, shape.size()), axes_between(amounts, shape.size(), amounts.size()),
                mode};
  std::vector<Tensor> results = Op(pad).run(inputs.first(2));
  require_expected(inputs[0].element(), results[0].shape(), shape);
  return results;
}

Types Range::infer(Operands operands) const {
  require_operands(operands, 3);
  for (const Operand& operand : operands) require_number(operand.type, operands[0].type.element);
  return {{operands[0].type.element, {kDynamic}}};
}

std::vector<Tensor> Range::run(Tensors inputs) const {
  constexpr int64_t kMaxNumbers = int64_t{1} << 26U;
  const double start = Doubles(inputs[0])[0];
  const double step = Doubles(inputs[2])[0];
  const double count = std::ceil((Doubles(inputs[1])[0] - start) / step);
  require(step != 0 && count <= kMaxNumbers, "a range from {} in steps of {} is absurdly long", start, step);
  Tensor numbers({inputs[0].element(), {static_cast<int64_t>(std::max(count, 0.0))}});
  compute_as(numbers.element(), numbers, [&]<class T>(T /*tag*/, const Tensor& result) {
    auto next = static_cast<Wrapping<T>>(inputs[0].cast(result.element()).as<T>()[0]);
    const auto stride = static_cast<Wrapping<T>>(inputs[2].cast(result.element()).as<T>()[0]);
    for (size_t i = 0; T & number : result.as<T>())
      number = static_cast<T>(next + static_cast<Wrapping<T>>(i++) * stride);
  });
  return {numbers};
}

Types NonZero::infer(Operands operands) const {
  require_operands(operands, 1);
  return {{Element::i64, {std::ssize(operands[0].type.shape), kDynamic}}};
}

std::vector<Tensor> NonZero::run(Tensors inputs) const {
  const Tensor flags = inputs[0].cast(Element::boolean);
  const std::span<const uint8_t> set = flags.as<uint8_t>();
  const int64_t found = std::ssize(set) - std::ranges::count(set, 0);
  const Shape& shape = flags.shape();
  Tensor places({Element::i64, {std::ssize(shape), found}});
  const std::span<int64_t> table = places.as<int64_t>();
  for (int64_t index = 0, column = 0; column < found; ++index) {
    if (set[index] == 0) continue;
    for (int64_t axis = std::ssize(shape), rest = index; axis-- > 0; rest /= shape[axis])
      table[axis * found + column] = rest % shape[axis];
    ++column;
  }
  return {places};
}

Types Unique::infer(Operands operands) const {
  require_operands(operands, 1);
  Type slices = operands[0].type;
  const int64_t extent = std::exchange(slices.shape[require_axis(axis, slices)], kDynamic);
  const Type each{Element::i64, {kDynamic}};
  return {slices, each, {Element::i64, {extent}}, each};
}

std::vector<Tensor> Unique::run(Tensors inputs) const {
  const Tensor& data = inputs[0];
  auto [representatives, firsts] = is_float(data.element()) ? group_slices<double>(data, axis, Element::f64)
                                   : data.element() == Element::u64
                                       ? group_slices<uint64_t>(data, axis, Element::u64)
                                       : group_slices<int64_t>(data, axis, Element::i64);
  if (!sorted) std::ranges::sort(firsts);
  Ints numbers(representatives.size());
  for (int64_t number = 0; const int64_t first : firsts) numbers[first] = number++;
  Ints counts(firsts.size(), 0);
  for (int64_t& representative : representatives) {
    representative = numbers[representative];
    ++counts[representative];
  }
  Type type = data.type();
  type.shape[axis] = std::ssize(firsts);
  const Tensor slices(type);
  copy_slices(data, axis, firsts, slices);
  return {slices, Tensor::ints(firsts), Tensor::ints(representatives), Tensor::ints(counts)};
}

}  // namespace sluice::ops
