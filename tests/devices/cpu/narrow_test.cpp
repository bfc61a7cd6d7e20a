#include "core/graph/ops/narrow.hpp"
#include "core/base/error.hpp"
#include "core/graph/interpret.hpp"
#include "core/graph/ops/quantize.hpp"
#include "core/runtime/verify.hpp"
#include "tests/devices/cpu/kernel_cases.hpp"

// The kernels on u8 and bf16, and the passes that lead to them.

namespace sluice::test {
namespace {

using ops::Expr;

Tensor levels(Net& net, const Shape& shape, Element element) {
  const Tensor tensor({element, shape});
  // Extremes are common, since they are what overflows a careless sum.
  for (uint8_t& byte : tensor.as<uint8_t>())
    byte = net.one_in(3) ? net.one_of<uint8_t>({127, 128, 255}) : net.pick(0, 255);
  return tensor;
}

Expr dequantized_input(Net& net, const Shape& shape) {
  const Expr bytes(net, net.input(levels(net, shape, Element::u8)));
  return ops::dequantize(bytes, {net, net.number(0.0131)},
                         bytes.scalar(static_cast<double>(net.pick(0, 255))));
}

Expr quantized(Net& net, Expr x, Element element = Element::u8, double scale = 0.0371) {
  return ops::quantize(x, x.scalar(scale),
                       x.with(Tensor::scalar(element, static_cast<double>(net.pick(0, 100)))));
}

Expr round_trip(Net& net, Expr x, Element element = Element::u8) {
  const Values operands = net.producer(quantized(net, x, element).id())->inputs;
  return ops::dequantize({net, net.nodes().back().outputs[0]}, {net, operands[1]}, {net, operands[2]});
}

Expr integer_weights(Net& net, const Shape& shape, int64_t axis) {
  std::vector<float> scales(net.one_in(2) ? shape[axis] : 1);
  const int64_t depth = element_count(shape) / shape[axis];
  for (float& scale : scales)
    scale = static_cast<float>(net.pick(50, 150)) * 1e-4F / std::sqrt(static_cast<float>(depth));
  const Expr integers(net, net.add_constant(levels(net, shape, Element::i8)));
  return ops::dequantize(integers, integers.with(Tensor::floats({std::ssize(scales)}, scales)), {}, axis);
}

Expr integer_conv(Net& net, Expr x, int64_t channels, const ops::Window& window, int64_t groups) {
  Shape filters{channels, x.size(1) / groups};
  filters.insert(filters.end(), window.size.begin(), window.size.end());
  return ops::emit(ops::Conv{window, groups},
                   {x, integer_weights(net, filters, 0), {net, net.weights({channels})}});
}

/// Sums that are exact here and rounded in the reference may fall on either side of a tie.
testing::AssertionResult same_levels(const Net& net, const std::shared_ptr<Device>& device) {
  const Ints actual = run_once(net, net.data, device)[0].to_ints();
  const Ints expected = interpret(net, net.data)[0].to_ints();
  size_t differences = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (std::abs(actual.at(i) - expected[i]) > 1)
      return testing::AssertionFailure() << actual[i] << " for " << expected[i];
    differences += actual[i] != expected[i] ? 1 : 0;
  }
  return differences <= 1 + expected.size() / 1000
             ? testing::AssertionSuccess()
             : testing::AssertionFailure() << differences << " levels differ";
}

int64_t count_ops(const Program& program, std::string_view name) {
  return std::ranges::count(program.commands, name, [](const Command& command) { return command.op.name(); });
}

TEST_P(CpuKernels, IntegerConvolutionsGiveWhatTheirFloatFormDoes) {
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
    const bool narrow = device_->target().multiplies(Element::u8);
    ASSERT_EQ(count_ops(program, "NarrowConv"), narrow ? 1 : 0) << "seed " << seed;
    ASSERT_EQ(count(program, "convert"), narrow ? 0 : to_bytes ? 2 : 1) << "seed " << seed;
    ASSERT_TRUE(to_bytes ? same_levels(net, device_) : matches_reference(net, device_)) << "seed " << seed;
  }
}

