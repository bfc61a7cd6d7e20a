#include <gmock/gmock.h>
#include <hwy/targets.h>

#include "core/compiler/compile.hpp"
#include "core/graph/interpret.hpp"
#include "core/graph/ops/fixed.hpp"
#include "core/program/blob.hpp"
#include "core/runtime/counters.hpp"
#include "core/runtime/stream_state.hpp"
#include "core/runtime/verify.hpp"
#include "devices/lowpower/passes/constants.hpp"
#include "devices/registry.hpp"
#include "tests/devices/cases.hpp"

namespace sluice::test {
namespace {

using ops::BinaryKind;
using ops::Cell;
using ops::UnaryKind;
using testing::HasSubstr;

const std::shared_ptr<Device>& lowpower() {
  static const std::shared_ptr<Device> device = open_device("lowpower");
  return device;
}

std::unique_ptr<Request> request_for(const CompiledModel& model) {
  return std::make_shared<const Executable>(write_blob(model), lowpower())->create_request();
}

/// Takes its ranges from the net's own data, which is quicker than from generated signals.
CompileOptions fitted_to(const Net& net) {
  CompileOptions options;
  Example& example = options.scaling.examples.emplace_back();
  for (const Tensor& input : net.data) example.push_back(input.to_floats());
  return options;
}

Tensor times(const Tensor& tensor, float factor) {
  std::vector<float> values = tensor.to_floats();
  for (float& value : values) value *= factor;
  return Tensor::floats(tensor.shape(), values);
}

/// Every instruction set must give the bits that the ops' own evaluation does, and count alike.
void expect_exact(const Graph& converted, Tensors inputs) {
  const std::vector<Tensor> expected = interpret(converted, inputs);
  const auto request =
      request_for(compile(converted, lowpower()->target(), {.disabled_passes = {"fixed-point"}}));
  std::vector<std::pair<uint64_t, uint64_t>> counts;
  for (const int64_t set : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(set);
    Counters counters;
    const Tensors actual = request->run(inputs, {}, {.counters = &counters});
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(actual[i].bytes() == expected[i].bytes())
          << "output " << i << " with " << hwy::TargetName(set);
    counts.emplace_back(counters["saturations"], counters["cell-saturations"]);
  }
  hwy::SetSupportedTargetsForTest(0);
  EXPECT_THAT(counts, testing::Each(counts[0]));
}

/// Odd seeds have 8-bit weights. Some cases hold ops that are the helper's; at least a third must not.
void check_cases(std::string_view kernel, void (*build)(Net&), unsigned cases) {
  const Target& target = lowpower()->target();
  unsigned whole = 0;
  for (unsigned seed = 0; seed < cases; ++seed) {
    SCOPED_TRACE(seed);
    Net net(seed);
    build(net);
    CompileOptions options = fitted_to(net);
    options.precision = seed % 2 == 0 ? Precision::as_file : Precision::int8;
    Graph converted = optimise(net, target, options);
    CompiledModel model;
    converted = target.passes.model.front().run(converted, options, model);
    ASSERT_THAT(model.fixed_point->notes, testing::Not(testing::Contains(HasSubstr("whole model"))));
    const std::vector<Tensor> expected = interpret(net, net.data);
    const std::vector<Tensor> actual = interpret(converted, net.data);
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_LT(relative_error(actual[i], expected[i]), seed % 2 == 0 ? 0.005 : 0.04);
    if (!model.refusals.empty()) continue;
    whole +=
        count(program_of(converted, *lowpower(), {.disabled_passes = {"fixed-point"}}), kernel) > 0 ? 1 : 0;
    expect_exact(converted, net.data);
    for (Tensor& input : net.data) input = times(input, 40);
    expect_exact(converted, net.data);
  }
  EXPECT_GE(whole, cases / 3);
}

void deep_case(Net& net) {
  const ValueId first = net.dense(strided_input(net, {net.pick(1, 7), net.pick(250, 700)}), net.pick(1, 70));
  net.output(net.dense(net.unary(UnaryKind::clip, first, net.one_in(2) ? 0 : -INFINITY, INFINITY), 9));
}

void recurrent_case(Net& net) {
  static int turn = 0;
  const auto cell = static_cast<Cell>(turn++ / 2 % 4);
  const int64_t hidden = net.pick(1, 70);
  const int64_t batch = net.pick(1, 2);
  const int64_t width = gate_count(cell) * hidden;
  Values operands{net.dense(net.input({net.pick(1, 4), batch, 5}), width), net.weights({hidden, width}, 0.3F),
                  strided_input(net, {batch, hidden})};
  if (cell == Cell::lstm) operands.push_back(net.input({batch, hidden}));
  if (cell == Cell::gru_linear_first) operands.push_back(net.weights({hidden}));
  for (const ValueId result : net.add_node(ops::Recurrent{cell, net.one_in(2)}, operands)) net.output(result);
}

/// The magnitudes of a linear transform, as of an STFT, through one more layer.
ValueId spectrum_of(Net& net, ValueId signal, int64_t bins) {
  const ValueId both = net.dense(signal, 2 * bins);
  const auto square = [&](int64_t first) {
    const ValueId part = net.slice(both, 1, first, bins);
    return net.binary(BinaryKind::mul, part, part);
  };
  return net.unary(UnaryKind::sqrt, net.binary(BinaryKind::add, square(0), square(bins)));
}

void spectrum_case(Net& net) {
  const ValueId magnitudes =
      spectrum_of(net, net.input(net.noise({net.pick(1, 3), net.pick(9, 40)}, 0.3F)), net.pick(3, 150));
  net.output(net.one_in(2) ? magnitudes : net.dense(magnitudes, 7));
}

void binary_case(Net& net) {
  const Shape shape{net.pick(1, 4), net.pick(2, 30)};
  const ValueId a = strided_input(net, shape);
  const ValueId b = net.input(net.noise(with_unit_axes(net, shape), net.one_of({0.1F, 1.0F, 9.0F})));
  using enum BinaryKind;
  for (const BinaryKind kind : {add, sub, mul, min, max, prelu}) net.output(net.binary(kind, a, b));
  net.output(net.binary(div, a, net.number(-3)));
  net.output(net.unary(UnaryKind::leaky_relu, a, 0.1F));
  net.output(net.unary(UnaryKind::clip, a, -0.25F, 0.5F));
}

void pool_case(Net& net) {
  Shape shape{net.pick(1, 2), net.pick(1, 9)};
  const ops::Window window = random_window(net, shape, 12, true);
  const ValueId x = strided_input(net, shape);
  using enum ops::PoolKind;
  for (const ops::PoolKind kind : {max, average, average_padded})
    net.output(net.add(ops::Pool{kind, window, Ints(window.size.size(), 0)}, {x}));
  const Ints axes = net.one_of<Ints>({{0}, {1}, {2}, {0, 2}, {1, 2}});
  for (const ops::ReduceKind kind : {ops::ReduceKind::sum, ops::ReduceKind::mean, ops::ReduceKind::max})
    net.output(net.add(ops::Reduce{kind, axes}, {x}));
}

TEST(LowPower, Convolutions) { check_cases("affine", conv_case, 12); }
TEST(LowPower, Depthwise) { check_cases("depthwise", depthwise_case, 9); }
TEST(LowPower, ProductsOfSeveralSpans) { check_cases("raise", deep_case, 4); }
TEST(LowPower, RecurrentLayers) { check_cases("recurrent", recurrent_case, 8); }
TEST(LowPower, Spectra) { check_cases("magnitude", spectrum_case, 6); }
TEST(LowPower, Elementwise) { check_cases("elementwise", binary_case, 4); }
TEST(LowPower, Pools) { check_cases("pool", pool_case, 6); }
TEST(LowPower, Pads) { check_cases("shuffle", pad_case, 6); }

TEST(LowPower, TheWorstDataCannotOverflowASum) {
  constexpr int64_t kDepth = 1000;
  Net net;
  const Tensor weights = net.noise({kDepth, 1});
  const Tensor worst({Element::f32, {2, kDepth}});
  for (int64_t i = 0; i < 2 * kDepth; ++i)
    worst.as<float>()[i] = (weights.as<float>()[i % kDepth] < 0) == (i < kDepth) ? -1 : 1;
  net.output(net.add(ops::MatMul{}, {net.input(worst), net.add_constant(weights)}));
  CompileOptions options = fitted_to(net);
  options.scaling.factors = {32768};
  ASSERT_EQ(count(program_of(net, *lowpower(), options), "affine"), 1);
  EXPECT_TRUE(matches_reference(net, lowpower(), options, 1e-3));
}

TEST(LowPower, AQuietSpectrumIsAsExactAsALoudOne) {
  Net net;
  const ValueId magnitudes = spectrum_of(net, net.input(net.noise({1, 64}, 1e-3F)), 32);
  net.output(net.unary(UnaryKind::clip, net.dense(magnitudes, 16), -0.01F, 0.01F));
  ASSERT_EQ(count(program_of(net, *lowpower()), "magnitude"), 1);
  EXPECT_TRUE(matches_reference(net, lowpower(), {}, 3e-3));
}

TEST(LowPower, TablesAreWithinTheErrorThatTheyState) {
  for (const UnaryKind kind : {UnaryKind::sigmoid, UnaryKind::gelu, UnaryKind::sin}) {
    constexpr double kDataScale = 4096;
    const double scale = kind == UnaryKind::gelu ? 4000 : 32000;
    const lowpower::Table table = lowpower::fit_table({kind}, kDataScale, scale).value();
    EXPECT_LE(table.op.segments.size(), 128);
    double worst = 0;
    uint64_t saturations = 0;
    for (int level = INT16_MIN; level <= INT16_MAX; ++level) {
      const double x = level / kDataScale;
      const double y = kind == UnaryKind::sin    ? std::sin(x)
                       : kind == UnaryKind::gelu ? x * (1 + std::erf(x / std::sqrt(2))) / 2
                                                 : 1 / (1 + std::exp(-x));
      worst = std::max(worst, std::abs(table.op(static_cast<int16_t>(level), saturations) - y * scale));
    }
    EXPECT_LE(worst / 32768, table.error);
    EXPECT_EQ(saturations, 0);
  }
  EXPECT_FALSE(lowpower::fit_table({UnaryKind::sin}, 100, 32000));
}

TEST(LowPower, GatesAndMagnitudesAreWithinTheErrorThatTheManualStates) {
  double sigmoid = 0;
  double tanh = 0;
  for (int64_t z = -70'000; z <= 70'000; z += 7) {
    const double x = static_cast<double>(z) / fixed::kGateScale;
    sigmoid =
        std::max(sigmoid, std::abs(static_cast<double>(fixed::gate_sigmoid(fixed::gate_table(), z)) / 32768 -
                                   1 / (1 + std::exp(-x))));
    tanh = std::max(
        tanh, std::abs(static_cast<double>(fixed::gate_tanh(fixed::gate_table(), z)) / 32768 - std::tanh(x)));
  }
  EXPECT_LT(sigmoid, 1e-4);
  EXPECT_LT(tanh, 2e-4);
  for (int a = -INT16_MAX; a <= INT16_MAX; a += 31) {
    for (const int b : {0, 1, a, 1000 - a / 2, INT16_MAX})
      ASSERT_EQ(fixed::magnitude(a, b), std::lround(std::hypot(a, b)));
  }
}

TEST(LowPower, SaturationsAreCountedButAReluOrASigmoidHasNone) {
  Net net;
  const std::vector<float> values{0.5F, 1, -1, 1.5F, -70, NAN};
  const ValueId x = net.input(Tensor::floats({1, 6}, values));
  const ValueId wide = net.add_constant(times(net.noise({6, 9}), 40));
  net.output(net.unary(UnaryKind::sigmoid, net.add(ops::MatMul{}, {x, wide})));
  net.output(net.unary(UnaryKind::clip, x, 0, INFINITY));
  const auto request = request_for(compile(net, lowpower()->target()));
  Counters counters;
  request->run(net.data, {}, {.counters = &counters});
  request->run(net.data, {}, {.counters = &counters});
  EXPECT_EQ(counters["saturations"], 2 * 3);
}

TEST(LowPower, AStateIsCarriedAsIntegers) {
  constexpr int64_t kHidden = 20;
  Net net;
  const ValueId x = net.input({1, 1, 4});
  const ValueId given = net.binary(BinaryKind::add, net.dense(x, 4 * kHidden), net.weights({4 * kHidden}));
  const ValueId state = net.input(Tensor({Element::f32, {2, kHidden}}));
  const Values results =
      net.add_node(ops::Recurrent{Cell::lstm}, {given, net.weights({kHidden, 4 * kHidden}, 0.3F),
                                                net.slice(state, 0, 0, 1), net.slice(state, 0, 1, 1)});
  net.output(net.dense(results[0], 9));
  net.output(net.concat({net.reshape(results[0], {1, kHidden}), results[1]}, 0));
  const CompiledModel model = compile(net, lowpower()->target(), {}, {.state = {{1, 1}}});
  EXPECT_EQ(model.inputs[1].type.element, Element::i16);
  const Program& program = model.partitions.at(0).program.value();
  EXPECT_EQ(moves(program) + count(program, "requantize"), 0);

  const auto request = request_for(model);
  StreamState stream;
  for (int step = 0; step < 100; ++step) {
    net.data[0] = net.noise({1, 1, 4});
    const std::vector<Tensor> expected = interpret(net, net.data);
    net.data[1] = expected[1];
    ASSERT_LT(relative_error(request->run(net.data, {}, {.state = &stream})[0], expected[0]), 0.02) << step;
  }
}

TEST(LowPower, InputsOfAConcatWithUnequalScalesAreRequantisedIntoIt) {
  Net net;
  net.output(net.concat({net.input({1, 7}), net.input(net.noise({1, 10}, 30)), net.input({1, 3})}, 1));
  net.output(net.dense(net.outputs()[0].value, 5));
  const CompileOptions options{.scaling = {{32768, 1000, 1000}}};
  const Program program = program_of(net, *lowpower(), options);
  EXPECT_EQ(count(program, "requantize"), 1);
  EXPECT_TRUE(matches_reference(net, lowpower(), options, 1e-3));
}

TEST(LowPower, WhatNeedsMoreThanSixteenBitsGoesToTheHelperWithTheReason) {
  Net net;
  const ValueId bands = net.dense(net.input({1, 32}), 16);
  net.set_label("log");
  const ValueId logarithms =
      net.unary(UnaryKind::log,
                net.binary(BinaryKind::add, net.binary(BinaryKind::mul, bands, bands), net.number(1e-6)));
  net.output(net.add(ops::Softmax{1}, {net.dense(net.dense(logarithms, 200), 4)}));
  const CompiledModel model = compile(net, lowpower()->target());
  EXPECT_THAT(model.refusals, testing::Contains(testing::Field(&Refusal::reason, HasSubstr("logarithm"))));
  EXPECT_THAT(model.refusals.back().reason, HasSubstr("no integer kernel for this Softmax"));
  EXPECT_GT(model.fixed_point->integer_share, 0.8);
  EXPECT_TRUE(matches_reference(net, lowpower(), {}, 0.02));
}

}  // namespace
}  // namespace sluice::test
