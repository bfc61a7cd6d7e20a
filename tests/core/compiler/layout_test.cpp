#include <algorithm>

#include "core/compiler/compile.hpp"
#include "devices/registry.hpp"
#include "tests/support/net.hpp"

// Concats in place, reorders and permutes: each case checks the result and the program that gave it.

namespace sluice::test {
namespace {

using ops::BinaryKind;
using ops::UnaryKind;

const std::shared_ptr<Device>& cpu() {
  static const std::shared_ptr<Device> device = open_device("cpu");
  return device;
}

void expect_moves(const Net& net, int expected, const std::shared_ptr<Device>& device = cpu()) {
  EXPECT_TRUE(matches_reference(net, device));
  EXPECT_EQ(moves(program_of(net, *device)), expected);
}

ValueId computed(Net& net, const Shape& shape) { return net.unary(UnaryKind::tanh, net.input(shape)); }

struct Cascade {
  std::string device;
  std::array<int64_t, 3> widths;
  int depth;
  bool shared;  // each inner result also feeds an op whose result is an output
};

class CascadedConcats : public testing::TestWithParam<Cascade> {};

TEST_P(CascadedConcats, CostNoCopy) {
  const Cascade& cascade = GetParam();
  Net net;
  // On a fixed-point device the inputs have unequal scales, and the parts must still agree on one.
  CompileOptions options;
  Example& example = options.scaling.examples.emplace_back();
  const auto part = [&](int index) {
    const float peak = std::array{1.0F, 0.3F, 5.0F, 2.0F}.at(index % 4);
    options.scaling.factors.push_back(16384 / peak);
    const ValueId input = net.input(net.noise({1, 5}, peak));
    example.push_back(net.data.back().to_floats());
    return net.dense(input, cascade.widths.at(index % 3));
  };
  ValueId joined = net.concat({part(0), part(1)}, 1);
  for (int level = 0; level < cascade.depth; ++level) {
    if (cascade.shared) net.output(net.unary(UnaryKind::sigmoid, joined));
    const int64_t width = net.type(joined).count();
    // Unsqueezed on even levels, regrouped on odd ones.
    const Shape between = level % 2 == 0 ? Shape{1, 1, width} : Shape{width / 2, 2};
    const ValueId inner = net.reshape(net.reshape(joined, {width}), between);
    const ValueId fresh = part(level + 2);
    const ValueId other = net.reshape(
        fresh, level % 2 == 0 ? Shape{1, 1, net.type(fresh).count()} : Shape{net.type(fresh).count() / 2, 2});
    joined = level % 2 == 0 ? net.concat({other, inner}, 2) : net.concat({inner, other}, 0);
  }
  net.output(joined);
  const std::shared_ptr<Device> device = open_device(cascade.device);
  EXPECT_TRUE(matches_reference(net, device, options, device->target().quantises ? 2e-3 : 2e-5));
  const Program program = program_of(net, *device, options);
  EXPECT_EQ(moves(program), 0);
  EXPECT_EQ(count(program, "requantize"), 0);
  EXPECT_EQ(count(program, "affine"), device->target().quantises ? cascade.depth + 2 : 0);
}

std::vector<Cascade> cascades() {
  std::vector<Cascade> all;
  for (const char* device : {"cpu", "reference", "lowpower"}) {
    for (const auto& widths : {std::array<int64_t, 3>{8, 16, 128}, {128, 10, 34}, {66, 126, 8}}) {
      for (const int depth : {1, 2, 9})
        all.insert(all.end(), {{device, widths, depth, false}, {device, widths, depth, true}});
    }
  }
  return all;
}

INSTANTIATE_TEST_SUITE_P(, CascadedConcats, testing::ValuesIn(cascades()), [](const auto& tested) {
  const Cascade& c = tested.param;
  return c.device + "_" + std::to_string(c.widths[0]) + "_depth" + std::to_string(c.depth) +
         (c.shared ? "_shared" : "");
});

TEST(Alias, ADetectorHeadIsWrittenStraightIntoItsOutput) {
  Net net;
  ValueId features = net.conv(net.input({1, 3, 16, 16}), 12, 3);
  Values levels;
  for (int level = 0; level < 3; ++level) {
    features = net.conv(features, 12, 3, 2);
    const ValueId head = net.concat({net.conv(features, 4), net.conv(features, 1), net.conv(features, 9)}, 1);
    levels.push_back(net.reshape(head, {1, 14, net.type(head).count() / 14}));
  }
  net.output(net.transpose(net.concat(levels, 2), {0, 2, 1}));
  expect_moves(net, 0);
}

TEST(Alias, ARepeatedOperandIsCopiedOnce) {
  Net net;
  const ValueId x = computed(net, {2, 9});
  net.output(net.concat({x, x}, 1));
  expect_moves(net, 1);
}

TEST(Alias, ASecondConcatCopies) {
  Net net;
  const ValueId x = computed(net, {2, 9});
  net.output(net.concat({x, computed(net, {2, 3})}, 1));
  net.output(net.concat({computed(net, {4, 9}), x}, 0));
  expect_moves(net, 1);
}

TEST(Alias, InputsAndConstantsAreCopied) {
  Net net;
  net.output(net.concat({net.input({1, 4}), computed(net, {1, 4}), net.weights({1, 4})}, 1));
  expect_moves(net, 2);
}

TEST(Alias, AReshapeCannotSpanTheGapsOfAnOuterConcat) {
  Net net;
  const ValueId inner = net.concat({computed(net, {2, 3}), computed(net, {2, 3})}, 1);
  net.output(net.concat({net.reshape(inner, {3, 4}), computed(net, {3, 2})}, 1));
  expect_moves(net, 1);
}

TEST(Alias, AnOutputNeverLiesInTheCallersMemory) {
  Net net;
  net.output(net.reshape(net.input({2, 3}), {6}));
  net.output(net.weights({2}));
  expect_moves(net, 1);
}

TEST(Alias, SplitsAreViews) {
  Net net;
  const ValueId x = net.conv(net.input({1, 3, 5, 5}), 24);
  const ValueId joined = net.concat(
      {net.conv(net.slice(x, 1, 0, 12), 7, 3), net.conv(net.slice(x, 1, 12, 12), 12, 3, 1, 12)}, 1);
  net.output(net.transpose(joined, {0, 2, 3, 1}));
  expect_moves(net, 0);
}

TEST(Alias, CanBeSwitchedOff) {
  Net net;
  net.output(net.concat({computed(net, {3}), computed(net, {4})}, 0));
  const CompileOptions options{.disabled_passes = {"alias"}};
  EXPECT_TRUE(matches_reference(net, cpu(), options));
  EXPECT_EQ(moves(program_of(net, *cpu(), options)), 2);
}

class Reorders : public testing::TestWithParam<int64_t> {};

TEST_P(Reorders, AConvolutionalNetworkHasThemOnlyAtItsEnds) {
  Net net;
  const int64_t channels = GetParam();
  ValueId x = net.conv(net.input({1, channels, 9, 9}), 17, 3);
  x = net.binary(BinaryKind::add, x, net.conv(net.conv(x, 17, 3, 1, 17), 17));
  net.output(net.conv(net.concat({x, net.conv(x, 5)}, 1), 6, 3, 2));
  const bool first_layer = channels <= 4;
  expect_moves(net, first_layer ? 1 : 2);
  const Program program = program_of(net, *cpu());
  EXPECT_EQ(program.commands.front().kind, first_layer ? CommandKind::compute : CommandKind::reorder);
  EXPECT_EQ(program.commands.back().kind, CommandKind::reorder);
}

TEST_P(Reorders, AreSharedBetweenConsumers) {
  Net net;
  const ValueId x = net.conv(net.input({1, 3, 5, 6}), GetParam() + 1);
  // The CPU has only plain-layout kernels for these.
  for (const UnaryKind kind : {UnaryKind::sin, UnaryKind::atan, UnaryKind::cosh})
    net.output(net.unary(kind, x));
  expect_moves(net, 1);
}

TEST_P(Reorders, OfConstantsHappenAtCompileTime) {
  Net net;
  const Shape shape{1, GetParam() + 1, 5, 6};
  const ValueId x =
      net.binary(BinaryKind::add, net.conv(net.input({1, 3, 5, 6}), shape[1]), net.weights(shape));
  net.output(net.transpose(x, {0, 2, 3, 1}));
  expect_moves(net, 0);
  EXPECT_EQ(program_of(net, *cpu()).commands.at(0).inputs.at(3).strides()[1], 1);
}

TEST_P(Reorders, AnIndifferentKernelWritesWhatItsConsumerWants) {
  Net net;
  net.output(net.transpose(net.conv(computed(net, {1, GetParam(), 5, 6}), 8), {0, 2, 3, 1}));
  expect_moves(net, 0);
}

INSTANTIATE_TEST_SUITE_P(Channels, Reorders, testing::Values(1, 3, 8, 21));

TEST(Layouts, AttentionMovesNoData) {
  Net net;
  const ValueId tokens = net.input({1, 7, 24});
  const auto heads = [&](const Ints& order) {
    return net.transpose(net.reshape(net.dense(tokens, 24), {1, 7, 3, 8}), order);
  };
  const ValueId scores =
      net.add(ops::Softmax{3}, {net.add(ops::MatMul{}, {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})})});
  const ValueId mixed = net.add(ops::MatMul{}, {scores, heads({0, 2, 1, 3})});
  net.output(net.dense(net.reshape(net.transpose(mixed, {0, 2, 1, 3}), {1, 7, 24}), 24));
  expect_moves(net, 0);
}