TEST_P(CpuKernels, QuantisationIsExact) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    Net net(seed);
    const Shape shape{net.pick(1, 2), net.pick(2, 40), net.pick(1, 4), net.pick(1, 5)};
    const Shape each{net.one_in(2) ? shape[1] : 1};
    const Expr x = ops::unary(UnaryKind::round, Expr(net, strided_input(net, shape)) * 300);  // has ties
    const Expr scale = ops::cast(x.with(levels(net, each, Element::u8)), Element::f32) / 64 + 1;
    const Expr zero = x.with(levels(net, each, Element::u8));
    net.output(ops::dequantize(ops::quantize(x, scale, zero), scale, zero).id());
    ASSERT_EQ(count(program_of(net, *device_), "convert"), 2);
    ASSERT_TRUE(matches_reference(net, device_, {}, 0)) << "seed " << seed;
  }
}

TEST_P(CpuKernels, ValuesStayInBytesBetweenQuantisedLayers) {
  const ops::Window window{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
  for (const int64_t channels : {5, 24, 70}) {
    Net net(channels);
    Expr x = round_trip(net, integer_conv(net, dequantized_input(net, {1, 4, 6, 7}), channels, window, 1),
                        Element::i8);
    x = round_trip(net, x * round_trip(net, ops::unary(UnaryKind::sigmoid, x)));
    const Expr pooled = round_trip(net, ops::emit(ops::Pool{ops::PoolKind::max, window, {0, 0}}, {x}));
    net.output(quantized(net, ops::concat({x, pooled}, 1)).id());
    EXPECT_TRUE(same_levels(net, device_));
    if (!device_->target().multiplies(Element::u8)) continue;
    for (const Command& command : program_of(net, *device_).commands) {
      EXPECT_NE(command.kernel, "reference");
      EXPECT_EQ(command.outputs[0].type.element, Element::u8) << command.op.name();
    }
    EXPECT_EQ(count_ops(program_of(net, *device_, {Precision::f32}), "NarrowConv"), 0);
  }
}

TEST_P(CpuKernels, IntegerConvolutionOfPartsWithScalesOfTheirOwn) {
  Net net;
  const Expr parts =
      ops::concat({dequantized_input(net, {1, 5, 4, 6}), dequantized_input(net, {1, 9, 4, 6})}, 1);
  net.output(ops::relu(integer_conv(net, parts, 21, {{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}, 1)).id());
  EXPECT_TRUE(matches_reference(net, device_));
  EXPECT_EQ(count_ops(program_of(net, *device_), "NarrowConv"),
            device_->target().multiplies(Element::u8) ? 2 : 0);
}

TEST_P(CpuKernels, IntegerProducts) {
  Net net;
  const Expr x = dequantized_input(net, {2, 5, 23});
  net.output(ops::matmul(x, integer_weights(net, {23, 19}, 1)).id());
  net.output(ops::matmul(x, ops::swap_axes(integer_weights(net, {7, 23}, 0), 0, 1)).id());
  net.output(ops::matmul(x, integer_weights(net, {23, 3}, 0)).id());
  EXPECT_TRUE(matches_reference(net, device_));
  EXPECT_GE(count_ops(program_of(net, *device_), "NarrowConv"),
            device_->target().multiplies(Element::u8) ? 2 : 0);
}

TEST_P(CpuKernels, Bf16IsExactOnOperandsThatFitItOrIsRefused) {
  const CompileOptions bf16{Precision::bf16};
  const auto fitting = [](const Tensor& tensor) { return tensor.cast(Element::bf16).cast(Element::f32); };
  for (unsigned seed = 0; seed < 40; ++seed) {
    Net net(seed);
    Shape shape{net.pick(1, 2), net.pick(2, 35)};
    const ops::Window window = random_window(net, shape, 8, false);
    const bool product = net.one_in(3);
    Shape filters{net.pick(1, 70), shape[1]};
    filters.insert(filters.end(), window.size.begin(), window.size.end());
    if (product) filters = {shape.back() += 2, filters[0]};
    Values operands{strided_input(net, shape), net.add_constant(fitting(net.noise(filters, 0.3F)))};
    net.data[0] = fitting(net.data[0]);
    if (!product) operands.push_back(net.weights({filters[0]}));
    const ValueId result = net.add(product ? Op(ops::MatMul{}) : Op(ops::Conv{window}), operands);
    net.output(product ? net.binary(BinaryKind::add, result, net.weights({filters[1]}))
                       : random_epilogue(net, result));
    if (!device_->target().multiplies(Element::bf16)) {
      EXPECT_THROW(program_of(net, *device_, bf16), Error);
      return;
    }
    ASSERT_EQ(count_ops(program_of(net, *device_, bf16), "NarrowConv"), 1) << "seed " << seed;
    ASSERT_TRUE(matches_reference(net, device_, bf16)) << "seed " << seed;
  }
}

}  // namespace
}  // namespace sluice::test
