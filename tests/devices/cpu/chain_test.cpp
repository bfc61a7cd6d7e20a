#include "core/graph/ops/chain.hpp"

#include "core/graph/ops/attention.hpp"
#include "tests/devices/cpu/narrow_cases.hpp"

// Chains on their own, casts, and attention.

namespace sluice::test {
namespace {

using ops::StepKind;

/// An input of that type, whose axes lie in any order.
Expr scattered_input(Net& net, const Shape& shape, Element element) {
  Ints order = ops::counting(0, std::ssize(shape));
  if (net.one_in(3)) std::ranges::rotate(order, order.begin() + net.pick(0, std::ssize(shape) - 1));
  Shape stored(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) stored[order[axis]] = shape[axis];
  const Tensor data =
      element == Element::u8 ? levels(net, stored, element) : net.noise(stored, 2).cast(element);
  return ops::transpose({net, net.input(data)}, order);
}

Element any_element(Net& net) { return net.one_of({Element::f32, Element::u8, Element::bf16, Element::f16}); }

ops::ChainStep random_step(Net& net, const Shape& shape, ops::Exprs& operands) {
  ops::ChainStep step{
      net.one_of({StepKind::affine, StepKind::unary, StepKind::combine, StepKind::add_product})};
  step.scale = net.one_of({1.0F, 0.5F, -1.5F});
  step.shift = net.one_of({0.0F, 0.25F});
  step.unary = {net.one_of({UnaryKind::clip, UnaryKind::leaky_relu, UnaryKind::silu, UnaryKind::hard_swish,
                            UnaryKind::gelu}),
                0.2F, 0.7F};
  step.combine = {net.one_of({BinaryKind::add, BinaryKind::sub, BinaryKind::mul, BinaryKind::min,
                              BinaryKind::max, BinaryKind::prelu})};
  if (step.kind != StepKind::combine && step.kind != StepKind::add_product) return step;
  operands.push_back(
      scattered_input(net, net.one_in(2) ? shape : with_unit_axes(net, shape), any_element(net)));
  if (operands.back().element() == Element::u8) std::tie(step.zero, step.scale) = std::pair(120, 0.01F);
  if (step.kind == StepKind::add_product) operands.emplace_back(net, net.weights(with_unit_axes(net, shape)));
  return step;
}

TEST_P(NarrowKernels, ChainsOfAnyStepsInAnyLayouts) {
  for (unsigned seed = 0; seed < 120; ++seed) {
    Net net(seed);
    const Shape shape{net.pick(1, 3), net.pick(1, 20), net.pick(1, net.one_in(4) ? 300 : 70)};
    ops::Exprs operands{scattered_input(net, shape, any_element(net))};
    ops::Chain chain;
    ops::ChainStep lookup{StepKind::lookup};
    // Neighbouring levels stay neighbours, so that a tie costs one level.
    for (int level = UINT8_MAX; level >= 0; --level) lookup.table.push_back(static_cast<uint8_t>(level));
    if (operands[0].element() == Element::u8 && net.one_in(2)) chain.steps.push_back(lookup);
    if (operands[0].element() != Element::f32)
      chain.steps.push_back({StepKind::convert, Element::f32, 0.0157F, 0, 99});
    for (int64_t left = net.pick(1, 2); left > 0; --left)
      chain.steps.push_back(random_step(net, shape, operands));
    const Element result = any_element(net);
    if (result != Element::f32) chain.steps.push_back({StepKind::convert, result, 41.37F, 0, 101});
    for (int64_t left = net.pick(0, 2); result == Element::u8 && left > 0; --left)
      chain.steps.push_back(lookup);
    guarded_output(net, ops::cast(ops::emit(chain, operands), Element::f32).id(), net.pick(0, 2));
    const CompileOptions options{.disabled_passes = {net.one_in(2) ? "fuse-chains" : "alias"}};

    ASSERT_EQ(count(program_of(net, *device_, options), "reference"), 0) << "seed " << seed;
    const std::vector<float> actual = run_once(net, net.data, device_, options)[0].to_floats();
    const std::vector<float> expected = interpret(net, net.data)[0].to_floats();
    const float share = result == Element::bf16 ? 0x1p-7F : result == Element::f16 ? 0x1p-10F : 1e-5F;
    size_t unequal = 0;
    for (size_t i = 0; i < expected.size(); ++i) {
      const float allowed = result == Element::u8 ? 1
                                                  : 1e-3F * (result == Element::bf16 ? 1 : 0.01F) +
                                                        share * std::abs(expected[i]);
      ASSERT_NEAR(actual.at(i), expected[i], allowed) << "seed " << seed;
      unequal += actual[i] != expected[i] ? 1 : 0;
    }
    ASSERT_TRUE(result != Element::u8 || unequal <= 1 + expected.size() / 50) << "seed " << seed;
  }
}

TEST_P(NarrowKernels, CastsToHalvesRoundToEvenAndKeepWhatIsNotFinite) {
  std::vector<float> values{INFINITY, -INFINITY, NAN, 65520, 65519, -0.0F, 3.39e38F, 1e-7F};
  for (int i = 0; i < 3000; ++i) values.push_back(1 + static_cast<float>(i) * 0x1p-12F);
  for (const Element half : {Element::bf16, Element::f16}) {
    Net net;
    const Tensor floats = Tensor::floats({std::ssize(values)}, values);
    net.output(ops::cast({net, net.input(floats)}, half).id());
    net.output(ops::cast({net, net.input(floats.cast(half))}, Element::f32).id());
    ASSERT_EQ(count(program_of(net, *device_), "chain"), 2);
    for (const Tensor& output : run_once(net, net.data, device_))
      EXPECT_TRUE(output.cast(Element::f32).bytes() == floats.cast(half).cast(Element::f32).bytes());
  }
}

/// `make` gives an operand of a shape; `stored` is applied to the scores and to the weights.
Expr attention(Net& net, const auto& make, const auto& stored) {
  const int64_t heads = net.pick(1, 3);
  const int64_t queries = net.pick(1, 70);
  const int64_t keys = net.pick(2, net.one_in(3) ? 300 : 40);
  const int64_t depth = net.pick(2, 40);
  const Expr left = ops::swap_axes(make({1, queries, heads, depth}), 1, 2);
  Expr scores = stored(ops::matmul(left, ops::swap_axes(make({1, heads, keys, depth}), 2, 3)));
  if (!net.one_in(4)) scores = scores * 0.2;
  if (net.one_in(2)) scores = scores + Expr(net, net.input(with_unit_axes(net, {heads, queries, keys})));
  const Expr weights = stored(ops::emit(ops::Softmax{3}, {scores}));
  if (net.one_in(3))
    return ops::matmul(make({1, heads, net.pick(1, 40), keys}), ops::swap_axes(weights, 2, 3));
  return ops::matmul(weights, make({1, heads, keys, net.pick(1, 70)}));
}

TEST_P(NarrowKernels, AttentionIsOneCommand) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    Net net(seed);
    net.output(attention(
                   net, [&](const Shape& shape) { return scattered_input(net, shape, Element::f32); },
                   std::identity())
                   .id());
    const Program program = program_of(net, *device_);
    ASSERT_EQ(count(program, "attention"), 1) << "seed " << seed;
    ASSERT_EQ(count(program, "matmul") + count(program, "rows"), 0) << "seed " << seed;
    ASSERT_TRUE(matches_reference(net, device_)) << "seed " << seed;
    if (!gains_by_bf16()) continue;
    const Tensor rounded = run_once(net, net.data, device_, {Precision::bf16})[0];
    const double error = relative_error(rounded, interpret(net, net.data)[0]);
    ASSERT_TRUE(error > 1e-5 && error < 0.03) << error << " for seed " << seed;
  }
}

