#include <thread>

#include "core/passes/compile.hpp"
#include "core/program/blob.hpp"
#include "core/runtime/executable.hpp"
#include "core/runtime/verify.hpp"
#include "tests/devices/kernel_cases.hpp"

namespace sluice::test {
namespace {

void conv_case(Net& net) {
  const int64_t groups = net.one_in(4) ? net.pick(2, 3) : 1;
  const bool wide = net.one_in(6);
  Shape shape{net.pick(1, 2), groups * net.pick(2, wide ? 5 : 11)};
  const ops::Window window = random_window(net, shape, wide ? 130 : 8, false);
  const ValueId result =
      net.conv(strided_input(net, shape), groups * net.pick(1, wide || groups > 1 ? 18 : 90), window, groups);
  guarded_output(net, random_epilogue(net, result), 1);
}

void winograd_case(Net& net) {
  const bool large = net.one_in(3);
  const Shape shape{large ? 1 : net.pick(1, 2), net.pick(32, 37), large ? net.pick(14, 16) : 8,
                    large ? net.pick(15, 35) : 8};
  const Ints pads{large ? net.pick(0, 2) : 1, large ? net.pick(0, 2) : 1};
  const ValueId result = net.conv(strided_input(net, shape), large ? 32 : net.one_of({61, 80}),
                                  {{3, 3}, {1, 1}, {1, 1}, pads, {1, 1}});
  guarded_output(net, random_epilogue(net, result), 1);
}

/// Deeper than one block of a Gemm.
void deep_case(Net& net) {
  const ValueId product = net.dense(net.input({net.pick(1, 9), net.pick(641, 1400)}), net.pick(1, 40));
  guarded_output(net, random_epilogue(net, product), 1);
}

void interleave_case(Net& net) {
  const Tensor planes = net.noise({net.pick(1, 3), net.pick(2, 3), net.pick(2, 80)}, 100);
  net.output(net.transpose(net.input(planes.cast(net.one_of({Element::i8, Element::i16, Element::f32}))),
                           {0, 2, 1}));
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

ops::ResampledAxis random_table(Net& net, int64_t axis, int64_t size) {
  ops::ResampledAxis table{axis, net.pick(1, 4)};
  for (int64_t i = net.pick(1, 9) * table.taps; i > 0; --i) {
    table.sources.push_back(static_cast<int32_t>(net.pick(0, size - 1)));
    table.weights.push_back(table.taps == 1 ? 1 : static_cast<float>(net.pick(0, 8)) / 8);
  }
  return table;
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

Shape random_shape(Net& net, int64_t rank) {
  Shape shape(rank);
  for (int64_t& size : shape) size = net.pick(2, 5);
  shape[net.pick(0, rank - 1)] = net.pick(2, 70);
  return shape;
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

TEST_P(CpuKernels, Convolution) { check_random_cases("conv", conv_case); }
TEST_P(CpuKernels, Winograd) { check_random_cases("winograd", winograd_case, 5); }
TEST_P(CpuKernels, DeepProducts) { check_random_cases("matmul", deep_case, 8); }
TEST_P(CpuKernels, Interleaving) { check_random_cases("copy", interleave_case); }
TEST_P(CpuKernels, Depthwise) { check_random_cases("depthwise", depthwise_case); }
TEST_P(CpuKernels, MatMul) { check_random_cases("matmul", matmul_case); }
TEST_P(CpuKernels, PoolsAndResizes) { check_random_cases("separable", separable_case); }
TEST_P(CpuKernels, Rows) { check_random_cases("rows", rows_case); }
TEST_P(CpuKernels, Elementwise) { check_random_cases("elementwise", elementwise_case); }

TEST_P(CpuKernels, EachFunctionIsAccurateAtEveryScaleAndKeepsNaN) {
  using enum UnaryKind;
  std::vector<float> values{0, NAN, 0.5F, 1.5F, 2.5F, -2.5F, 88.5F, 100, -100, 1e30F};
  for (int step = 0; step < 300; ++step) {
    const float value = 1e-6F * std::pow(1.0627F, static_cast<float>(step));
    values.insert(values.end(), {value, -value});
  }
  const Tensor input = Tensor::floats({std::ssize(values)}, values);
  for (const UnaryKind kind : {clip, leaky_relu, sigmoid, silu, hard_sigmoid, hard_swish, gelu, elu, tanh,
                               erf, exp, sqrt, reciprocal, neg, abs, floor, round}) {
    Net net;
    net.output(net.unary(kind, net.input(input), 0.25F, 0.5F));
    ASSERT_EQ(count(program_of(net, *device_), "elementwise"), 1);
    const std::vector<float> actual = run_once(net, net.data, device_)[0].to_floats();
    const std::vector<float> expected = net.nodes()[0].op.run(net.data)[0].to_floats();
    const double slack =
        kind == gelu || kind == elu || kind == hard_swish || kind == hard_sigmoid ? 5e-7 : 1e-30;
    for (size_t i = 0; i < values.size(); ++i) {
      SCOPED_TRACE(testing::Message() << "function " << static_cast<int>(kind) << " at " << values[i]);
      if (std::isfinite(expected[i])) {
        ASSERT_NEAR(actual[i], expected[i], 3e-6 * std::fabs(expected[i]) + slack);
      } else {
        ASSERT_TRUE(std::isnan(expected[i]) ? std::isnan(actual[i]) : actual[i] == expected[i]) << actual[i];
      }
    }
  }
}

TEST_P(CpuKernels, NaNCrossesClipsAndPools) {
  Net net;
  const ValueId x = net.input({1, 19, 6, 6});
  net.data[0].as<float>()[7] = NAN;
  const ValueId clipped = net.unary(UnaryKind::clip, net.conv(x, 19, 3, 1, 19), 0, 6);
  const ValueId pooled =
      net.add(ops::Pool{ops::PoolKind::max, {{2, 2}, {2, 2}, {1, 1}, {0, 0}, {0, 0}}, {0, 0}}, {clipped});
  net.output(net.unary(UnaryKind::clip, net.conv(pooled, 5), 0, 6));
  EXPECT_TRUE(std::isnan(run_once(net, net.data, device_)[0].as<float>()[0]));
}

std::vector<int64_t> present_targets() {
  std::vector<int64_t> targets;
  for (const int64_t target : {HWY_AVX3, HWY_AVX2, HWY_SSE4, HWY_NEON}) {
    if ((hwy::SupportedTargets() & target) != 0 && target != HWY_STATIC_TARGET) targets.push_back(target);
  }
  targets.push_back(HWY_STATIC_TARGET);
  return targets;
}

INSTANTIATE_TEST_SUITE_P(, CpuKernels, testing::ValuesIn(present_targets()),
                         [](const auto& target) { return std::string(hwy::TargetName(target.param)); });

TEST(CpuThreads, ResultsDoNotDependOnTheirNumber) {
  Net net;
  ValueId x = net.unary(UnaryKind::silu, net.conv(net.input({1, 3, 50, 46}), 27, 3, 2));
  x = net.binary(BinaryKind::add, x, net.conv(x, 27, 3, 1, 27));
  x = net.unary(UnaryKind::silu, net.conv(net.conv(x, 20, 3, 4), 301));
  net.output(net.add(ops::Softmax{2}, {net.dense(net.reshape(x, {1, 301, 42}), 75)}));
  const std::shared_ptr<Device> device = cpu::make_device();
  const auto executable =
      std::make_shared<const Executable>(write_blob(compile(net, device->target())), device);
  const auto run = [&](int threads) {
    return std::string(executable->create_request()->run(net.data, {}, {threads})[0].bytes());
  };

  const std::string serial = run(1);
  EXPECT_TRUE(run(0) == serial);
  std::vector<std::jthread> streams;
  for (int stream = 0; stream < 3; ++stream) {
    streams.emplace_back([&] {
      for (int turn = 0; turn < 3; ++turn) EXPECT_TRUE(run(0) == serial);
    });
  }
}

}  // namespace
}  // namespace sluice::test
