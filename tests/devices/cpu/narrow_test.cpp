#include "core/graph/ops/narrow.hpp"
#include "core/base/error.hpp"
#include "tests/devices/cpu/narrow_cases.hpp"

// Convolutions and products on u8, bf16 and f16, and the passes that lead to them.

namespace sluice::test {
namespace {

const ops::Window kThreeByThree{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
const ops::Window kOneByOne{{1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};

TEST_P(NarrowKernels, IntegerConvolutionsGiveWhatTheirFloatFormDoes) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    Net net(seed);
    const bool depthwise = net.one_in(3);
    const int64_t groups = !depthwise && net.one_in(4) ? 2 : 1;
    Shape shape{net.pick(1, 2), groups * net.pick(4, depthwise ? 37 : 13)};
    ops::Window window = random_window(net, shape, 8, false);
    if (!depthwise && groups == 1 && window.size.back() > 1 && window.dilations.back() == 1 && net.one_in(2))
      shape[1] = 3;
    Expr result =
        integer_conv(net, dequantized_input(net, shape), depthwise ? shape[1] : groups * net.pick(1, 40),
                     window, depthwise ? shape[1] : groups);
    const bool to_bytes = depthwise || net.one_in(2);
    if (to_bytes && net.one_in(2))
      result = ops::unary(net.one_of({UnaryKind::clip, UnaryKind::leaky_relu}), result, 0.1F, 2);
    net.output(to_bytes ? quantized(net, result).id() : random_epilogue(net, result.id()));

    const Program program = program_of(net, *device_);
    const bool narrow = multiplies(Element::u8);
    ASSERT_EQ(count_ops(program, "NarrowConv"), narrow ? 1 : 0) << "seed " << seed;
    ASSERT_EQ(count(program, "convert") + count(program, "chain"), narrow     ? 0
                                                                   : to_bytes ? 2
                                                                              : 1)
        << "seed " << seed;
    ASSERT_TRUE(to_bytes ? same_levels(net, device_) : matches_reference(net, device_)) << "seed " << seed;
  }
}

TEST_P(NarrowKernels, WideIntegerLayersInViewsOfLargerImages) {
  for (unsigned seed = 0; seed < 24; ++seed) {
    Net net(seed);
    const bool depthwise = seed % 3 == 0;
    const int64_t channels = net.pick(12, depthwise ? 150 : 80);
    const int64_t side = net.one_of<int64_t>({1, 3, 3, 5});
    const int64_t stride = net.pick(1, 2);
    const int64_t dilation = net.one_in(4) ? 2 : 1;
    const int64_t pad = net.one_in(4) ? 0 : side / 2 * dilation;
    const ops::Window window{{side, side}, {stride, stride}, {dilation, dilation}, {pad, pad}, {pad, pad}};
    // A pool gives channels last, so the slice leaves gaps between its pixels.
    const Shape shape{1, channels + 7, net.pick(9, 12), net.pick(9, depthwise ? 90 : 40)};
    const Expr bytes(net, net.input(levels(net, shape, Element::u8)));
    const Expr image =
        ops::emit(ops::Pool{ops::PoolKind::max, {{1, 2}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}, {0, 0}}, {bytes});
    const Expr x =
        ops::dequantize(ops::slice(image, 1, 3, channels), {net, net.number(0.0131)}, bytes.scalar(91));
    const Expr y =
        integer_conv(net, x, depthwise ? channels : net.pick(14, 100), window, depthwise ? channels : 1);
    net.output(quantized(net, y).id());
    ASSERT_TRUE(same_levels(net, device_)) << "seed " << seed;
  }
}

TEST_P(NarrowKernels, ResidualsAndTablesJoinTheLayerBeforeThem) {
  for (unsigned seed = 0; seed < 16; ++seed) {
    Net net(seed);
    const int64_t channels = net.pick(4, 70);
    const Expr x = dequantized_input(net, {net.pick(1, 2), channels, net.pick(1, 6), net.pick(1, 20)});
    const bool depthwise = net.one_in(2);
    Expr y = round_trip(
        net, integer_conv(net, x, channels, depthwise ? kThreeByThree : kOneByOne, depthwise ? channels : 1));
    if (net.one_in(2)) y = round_trip(net, y * round_trip(net, ops::unary(UnaryKind::sigmoid, y)));
    y = net.one_in(2) ? y + x : y - x;
    if (net.one_in(2)) y = ops::unary(UnaryKind::tanh, round_trip(net, ops::relu(y)));
    net.output(quantized(net, y).id());
    ASSERT_TRUE(same_levels(net, device_, 3)) << "seed " << seed;
    if (!multiplies(Element::u8)) continue;
    for (const Command& command : program_of(net, *device_).commands)
      ASSERT_TRUE(command.op.name() == "NarrowConv" || command.kernel == "copy") << "seed " << seed;
  }
}

TEST_P(NarrowKernels, UnsignedWeightsWithAnyZeroPoint) {
  for (const int64_t groups : {1, 20}) {
    Net net(groups);
    const Expr x = dequantized_input(net, {2, 20, 5, 7});
    const Expr bytes = x.with(levels(net, {20, 20 / groups, 3, 3}, Element::u8));
    const Expr weights = ops::dequantize(bytes, x.scalar(0.002), bytes.scalar(31));
    net.output(
        ops::relu(ops::emit(ops::Conv{kThreeByThree, groups}, {x, weights, {net, net.weights({20})}})).id());
    EXPECT_TRUE(matches_reference(net, device_));
    EXPECT_EQ(count_ops(program_of(net, *device_), "NarrowConv") > 0, multiplies(Element::u8));
  }
}

TEST_P(NarrowKernels, ScalesAndZeroPointsThatAreComputed) {
  for (const int64_t groups : {1, 18}) {
    Net net(groups);
    const Expr bytes(net, net.input(levels(net, {1, 18, 6, 5}, Element::u8)));
    const Expr x =
        ops::dequantize(bytes, {net, net.number(1)}, {net, net.input(Tensor::scalar(Element::u8, 77))});
    const Expr weights =
        ops::dequantize(x.with(levels(net, {18, 18 / groups, 3, 3}, Element::i8)), x.scalar(1), {});
    const Expr sums =
        ops::emit(ops::Conv{kThreeByThree, groups}, {x, weights, x.with(Tensor({Element::f32, {18}}))});
    const Expr scale(net, net.input(Tensor::scalar(Element::f32, 0.25)));
    net.output((ops::cast(ops::cast(sums, Element::i32), Element::f32) * scale).id());
    EXPECT_TRUE(matches_reference(net, device_, {}, 0));
    const Program program = program_of(net, *device_);
    EXPECT_EQ(count(program, "reference"), 0);
    EXPECT_EQ(count_ops(program, "NarrowConv"), multiplies(Element::u8) ? 1 : 0);
  }
}

TEST_P(NarrowKernels, QuantisationIsExact) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    Net net(seed);
    const Shape shape{net.pick(1, 2), net.pick(2, 40), net.pick(1, 4), net.pick(1, 5)};
    const Shape each{net.one_in(2) ? shape[1] : 1};
    const Expr x = ops::unary(UnaryKind::round, Expr(net, strided_input(net, shape)) * 300);  // has ties
    const Expr scale = ops::cast(x.with(levels(net, each, Element::u8)), Element::f32) / 64 + 1;
    const Expr zero = x.with(levels(net, each, Element::u8));
    net.output(ops::dequantize(ops::quantize(x, scale, zero), scale, zero).id());
    ASSERT_EQ(count(program_of(net, *device_), "reference"), 0);
    ASSERT_TRUE(matches_reference(net, device_, {}, 0)) << "seed " << seed;
  }
}

