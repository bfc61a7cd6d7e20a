#include <thread>

#include "core/compiler/compile.hpp"
#include "core/graph/ops/ordering.hpp"
#include "core/graph/ops/warp.hpp"
#include "core/program/blob.hpp"
#include "core/runtime/executable.hpp"
#include "core/runtime/verify.hpp"
#include "tests/devices/cpu/kernel_cases.hpp"

namespace sluice::test {
namespace {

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

void transpose_case(Net& net) {
  const ValueId x = net.input({net.pick(1, 2), net.pick(4, 70), net.pick(4, 70)});
  net.output(net.transpose(net.one_in(2) ? x : net.unary(UnaryKind::tanh, x), {0, 2, 1}));
  net.output(net.transpose(x, {0, 2, 1}));
}

void extremes_case(Net& net) {
  const ValueId x =
      strided_input(net, {net.pick(1, 3), net.pick(2, 40), net.pick(1, net.one_in(4) ? 900 : 20)});
  net.output(net.add(ops::Reduce{net.one_of({ops::ReduceKind::min, ops::ReduceKind::max}), {0, 1, 2}}, {x}));
}

void bilinear_case(Net& net) {
  const ops::GridSample op{ops::GridFilter::linear,
                           net.one_of({ops::GridPadding::border, ops::GridPadding::zeros}), net.one_in(2),
                           net.one_in(4)};
  const Shape shape{net.pick(1, 3), net.pick(1, 70), net.pick(1, 9), net.pick(1, 9)};
  const ValueId data = strided_input(net, shape);
  guarded_output(net, net.add(op, {data, strided_input(net, {shape[0], net.pick(1, 5), net.pick(1, 9), 2})}),
                 1);
}

/// A convolution or a pool with three spatial axes.
void volume_case(Net& net) {
  const int64_t groups = net.pick(1, 2);
  Shape shape{net.pick(1, 2), groups * net.pick(1, 9)};
  ops::Window window;
  const int64_t flat = net.pick(0, 2);  // 1 leaves the depth alone, and 2 the other axes
  for (int axis = 0; axis < 3; ++axis) {
    const bool is_flat = flat == (axis == 0 ? 1 : 2);
    const int64_t size = window.size.emplace_back(is_flat ? 1 : net.pick(2, 3));
    window.strides.push_back(is_flat ? 1 : net.pick(1, 2));
    window.dilations.push_back(net.pick(1, 2));
    window.pad_before.push_back(net.pick(0, size - 1));
    window.pad_after.push_back(net.pick(0, size - 1));
    shape.push_back(net.pick(5, 8));
  }
  const int64_t filters = groups * net.pick(2, 20);  // with one in a group, it might be depthwise
  const ValueId y = random_epilogue(net, net.conv(strided_input(net, shape), filters, window, groups));
  const ops::Pool pool{
      net.one_of({ops::PoolKind::max, ops::PoolKind::average, ops::PoolKind::average_padded}),
      {{2, net.pick(1, 2), 2}, {net.pick(1, 2), 1, 2}, {1, 1, 1}, {1, 0, 1}, {net.pick(0, 1), 0, 0}},
      {0, 0, 0}};
  net.output(net.shape(y)[3] > 1 ? net.add(pool, {y}) : y);
}

void top_k_case(Net& net) {
  const Shape shape{net.pick(1, 3), net.pick(1, 150), net.pick(1, 5)};
  // Whole numbers, so that many are equal.
  const ValueId x =
      net.unary(UnaryKind::round, net.binary(BinaryKind::mul, strided_input(net, shape), net.number(20)));
  for (const ValueId result : net.add_node(ops::TopK{1, net.pick(1, shape[1]), net.one_in(2)}, {x}))
    net.output(result);
}

TEST_P(CpuKernels, TopK) { check_random_cases("top-k", top_k_case, 30); }
TEST_P(CpuKernels, Transposing) { check_random_cases("copy", transpose_case, 20); }
TEST_P(CpuKernels, Extremes) { check_random_cases("extremes", extremes_case, 30); }
TEST_P(CpuKernels, Gathers) { check_random_cases("gather", gather_case); }
TEST_P(CpuKernels, GridSamples) { check_random_cases("grid-sample", bilinear_case); }
TEST_P(CpuKernels, Volumes) { check_random_cases("conv", volume_case, 30); }
TEST_P(CpuKernels, Convolution) { check_random_cases("conv", conv_case); }
TEST_P(CpuKernels, Winograd) { check_random_cases("winograd", winograd_case, 5); }
TEST_P(CpuKernels, DeepProducts) { check_random_cases("matmul", deep_case, 8); }
TEST_P(CpuKernels, Interleaving) { check_random_cases("copy", interleave_case); }
TEST_P(CpuKernels, Depthwise) { check_random_cases("depthwise", depthwise_case); }
TEST_P(CpuKernels, MatMul) { check_random_cases("matmul", matmul_case); }
TEST_P(CpuKernels, PoolsAndResizes) { check_random_cases("separable", separable_case); }
TEST_P(CpuKernels, MatVec) { check_random_cases("matvec", matvec_case, 12); }
TEST_P(CpuKernels, CachedAttention) { check_random_cases("cached-attention", cached_attention_case, 8); }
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