TEST_P(NarrowKernels, QuantisedAttentionRoundsWhereItsFileDoes) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    Net net(seed);
    const auto stored = [&](Expr x) {
      const bool are_weights = net.producer(x.id())->op.as<ops::Softmax>() != nullptr;
      const Expr scale = x.scalar(are_weights ? 1.0 / 255 : 0.37);
      const Expr zero = x.with(Tensor::scalar(Element::u8, are_weights ? 0 : 130));
      return ops::dequantize(ops::quantize(x, scale, zero), scale, zero);
    };
    net.output(attention(
                   net, [&](const Shape& shape) { return dequantized_input(net, shape); }, stored)
                   .id());
    const Program program = program_of(net, *device_);
    const auto command = std::ranges::find(program.commands, "attention", &Command::kernel);
    ASSERT_NE(command, program.commands.end()) << "seed " << seed;
    ASSERT_EQ(command->inputs[0].type.element, gains_by_bf16() ? Element::bf16 : Element::f32)
        << "seed " << seed;
    // Without the roundings it would be ten times this. A tie may still fall either way.
    ASSERT_LT(relative_error(run_once(net, net.data, device_)[0], interpret(net, net.data)[0]), 2e-3)
        << "seed " << seed;
  }
}

TEST_P(NarrowKernels, AttentionSpreadsANanAndIgnoresWhatIsMaskedOut) {
  Net net;
  const Expr queries(net, net.input({1, 3, 8}));
  const Tensor mask({Element::f32, {3, 150}});
  std::ranges::fill(mask.as<float>().first(149), -INFINITY);
  mask.as<float>()[150 + 70] = NAN;
  const Expr scores = ops::matmul(queries, {net, net.input({1, 8, 150})}) + Expr(net, net.input(mask));
  const Tensor values = net.noise({1, 150, 1});
  net.output(ops::matmul(ops::emit(ops::Softmax{2}, {scores}), {net, net.input(values)}).id());
  const std::vector<float> result = run_once(net, net.data, device_)[0].to_floats();
  EXPECT_FLOAT_EQ(result[0], values.as<float>()[149]);
  EXPECT_TRUE(std::isnan(result[1]));
  EXPECT_TRUE(std::isfinite(result[2]));
}

}  // namespace
}  // namespace sluice::test
