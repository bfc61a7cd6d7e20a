#include <numbers>

#include "core/compiler/compile.hpp"
#include "core/graph/interpret.hpp"
#include "core/graph/ops/conv_transpose.hpp"
#include "core/graph/ops/quantize.hpp"
#include "core/runtime/verify.hpp"
#include "devices/registry.hpp"
#include "tests/core/compiler/random_net.hpp"

namespace sluice::test {
namespace {

using enum ops::BinaryKind;
using ops::UnaryKind;

/// The ops left after the passes, which must not have changed the result.
std::string optimised_ops(const Net& net, double tolerance = 2e-5) {
  const std::shared_ptr<Device> cpu = open_device("cpu");
  EXPECT_TRUE(matches_reference(net, cpu, {}, tolerance));
  std::string names;
  const Graph graph = optimise(net, cpu->target());
  for (const Node& node : graph.nodes()) names += (names.empty() ? "" : " ") + std::string(node.op.name());
  return names;
}

/// The ops left of a function of one input.
std::string ops_of(const std::function<ValueId(Net&, ValueId)>& build) {
  Net net;
  net.output(build(net, net.input(net.noise({1, 6, 4, 8}, 4))));
  return optimised_ops(net);
}

TEST(Passes, DropWhatDoesNothing) {
  EXPECT_EQ(ops_of([](Net& n, ValueId x) {
              x = n.reshape(n.reshape(n.binary(add, n.number(0), x), {192}), {1, 6, 4, 8});
              x = n.slice(n.slice(n.concat({x}, 1), 3, 7, 8, -1), 3, 7, 8, -1);
              return n.unary(UnaryKind::abs, n.add(ops::Cast{Element::f32}, {n.binary(div, x, n.number(1))}));
            }),
            "Unary");
}

TEST(Passes, MergeDuplicates) {
  EXPECT_EQ(ops_of([](Net& n, ValueId x) {
              return n.binary(add, n.binary(mul, x, n.number(3)), n.binary(mul, x, n.number(3)));
            }),
            "Binary Binary");
  EXPECT_EQ(ops_of([](Net& n, ValueId x) {
              return n.binary(add, n.binary(mul, x, n.number(3)), n.binary(mul, x, n.number(4)));
            }),
            "Binary Binary Binary");
}

ValueId relu6_of_shifted(Net& n, ValueId x) {
  return n.unary(UnaryKind::clip, n.binary(add, x, n.number(3)), 0, 6);
}

ValueId one_plus_erf(Net& n, ValueId x, double divisor) {
  return n.binary(add, n.unary(UnaryKind::erf, n.binary(div, x, n.number(divisor))), n.number(1));
}

TEST(Passes, RecogniseSpelledOutActivations) {
  constexpr double kRoot = std::numbers::sqrt2;
  EXPECT_EQ(ops_of([](Net& n, ValueId x) { return n.binary(mul, n.unary(UnaryKind::sigmoid, x), x); }),
            "Unary");
  EXPECT_EQ(ops_of([](Net& n, ValueId x) {
              return n.binary(mul, x, n.unary(UnaryKind::hard_sigmoid, x, 0.2F, 0.5F));
            }),
            "Unary");
  EXPECT_EQ(ops_of([](Net& n, ValueId x) {
              return n.binary(div, n.binary(mul, x, relu6_of_shifted(n, x)), n.number(6));
            }),
            "Unary");
  EXPECT_EQ(ops_of([](Net& n, ValueId x) {
              return n.binary(mul, x, n.binary(div, relu6_of_shifted(n, x), n.number(6)));
            }),
            "Unary");
  EXPECT_EQ(ops_of([](Net& n, ValueId x) {
              return n.binary(mul, n.binary(mul, x, one_plus_erf(n, x, kRoot)), n.number(0.5));
            }),
            "Unary");
  EXPECT_EQ(ops_of([](Net& n, ValueId x) {
              return n.binary(mul, n.binary(mul, x, n.number(0.5)), one_plus_erf(n, x, kRoot));
            }),
            "Unary");
  EXPECT_EQ(ops_of([](Net& n, ValueId x) { return n.binary(mul, x, one_plus_erf(n, x, 1.5)); }),
            "Binary Unary Binary Binary");
}

TEST(Passes, RecogniseLayerNorm) {
  const auto normalised = [](const Ints& axes) {
    return ops_of([&](Net& n, ValueId x) {
      const auto mean = [&](ValueId of) { return n.add(ops::Reduce{ops::ReduceKind::mean, axes}, {of}); };
      const ValueId centred = n.binary(sub, x, mean(x));
      const ValueId variance = n.binary(add, mean(n.binary(pow, centred, n.number(2))), n.number(1e-2));
      const ValueId unit = n.binary(div, centred, n.unary(UnaryKind::sqrt, variance));
      return n.binary(add, n.binary(mul, unit, n.weights({8})), n.weights({8}));
    });
  };
  EXPECT_EQ(normalised({3}), "Normalize");
  EXPECT_EQ(normalised({1}).find("Normalize"), std::string::npos);
}

TEST(Passes, FoldBatchNormPadsAndInputScalesIntoWeights) {
  const ops::Window unpadded{{3, 3}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};
  Net net;
  ValueId x =
      net.binary(div, net.binary(sub, net.input({1, 6, 7, 7}), net.weights({6, 1, 1})), net.number(3));
  x = net.add(ops::Pad{{0, 0, 1, 0}, {0, 0, 2, 1}}, {net.conv(x, 4, unpadded, 2), net.number(0)});
  net.output(net.binary(add, net.binary(mul, net.conv(x, 5, unpadded), net.weights({1, 5, 1, 1})),
                        net.weights({5, 1, 1})));
  EXPECT_EQ(optimised_ops(net), "Conv Conv");
  const Graph graph = optimise(net, open_device("cpu")->target());
  for (const Node& node : graph.nodes()) EXPECT_TRUE(node.op.as<ops::Conv>()->epilogue.empty());
}

TEST(Passes, AShiftDoesNotCrossZeroPadding) {
  EXPECT_EQ(ops_of([](Net& n, ValueId x) { return n.conv(n.binary(sub, x, n.number(0.5)), 4, 3); }),
            "Binary Conv");
}

TEST(Passes, FoldSpaceToDepthIntoItsConvolution) {
  EXPECT_EQ(ops_of([](Net& n, ValueId x) {
              const auto phase = [&](int64_t row, int64_t column) {
                return n.slice(n.slice(x, 2, row, 2, 2), 3, column, 4, 2);
              };
              return n.conv(n.concat({phase(0, 0), phase(1, 0), phase(0, 1), phase(1, 1)}, 1), 7, 3);
            }),
            "Conv");
}

TEST(Passes, FuseEpiloguesOnlyIntoUnsharedResults) {
  EXPECT_EQ(ops_of([](Net& n, ValueId x) {
              return n.unary(UnaryKind::clip, n.binary(add, x, n.unary(UnaryKind::silu, n.conv(x, 6, 3))), 0,
                             6);
            }),
            "Conv");
  EXPECT_EQ(ops_of([](Net& n, ValueId x) {
              const ValueId shared = n.conv(x, 6);
              return n.binary(add, shared, n.unary(UnaryKind::tanh, shared));
            }),
            "Conv Unary Binary");
}

TEST(Passes, HalfPrecisionIsComputedWideAndConvertedAtTheEnds) {
  Net net;
  const auto half = [&](const Shape& shape) { return net.noise(shape).cast(Element::f16); };
  const ValueId product = net.add(ops::MatMul{}, {net.input(half({5, 9})), net.add_constant(half({9, 4}))});
  net.output(net.transpose(net.unary(UnaryKind::tanh, product), {1, 0}));
  EXPECT_EQ(optimised_ops(net, 2e-3), "Cast MatMul Transpose Cast");
}

TEST(Passes, ATransposedConvolutionRunsAsAConvolution) {
  EXPECT_EQ(ops_of([](Net& n, ValueId x) {
              const ops::ConvTranspose doubling{{{2, 2}, {2, 2}, {1, 1}, {0, 0}, {0, 0}}, 1, {0, 0}};
              return n.add(doubling, {x, n.weights({6, 5, 2, 2}), n.weights({5})});
            }),
            "Conv Reshape Transpose Reshape");
}

TEST(Passes, QuantisedWeightsStayIntegersUntilNothingClaimsThem) {
  Net net;
  const ops::Expr x(net, net.input({3, 8}));
  const ops::Expr weights =
      dequantize(x.with(net.noise({8, 5}, 100).cast(Element::i8)), x.with(net.noise({5})), {});
  EXPECT_FALSE(weights.constant());
  net.output(matmul(x, weights).id());
  EXPECT_EQ(optimised_ops(net), "MatMul");
}

TEST(RandomGraphs, EachPassAloneKeepsTheResult) {
  const std::shared_ptr<Device> cpu = open_device("cpu");
  for (unsigned seed = 0; seed < 30; ++seed) {
    const Net net = (seed % 2 == 0 ? random_net : varied_net)(seed, 25);
    const std::vector<Tensor> expected = interpret(net, net.data);
    for (const std::string& pass : pass_names()) {
      CompileOptions options{.disabled_passes = pass_names()};
      std::erase(options.disabled_passes, pass);
      const std::vector<Tensor> actual = interpret(optimise(net, cpu->target(), options), net.data);
      for (size_t i = 0; i < expected.size(); ++i) {
        ASSERT_LT(relative_error(actual[i], expected[i]), 1e-4) << pass << ", seed " << seed;
      }
    }
  }
}

TEST(RandomGraphs, CompiledEqualsInterpreted) {
  for (unsigned seed = 100; seed < 400; ++seed) {
    const Net net = (seed % 3 == 0 ? random_net : varied_net)(seed, 30);
    const CompileOptions options{.disabled_passes =
                                     seed % 5 == 0 ? pass_names() : std::vector<std::string>()};
    ASSERT_TRUE(matches_reference(net, open_device(seed % 4 == 0 ? "reference" : "cpu"), options, 1e-4))
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace sluice::test