TEST_P(NarrowKernels, ValuesStayInBytesBetweenQuantisedLayers) {
  const ops::Window& window = kThreeByThree;
  for (const int64_t channels : {5, 24, 70}) {
    Net net(channels);
    Expr x = round_trip(net, integer_conv(net, dequantized_input(net, {1, 4, 6, 7}), channels, window, 1),
                        Element::i8);
    x = round_trip(net, x * round_trip(net, ops::unary(UnaryKind::sigmoid, x)));
    const Expr pooled = round_trip(net, ops::emit(ops::Pool{ops::PoolKind::max, window, {0, 0}}, {x}));
    net.output(quantized(net, ops::concat({x, pooled}, 1)).id());
    EXPECT_TRUE(same_levels(net, device_));
    if (!multiplies(Element::u8)) continue;
    for (const Command& command : program_of(net, *device_).commands) {
      EXPECT_NE(command.kernel, "reference");
      EXPECT_EQ(command.outputs[0].type.element, Element::u8) << command.op.name();
    }
    EXPECT_EQ(count_ops(program_of(net, *device_, {Precision::f32}), "NarrowConv"), 0);
  }
}

TEST_P(NarrowKernels, IntegerConvolutionOfPartsWithScalesOfTheirOwn) {
  Net net;
  const Expr parts =
      ops::concat({dequantized_input(net, {1, 5, 4, 6}), dequantized_input(net, {1, 9, 4, 6})}, 1);
  net.output(ops::relu(integer_conv(net, parts, 21, {{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}, 1)).id());
  EXPECT_TRUE(matches_reference(net, device_));
  EXPECT_EQ(count_ops(program_of(net, *device_), "NarrowConv"), multiplies(Element::u8) ? 2 : 0);
}

TEST_P(NarrowKernels, IntegerProducts) {
  Net net;
  const Expr x = dequantized_input(net, {2, 5, 23});
  net.output(ops::matmul(x, integer_weights(net, {23, 19}, 1)).id());
  net.output(ops::matmul(x, ops::swap_axes(integer_weights(net, {7, 23}, 0), 0, 1)).id());
  net.output(ops::matmul(x, integer_weights(net, {23, 3}, 0)).id());
  EXPECT_TRUE(matches_reference(net, device_));
  EXPECT_GE(count_ops(program_of(net, *device_), "NarrowConv"), multiplies(Element::u8) ? 2 : 0);
}

/// Small whole numbers, whose products and short sums any 16-bit float holds exactly.
Tensor whole_numbers(Net& net, const Shape& shape) {
  const Tensor tensor({Element::f32, shape});
  for (float& value : tensor.as<float>()) value = static_cast<float>(net.pick(-3, 3));
  return tensor;
}

void half_product_case(Net& net) {
  Shape shape{net.pick(1, 2), net.pick(4, 45)};
  const ops::Window window = random_window(net, shape, 8, false);
  const bool product = net.one_in(3);
  const int64_t groups = !product && net.one_in(3) ? shape[1] : 1;
  Shape filters{groups > 1 ? groups : net.pick(1, 70), shape[1] / groups};
  filters.insert(filters.end(), window.size.begin(), window.size.end());
  if (product) filters = {shape.back() += 3, filters[0]};
  Values operands{strided_input(net, shape), net.add_constant(whole_numbers(net, filters))};
  net.data[0] = whole_numbers(net, net.data[0].shape());
  if (!product) operands.push_back(net.weights({filters[0]}));
  const ValueId sums = net.add(product ? Op(ops::MatMul{}) : Op(ops::Conv{window, groups}), operands);
  const ValueId result = net.binary(BinaryKind::mul, sums, net.number(0.05));
  net.output(product ? net.binary(BinaryKind::add, result, net.weights({filters[1]}))
                     : random_epilogue(net, result));
}

TEST_P(NarrowKernels, HalvesAreExactOnOperandsThatFitThemOrAreRefused) {
  for (const auto& [precision, element] :
       {std::pair(Precision::bf16, Element::bf16), std::pair(Precision::f16, Element::f16)}) {
    for (unsigned seed = 0; seed < 40; ++seed) {
      Net net(seed);
      half_product_case(net);
      if (!multiplies(element)) {
        EXPECT_THROW(program_of(net, *device_, {precision}), Error);
        break;
      }
      // A factor that moved into the weights would round them.
      const CompileOptions options{precision, {"fold-scales"}};
      ASSERT_EQ(count_ops(program_of(net, *device_, options), "NarrowConv"), 1) << "seed " << seed;
      ASSERT_TRUE(matches_reference(net, device_, options)) << "seed " << seed;
    }
  }
}

TEST_P(NarrowKernels, FeatureMapsStayInHalvesBetweenLayers) {
  const Element half = gains_by_bf16() ? Element::bf16 : Element::f16;
  const CompileOptions options{half == Element::bf16 ? Precision::bf16 : Precision::f16};
  Net net;
  ValueId x = net.unary(UnaryKind::silu, net.conv(net.input({1, 3, 20, 22}), 24, 3, 2));
  x = net.binary(BinaryKind::add, x,
                 net.conv(net.unary(UnaryKind::hard_swish, net.conv(x, 24, 5, 1, 24)), 24));
  const ValueId pooled = net.add(ops::Pool{ops::PoolKind::max, kThreeByThree, {0, 0}}, {x});
  net.output(net.conv(shuffled(net, net.concat({x, pooled}, 1)), 10));
  if (!multiplies(half)) {
    EXPECT_THROW(program_of(net, *device_, options), Error);
    return;
  }
  EXPECT_LT(relative_error(run_once(net, net.data, device_, options)[0], interpret(net, net.data)[0]), 0.01);
  for (const Command& command : program_of(net, *device_, options).commands) {
    const Type& result = command.outputs[0].type;
    EXPECT_TRUE(result.element == half || result.shape[1] == 10)
        << command.kernel << " " << to_string(result);
  }
}

}  // namespace
}  // namespace sluice::test
