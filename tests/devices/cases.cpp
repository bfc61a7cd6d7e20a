#include "tests/devices/cases.hpp"

#include "core/graph/ops/indexing.hpp"
#include "core/graph/ops/ordering.hpp"
#include "core/graph/ops/quantize.hpp"
#include "core/graph/ops/token.hpp"
#include "core/graph/ops/warp.hpp"

namespace sluice::test {
namespace {

using ops::BinaryKind;
using ops::UnaryKind;

ops::ResampledAxis random_table(Net& net, int64_t axis, int64_t size) {
  ops::ResampledAxis table{axis, net.pick(1, 4)};
  for (int64_t i = net.pick(1, 9) * table.taps; i > 0; --i) {
    table.sources.push_back(static_cast<int32_t>(net.pick(0, size - 1)));
    table.weights.push_back(table.taps == 1 ? 1 : static_cast<float>(net.pick(0, 8)) / 8);
  }
  return table;
}

Shape random_shape(Net& net, int64_t rank) {
  Shape shape(rank);
  for (int64_t& size : shape) size = net.pick(2, 5);
  shape[net.pick(0, rank - 1)] = net.pick(2, 70);
  return shape;
}

ValueId random_producer(Net& net, const Shape& shape) {
  const ValueId x = strided_input(net, shape);
  switch (net.pick(0, 8)) {
    case 0: return net.add(ops::Pool{ops::PoolKind::max, {{2}, {1}, {1}, {1}, {0}}, {0}}, {x});
    case 1: return net.add(ops::Resize{{random_table(net, 1, shape[1])}}, {x});
    case 2: return net.add(ops::Gather{1}, {x, net.input(Tensor::ints({1, 0, -1}))});
    case 3: return net.add(ops::Reduce{ops::ReduceKind::sum, {net.pick(0, 2)}}, {x});
    case 4: return net.add(ops::Softmax{net.pick(0, 2)}, {x});
    case 5: return net.add(ops::Pad{{0, 1, 0}, {0, 2, 0}}, {x, net.number(0.5)});
    case 6: return net.dense(x, net.pick(2, 8));
    case 7: return net.concat({net.unary(UnaryKind::abs, x), net.input(shape)}, net.pick(0, 2));
    default: return net.binary(BinaryKind::sub, x, net.input(with_unit_axes(net, shape)));
  }
}

/// Whole numbers from `low` to `high`, as an input.
ValueId integers(Net& net, Element element, const Shape& shape, int64_t low, int64_t high) {
  Ints values(element_count(shape));
  for (int64_t& value : values) value = net.pick(low, high);
  return net.input(Tensor::ints(values).reshaped(shape).cast(element));
}

}  // namespace

ValueId strided_input(Net& net, const Shape& shape) {
  if (net.one_in(4)) return net.input(shape);
  const Ints order = shape.size() == 4 && net.one_in(2) ? Ints{0, 2, 3, 1} : net.permutation(shape.size());
  Shape stored;
  Ints back(shape.size());
  ops::Slice cut{{}, Ints(shape.size(), 1), shape};
  for (size_t axis = 0; axis < shape.size(); ++axis) cut.starts.push_back(net.one_in(3) ? net.pick(1, 2) : 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    stored.push_back(shape[order[axis]] + cut.starts[order[axis]]);
    back[order[axis]] = static_cast<int64_t>(axis);
  }
  return net.add(cut, {net.transpose(net.input(stored), back)});
}

void guarded_output(Net& net, ValueId result, size_t axis) {
  Shape shape = net.shape(result);
  shape[axis] = net.pick(1, 3);
  const ValueId before = net.unary(UnaryKind::neg, net.input(shape));
  const ValueId after = net.unary(UnaryKind::abs, net.input(shape));
  net.output(net.binary(BinaryKind::add, before, after));
  net.output(net.concat({before, result, after}, static_cast<int64_t>(axis)));
}

Shape with_unit_axes(Net& net, Shape shape) {
  for (int64_t& size : shape) size = net.one_in(3) ? 1 : size;
  return shape;
}

ValueId random_epilogue(Net& net, ValueId value) {
  for (int64_t steps = net.pick(0, 3); steps > 0; --steps) {
    const Shape shape = net.shape(value);
    switch (net.pick(0, 3)) {
      case 0: value = net.unary(UnaryKind::clip, value, -0.5F, net.one_of({1.0F, INFINITY})); break;
      case 1:
        value = net.unary(net.one_of({UnaryKind::silu, UnaryKind::hard_swish, UnaryKind::leaky_relu}), value,
                          0.2F, 0.5F);
        break;
      case 2: value = net.binary(BinaryKind::add, strided_input(net, shape), value); break;
      default:
        value = net.binary(net.one_of({BinaryKind::prelu, BinaryKind::mul}), value,
                           net.input(with_unit_axes(net, shape)));
    }
  }
  return value;
}

ops::Window random_window(Net& net, Shape& shape, int64_t largest, bool small_pads) {
  ops::Window window;
  const int64_t axes = net.one_in(6) ? 1 : 2;
  const bool common = net.one_in(2);
  const int64_t size = net.one_of({1, 3, 3, 5});
  for (int64_t axis = 0; axis < axes; ++axis) {
    window.size.push_back(common ? size : net.pick(1, 4));
    window.strides.push_back(net.pick(1, common ? 2 : 3));
    window.dilations.push_back(common ? 1 : net.pick(1, 2));
    const int64_t most = small_pads ? window.size.back() / 2 : 3;
    window.pad_before.push_back(common ? size / 2 : net.pick(0, most));
    window.pad_after.push_back(common ? size / 2 : net.pick(0, most));
    const int64_t least = (window.size.back() - 1) * window.dilations.back() + 1;
    shape.push_back(least + net.pick(0, axis + 1 == axes ? largest : 4));
  }
  return window;
}

void conv_case(Net& net) {
  const int64_t groups = net.one_in(4) ? net.pick(2, 3) : 1;
  const bool wide = net.one_in(6);
  Shape shape{net.pick(1, 2), groups * net.pick(2, wide ? 5 : 11)};
  const ops::Window window = random_window(net, shape, wide ? 130 : 8, false);
  const ValueId result =
      net.conv(strided_input(net, shape), groups * net.pick(1, wide || groups > 1 ? 18 : 90), window, groups);
  guarded_output(net, random_epilogue(net, result), 1);
}

void depthwise_case(Net& net) {
  Shape shape{net.pick(1, 2), net.pick(1, 37)};
  ops::Window window = random_window(net, shape, 40, false);
  if (shape.size() == 4 && net.one_in(4)) {
    const int64_t apart = net.pick(2, 4);
    window = {{3, 3}, {1, 1}, {apart, apart}, {apart, apart}, {apart, apart}};
  }
  guarded_output(net, random_epilogue(net, net.conv(strided_input(net, shape), shape[1], window, shape[1])),
                 1);
}

void matmul_case(Net& net) {
  Shape left;
  for (int64_t axes = net.pick(0, 2); axes > 0; --axes) left.push_back(net.pick(1, 3));
  Shape right = net.one_in(2) ? Shape{} : with_unit_axes(net, left);
  left = with_unit_axes(net, left);
  const int64_t depth = net.pick(1, 20);
  left.insert(left.end(), {net.one_in(3) ? 1 : net.pick(2, 55), depth});
  right.insert(right.end(), {depth, net.pick(1, left.size() > 2 ? 40 : 150)});
  const ValueId product =
      net.add(ops::MatMul{},
              {strided_input(net, left), net.one_in(2) ? net.weights(right) : strided_input(net, right)});
  guarded_output(net, random_epilogue(net, product), left.size() - 1);
}

void separable_case(Net& net) {
  using ops::PoolKind;
  using ops::ReduceKind;
  Shape shape{net.pick(1, 2), net.pick(1, 75)};
  const ops::Window window = random_window(net, shape, 6, true);
  Op op = ops::Pool{net.one_of({PoolKind::max, PoolKind::average, PoolKind::average_padded}), window,
                    Ints(window.size.size(), 0)};
  if (net.one_in(2)) {
    ops::Resize resize;
    for (int64_t axis = net.pick(2, std::ssize(shape) - 1); axis < std::ssize(shape); ++axis) {
      resize.axes.push_back(random_table(net, axis, shape[axis]));
    }
    op = resize;
  } else if (shape.size() == 4 && net.one_in(3)) {
    op = ops::Reduce{net.one_of({ReduceKind::sum, ReduceKind::mean, ReduceKind::max}), {2, 3}};
  }
  guarded_output(net, net.add(op, {strided_input(net, shape)}), 1);
}

void rows_case(Net& net) {
  using ops::ReduceKind;
  const Shape shape = random_shape(net, 3);
  const ValueId x = strided_input(net, shape);
  const int64_t axis = net.pick(0, 2);
  ValueId result{};
  if (net.one_in(3)) {
    result = net.add(ops::Softmax{axis, net.one_in(3)}, {x});
  } else if (net.one_in(2)) {
    result = net.add(ops::Normalize{axis, 1e-3F}, {x});
    result = net.binary(BinaryKind::mul, result, net.weights(Shape(shape.begin() + axis, shape.end())));
    result = random_epilogue(net, result);
  } else {
    const ReduceKind kind = net.one_of({ReduceKind::sum, ReduceKind::mean, ReduceKind::max, ReduceKind::min});
    result = net.add(ops::Reduce{kind, axis < 2 && net.one_in(2) ? Ints{axis, 2} : Ints{axis}}, {x});
  }
  guarded_output(net, result, net.pick(0, 2));
}

void elementwise_case(Net& net) {
  using enum BinaryKind;
  const Shape shape = random_shape(net, net.pick(1, 4));
  const ValueId a = strided_input(net, with_unit_axes(net, shape));
  const ValueId b = net.one_in(2) ? strided_input(net, shape) : net.weights(with_unit_axes(net, shape));
  const ValueId result = net.binary(net.one_of({add, sub, mul, div, min, max, prelu}), a, b);
  guarded_output(net, net.one_in(2) ? result : net.unary(UnaryKind::abs, result),
                 net.pick(0, std::ssize(shape) - 1));
}

void aligned_case(Net& net) {
  const int64_t size = net.one_of({1, 3});
  ValueId x = net.conv(net.input({net.pick(1, 2), 3, net.pick(9, 24), net.pick(9, 24)}), 8 * net.pick(2, 9),
                       3, net.pick(1, 2));
  const int64_t channels = net.shape(x)[1];
  x = net.binary(BinaryKind::add, x, net.conv(x, channels, size));
  x = net.conv(x, channels, net.one_of({3, 5}), net.pick(1, 2), channels);
  net.output(net.unary(UnaryKind::silu, net.conv(x, 4 * net.pick(1, 40), 4 - size)));
}

void chain_case(Net& net) {
  ValueId x = random_producer(net, random_shape(net, 3));
  for (int link = 0; link < 2; ++link) {
    if (net.one_in(3)) x = net.transpose(x, net.permutation(net.type(x).rank()));
    if (net.one_in(3)) x = net.reshape(x, {net.type(x).count() / net.shape(x)[0], net.shape(x)[0]});
    x = random_epilogue(net, net.binary(BinaryKind::sub, net.weights(with_unit_axes(net, net.shape(x))), x));
  }
  net.output(x);
}

void depthwise_pointwise_case(Net& net) {
  Shape shape{net.pick(1, 2), net.one_in(2) ? 8 * net.pick(1, 9) : net.pick(2, 37)};
  ops::Window window;
  while (window.size.size() != 2) {
    shape.resize(2);
    window = random_window(net, shape, 12, false);
  }
  ValueId x = net.conv(strided_input(net, shape), shape[1], window, shape[1]);
  if (net.one_in(2)) x = net.unary(UnaryKind::silu, x);
  guarded_output(net, random_epilogue(net, net.conv(x, net.pick(1, 70))), 1);
}

void pad_case(Net& net) {
  const Shape shape = random_shape(net, 3);
  const ops::Pad pad{{0, net.pick(-1, 7), net.pick(0, 1)},
                     {0, net.pick(0, 7), -net.pick(0, 1)},
                     static_cast<ops::PadMode>(net.pick(0, 4))};
  guarded_output(net, net.add(pad, {strided_input(net, shape), net.number(0.5)}), 1);
}

void gather_case(Net& net) {
  const Shape shape = random_shape(net, 3);
  const ValueId x = strided_input(net, shape);
  const int64_t axis = net.pick(1, 2);
  const auto indices = [&](const Shape& of) { return integers(net, Element::i64, of, -2, 1); };
  net.output(net.add(ops::Gather{axis, net.pick(0, 1)}, {x, indices({shape[0], 3})}));
  net.output(net.add(ops::GatherElements{axis}, {x, indices({2, 2, 2})}));
  net.output(net.add(ops::GatherND{net.pick(0, 1)}, {x, indices({shape[0], 3, net.pick(1, 2)})}));
}

void grid_case(Net& net) {
  ops::GridSample op{net.one_in(3) ? ops::GridFilter::nearest : ops::GridFilter::linear,
                     net.one_in(3) ? ops::GridPadding::border : ops::GridPadding::zeros, net.one_in(2)};
  const Shape shape = random_shape(net, 4);
  const Values operands{strided_input(net, shape), net.input(net.noise({shape[0], 5, 3, 2}, 1.4F))};
  guarded_output(net, net.add(op, operands), 1);
  op.in_elements = true;
  net.output(net.add(op, operands));
}

void ranking_case(Net& net) {
  const Shape shape = random_shape(net, 3);
  const ValueId x = integers(net, net.one_in(3) ? Element::i32 : Element::f32, shape, -4, 4);  // with ties
  const int64_t axis = net.pick(0, 2);
  for (const ValueId result : net.add_node(ops::TopK{axis, net.pick(1, shape[axis]), net.one_in(2)}, {x}))
    net.output(result);
  net.output(net.add(ops::ArgReduce{axis, net.one_in(2), net.one_in(2)}, {x}));
}

void integer_case(Net& net) {
  using enum BinaryKind;
  const Shape shape = random_shape(net, 2);
  const Element element = net.one_of({Element::i8, Element::u8, Element::i32, Element::i64});
  const ValueId a = integers(net, element, shape, -200, 200);
  const ValueId b = integers(net, element, {shape[1]}, -3, 9);
  const ValueId result =
      net.binary(net.one_of({sub, mul, div, mod, fmod, max, bit_xor, shift_left, shift_right}), a, b);
  net.output(net.add(ops::Select{}, {net.binary(less, a, b), result, a}));
}

void quantised_case(Net& net) {
  const Shape shape = random_shape(net, 3);
  const Shape each = net.one_in(2) ? Shape{} : Shape{shape[1]};
  const ValueId scale = net.add(ops::Cast{Element::f32}, {integers(net, Element::i32, each, 1, 6)});
  const ValueId zero = integers(net, net.one_of({Element::i8, Element::u8}), each, 0, 20);
  const ValueId quantised =
      net.add(ops::Quantize{1}, {integers(net, Element::f32, shape, -900, 900), scale, zero});
  const ValueId pooled = net.add(ops::Pool{ops::PoolKind::max, {{2}, {1}, {1}, {1}, {0}}, {0}}, {quantised});
  net.output(net.add(ops::Dequantize{1}, {pooled, scale, zero}));
}

void matvec_case(Net& net) {
  const int64_t groups = net.pick(1, 3);
  const Shape shape{net.pick(1, 40), 16 * groups * net.pick(1, 3)};
  const ValueId rows = strided_input(net, {net.pick(1, 7), shape[1]});
  for (const Element element : {Element::f32, Element::f16, Element::i8}) {
    const bool is_scaled = element == Element::i8;
    Values operands{rows, net.add_constant(net.noise(shape, is_scaled ? 100 : 1).cast(element)),
                    net.weights({shape[0]})};
    if (is_scaled) operands.push_back(net.weights({shape[0], groups}, 0.01F));
    guarded_output(net, net.binary(BinaryKind::add, net.add(ops::MatVec{}, operands), net.input({shape[0]})),
                   1);
  }
}

void cached_attention_case(Net& net) {
  const ops::CachedAttention op{net.pick(0, 1), net.pick(1, 3)};
  const int64_t width = op.heads * 16 * net.pick(1, 2);
  const int64_t capacity = net.pick(1, 300);
  for (const Element element : {Element::f32, Element::f16}) {
    const int64_t length = net.one_in(4) ? net.one_of<int64_t>({-1, 0, capacity + 1}) : net.pick(1, capacity);
    Values operands{net.input({1, width}), net.input(net.noise({2, 2, capacity, width}, 2).cast(element)),
                    net.input(Tensor::ints({length}).cast(Element::i32))};
    if (net.one_in(2)) operands.insert(operands.end(), {net.input({1, width}), net.input({1, width})});
    guarded_output(net, net.binary(BinaryKind::add, net.add(op, operands), net.input({width})), 1);
  }
}

}  // namespace sluice::test