class Permutes : public testing::TestWithParam<size_t> {};

TEST_P(Permutes, MoveDataExactlyWhenAxesOverSizeOneChangeOrder) {
  const size_t rank = GetParam();
  const std::shared_ptr<Device> reference = open_device("reference");
  Ints order = plain_order(rank);
  do {
    // All patterns of unit axes go in one graph, which keeps the test quick.
    Net net;
    int expected = 0;
    for (unsigned units = 0; units < 1U << rank; ++units) {
      Shape shape;
      for (size_t axis = 0; axis < rank; ++axis)
        shape.push_back((units >> axis & 1U) != 0 ? 1 : 2 + axis % 2);
      Ints kept = order;
      std::erase_if(kept, [&](int64_t axis) { return shape[axis] == 1; });
      const bool moves_data = !std::is_sorted(kept.begin(), kept.end());
      expected += moves_data ? 1 : 0;
      net.output(net.transpose(computed(net, shape), order));
    }
    // The reference device's kernels write the plain layout only, so nothing can absorb a real permute.
    const Program program = program_of(net, *reference);
    ASSERT_EQ(count(program, CommandKind::reorder), expected) << to_string(order);
    ASSERT_EQ(count(program, CommandKind::copy), 0) << to_string(order);
    ASSERT_TRUE(matches_reference(net, rank % 2 == 0 || order[0] % 2 == 0 ? cpu() : reference));
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST_P(Permutes, ChainsMergeAndCancel) {
  const size_t rank = GetParam();
  for (unsigned seed = 0; seed < 10; ++seed) {
    Net net(seed);
    Shape shape;
    for (size_t axis = 0; axis < rank; ++axis) shape.push_back(net.pick(1, 3));
    ValueId x = computed(net, shape);
    Ints total = plain_order(rank);
    for (int link = 0; link < 4; ++link) {
      Ints order = net.permutation(rank);
      x = net.transpose(x, order);
      for (int64_t& axis : order) axis = total[axis];
      total = order;
    }
    Net cancelled = net;
    net.output(x);
    EXPECT_LE(optimise(net, cpu()->target()).nodes().size(), 2U);
    EXPECT_TRUE(matches_reference(net, cpu()));

    Ints back(rank);
    for (size_t axis = 0; axis < rank; ++axis) back[total[axis]] = static_cast<int64_t>(axis);
    cancelled.output(cancelled.transpose(x, back));
    EXPECT_EQ(optimise(cancelled, cpu()->target()).nodes().size(), 1U);
  }
}

INSTANTIATE_TEST_SUITE_P(Rank, Permutes, testing::Values(1, 2, 3, 4, 5));

}  // namespace
}  // namespace sluice::test
